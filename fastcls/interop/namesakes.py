"""The classes that scikit-learn has too."""

from importlib import import_module

import fastcls

_NAMES = {
    "discriminant_analysis": ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"],
    "ensemble": [
        "AdaBoostClassifier",
        "BaggingClassifier",
        "ExtraTreesClassifier",
        "HistGradientBoostingClassifier",
        "RandomForestClassifier",
    ],
    "gaussian_process": ["GaussianProcessClassifier"],
    "linear_model": ["LogisticRegression", "Perceptron"],
    "multiclass": ["OneVsOneClassifier", "OneVsRestClassifier", "OutputCodeClassifier"],
    "neighbors": ["KNeighborsClassifier", "KNeighborsTransformer"],
    "neural_network": ["MLPClassifier"],
    "svm": ["LinearSVC", "SVC"],
    "tree": ["DecisionTreeClassifier", "ExtraTreeClassifier"],
}
HOMES = {name: import_module(f"sklearn.{home}") for home, names in _NAMES.items() for name in names}
ORIGINALS: dict[str, type] = {name: getattr(home, name) for name, home in HOMES.items()}

OURS: dict[str, type] = {name: getattr(fastcls, name) for name in HOMES}
