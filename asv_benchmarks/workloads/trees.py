"""Trees, their ensembles, and Gaussian processes."""

from functools import partial

from sklearn.gaussian_process.kernels import RBF

from ..contenders import fit_and_predict
from ..datasets import real, synthetic
from .rows import Workload, rows_for, scaled


def _like_scikit_learn(title, path, name, data, goals, also=(), **parameters):
    parameters = {"random_state": 0} | parameters
    threads = {"n_jobs": -1} if title in ("Forest", "Extra trees", "Bagging") else {}
    peers = dict(also) | {"scikit-learn": (f"sklearn.{path}", parameters | threads)}
    return rows_for(
        f"{title} {name}", data, goals, (f"fastcls.{path.split('.')[1]}", parameters), peers
    )


_tree = partial(_like_scikit_learn, "Tree", "tree.DecisionTreeClassifier")
_bagging = partial(_like_scikit_learn, "Bagging", "ensemble.BaggingClassifier")
_adaboost = partial(_like_scikit_learn, "AdaBoost", "ensemble.AdaBoostClassifier")
_process = partial(
    _like_scikit_learn, "Gaussian process", "gaussian_process.GaussianProcessClassifier"
)


def _forest(name, data, goals, title="Forest", kind="RandomForestClassifier"):
    settings = {"n_estimators": 50, "random_state": 0, "max_bins": 256}
    also = {"intelex": (f"sklearnex.ensemble.{kind}", settings)}
    return _like_scikit_learn(title, f"ensemble.{kind}", name, data, goals, also, n_estimators=50)


def _boosting(name, data, goals, l2=0.0):
    """Every side grows 100 rounds of 31 leaves, best first, on 255 bins."""
    also = {
        "XGBoost": (
            "xgboost.XGBClassifier",
            {
                "learning_rate": 0.1,
                "max_leaves": 31,
                "max_depth": 0,
                "grow_policy": "lossguide",
                "reg_lambda": l2,
            },
        ),
        "LightGBM": ("lightgbm.LGBMClassifier", {"verbose": -1, "reg_lambda": l2}),
    }
    path = "ensemble.HistGradientBoostingClassifier"
    return _like_scikit_learn(
        "Boosting", path, name, data, goals, also, early_stopping=False, l2_regularization=l2
    )


_LARGE = partial(synthetic, 100_000, 100_000, 32)
_REAL = {name: partial(real, name) for name in ("letter", "satimage", "shuttle")}

WORKLOADS = {
    **_tree("100k x 32", _LARGE, (5, 2, 5)),
    **_tree("3,001 x 41", partial(synthetic, 3_001, 20_000, 41, "float32", 5), (2,)),
    **_forest("100k x 32", _LARGE, (2, 2, 5)),
    **_forest("100k x 32", _LARGE, (2, 2), "Extra trees", "ExtraTreesClassifier"),
    **_bagging("100k x 32", _LARGE, (5, 2, 5)),
    **_adaboost("100k x 32", _LARGE, (10, 2, 5)),
    **_boosting("300k x 32", partial(synthetic, 300_000, 300_000, 32), (2, 2, 5)),
    **_boosting(
        "47,003 x 91, 4 classes", partial(synthetic, 47_003, 20_000, 91, "float32", 4), (2, 2)
    ),
    **_process(
        "3,000 x 32", scaled(3_000, 2_000, 32), (5, 2, 5), kernel=9.0 * RBF(5.0), optimizer=None
    ),
    **_process("3,000 x 32, tuned", scaled(3_000, 2_000, 32), (5,), kernel=1.0 * RBF(3.0)),
    "Gaussian process 100k x 32, 500 inducing points": Workload(
        0,
        scaled(100_000, 10_000, 32),
        fit_and_predict(
            "fastcls.GaussianProcessClassifier",
            kernel=9.0 * RBF(5.0),
            optimizer=None,
            n_inducing=500,
            random_state=0,
        ),
        {},
    ),
}
for _name, _data in _REAL.items():
    WORKLOADS |= _tree(_name, _data, (5,)) | _forest(_name, _data, (2, 2))
    WORKLOADS |= _bagging(_name, _data, (5,)) | _adaboost(_name, _data, (10,))
    # Without a penalty, scikit-learn's Newton steps diverge on shuttle's rare classes.
    WORKLOADS |= _boosting(_name, _data, (2, 2), l2=float(_name == "shuttle"))
