"""Every method on Deterding's vowels: 11 classes, with other speakers in the test set.

python examples/vowel.py vowel.npz
"""

import sys

import numpy as np
from sklearn.gaussian_process.kernels import RBF
from sklearn.mixture import GaussianMixture

import fastcls

SEED = {"random_state": 0}
MODELS = [
    fastcls.LinearDiscriminantAnalysis(),
    fastcls.QuadraticDiscriminantAnalysis(),
    fastcls.PenalizedDiscriminantAnalysis(),
    fastcls.FlexibleDiscriminantAnalysis(degree=2, alpha=0),
    fastcls.FlexibleDiscriminantAnalysis("mars", degree=2),
    fastcls.GaussianMixtureClassifier(covariance_type="shared", **SEED),
    fastcls.ParzenClassifier(),
    fastcls.MAPClassifier(GaussianMixture(covariance_type="spherical")),
    fastcls.KNeighborsClassifier(1),
    fastcls.KNeighborsClassifierCV(),
    fastcls.DANNClassifier(),
    fastcls.KMeansPrototypeClassifier(**SEED),
    fastcls.LVQClassifier(**SEED),
    fastcls.GolubClassifier(),
    fastcls.Perceptron(average=True),
    fastcls.KernelPerceptron(),
    fastcls.LogisticRegression(),
    fastcls.MLPClassifier(tol=0.01, learning_rate_init=0.01, **SEED),
    fastcls.LinearSVC(),
    fastcls.SVC(),
    fastcls.OneVsRestClassifier(fastcls.SVC()),
    fastcls.OneVsOneClassifier(fastcls.LinearSVC()),
    fastcls.OutputCodeClassifier(fastcls.SVC(), code_size=3, **SEED),
    fastcls.GaussianProcessClassifier(RBF(2.0, "fixed")),
    fastcls.DecisionTreeClassifier(),
    fastcls.BaggingClassifier(**SEED),
    fastcls.RandomForestClassifier(**SEED),
    fastcls.AdaBoostClassifier(fastcls.DecisionTreeClassifier(max_depth=6), **SEED),
    fastcls.HistGradientBoostingClassifier(),
]

with np.load(sys.argv[1]) as data:
    train, test = ((data[f"X_{part}"], data[f"y_{part}"]) for part in ("train", "test"))
print(f"{'error rates':90} train   test")
for model in MODELS:
    model.fit(*train)
    name = " ".join(repr(model).split())
    print(f"{name:90} {1 - model.score(*train):.3f}  {1 - model.score(*test):.3f}")
