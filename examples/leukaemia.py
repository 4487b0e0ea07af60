"""Golub's leukaemia study: 50 genes vote for ALL or AML. It writes leukaemia.png.

python examples/leukaemia.py golub.npz
"""

import sys

import numpy as np

from fastcls import GolubClassifier, plot

with np.load(sys.argv[1]) as data:
    X, X_test = (np.clip(data[f"X_{part}"], 100, 16_000) for part in ("train", "test"))
    y, y_test = (data["class_names"][data[f"y_{part}"]] for part in ("train", "test"))

# The usual recipe (Dudoit, Fridlyand and Speed, 2002): the genes that vary, on a log scale.
varies = (X.max(axis=0) > 5 * X.min(axis=0)) & (np.ptp(X, axis=0) > 500)
X, X_test = np.log10(X[:, varies]), np.log10(X_test[:, varies])
model = GolubClassifier(n_genes=50).fit(X, y)

results = {
    "leave-one-out, with the filter fixed": (*model.leave_one_out(X, y), y),
    "test": (model.predict(X_test), model.prediction_strength(X_test), y_test),
}
for name, (calls, strengths, truths) in results.items():
    is_wrong = (calls != truths)[strengths >= 0.3]
    print(f"{name}: {len(is_wrong)} of {len(calls)} called, {is_wrong.sum()} wrong")
plot.prediction_strengths(model, X_test, y_test).figure.savefig("leukaemia.png")
