"""A messy frame through a ColumnTransformer, a search and a forest, to SHAP and ONNX.

python examples/frame_to_onnx.py    # needs pandas, shap, skl2onnx and onnxruntime

The customers are made up. Only the forest's import and `to_sklearn` are particular to fastcls.
"""

import numpy as np
import onnxruntime
import pandas as pd
import shap
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from fastcls import RandomForestClassifier, to_sklearn

rng, n = np.random.default_rng(0), 4000
frame = pd.DataFrame(
    {
        "plan": rng.choice(["basic", "plus", "pro"], n),
        "town": [f"town {number}" for number in rng.zipf(1.5, n) % 300],
        "months": rng.integers(1, 60, n).astype(np.float32),
        "spend": rng.lognormal(3, 1, n).astype(np.float32),
    }
)
risk = (frame["plan"] == "basic") * 2 - frame["months"] / 15 + np.log(frame["spend"]) / 3
outcome = np.where(risk + rng.normal(0, 0.5, n) > 0, "leaves", "stays")
frame.loc[rng.random(n) < 0.1, "spend"] = np.nan
train, test, y_train, y_test = train_test_split(frame, outcome, random_state=0)

columns = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["plan", "town"]),  # its output is sparse
    (SimpleImputer(strategy="median"), ["months", "spend"]),
    verbose_feature_names_out=False,
)
pipeline = Pipeline([("columns", columns), ("forest", RandomForestClassifier(40, random_state=0))])
search = GridSearchCV(pipeline, {"forest__max_features": [0.1, 0.3], "forest__max_depth": [6, 12]})
best = search.fit(train, y_train).best_estimator_
print(f"{search.best_params_}: accuracy {best.score(test, y_test):.3f}")

values = shap.TreeExplainer(best["forest"]).shap_values(best["columns"].transform(test).toarray())
weights = pd.Series(np.abs(values[:, :, 0]).mean(axis=0), best["columns"].get_feature_names_out())
print("SHAP's leading features:", ", ".join(weights.nlargest(3).index))

graph = to_onnx(to_sklearn(best), train[:1])
session = onnxruntime.InferenceSession(graph.SerializeToString())
labels = session.run(None, {name: test[[name]].to_numpy() for name in test})[0]
print(f"ONNX agrees on {np.mean(labels == best.predict(test)):.1%} of the test rows")
