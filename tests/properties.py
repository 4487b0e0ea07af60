"""Seeded random cases for every estimator, and what must hold in each.

`python -m tests.properties FIRST STOP [large]` checks those seeds on all cores, and lists failures.
"""

import pickle
import sys
import warnings
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from tqdm import tqdm

from tests.models import ESTIMATORS, TRANSFORMERS, VARIANTS, outputs

MODELS = [
    model
    for model in ESTIMATORS + TRANSFORMERS + VARIANTS
    if not (get_tags(model).input_tags.pairwise or "GaussianNB" in repr(model))
]
MODELS.sort(key=lambda model: "Extra" in repr(model))
# A vector has 2 to 64 lanes, and a tile has 6 rows.
WIDTHS = 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65
HEIGHTS = *WIDTHS[2:], 11, 18, 19, 39, 40, 41, 95, 96, 97, 127, 128, 129, 255, 256, 257

# Past the sizes from which fits bin, screen, sample, pack, or sum in parts on several threads.
LARGE_HEIGHTS, LARGE_WIDTHS = (4099, 20_001, 70_003), (3, 9, 17, 40)
# These take time with the square of the rows, or more.
MOST_ROWS = {
    "GaussianProcessClassifier": 600,
    "MAPClassifier": 2100,
    "KernelPerceptron": 4099,
    "SVC": 4099,
}


def _with_outlier(X, rng):
    X[rng.integers(len(X)), rng.integers(X.shape[1])] = 1e6
    return X


def _extreme(X, rng):
    return X * 10.0 ** rng.choice([-300, -100, -30, 30, 100, 300])


KINDS = {
    "plain": lambda X, rng: X,
    "small integers": lambda X, rng: X.round().clip(-2, 2) + 2,
    "duplicates": lambda X, rng: X[rng.integers(1 + len(X) // 8, size=len(X))],
    "constant": lambda X, rng: 0 * X + rng.choice([0, 0.1]),
    "constant columns": lambda X, rng: np.where(rng.random(X.shape[1]) < 0.5, 0.1, X),
    "collinear": lambda X, rng: X[:, :2] @ rng.normal(size=(min(2, X.shape[1]), X.shape[1])),
    "mostly zero": lambda X, rng: X * (rng.random(X.shape) < 0.1),
    "mixed units": lambda X, rng: X * 10 ** rng.uniform(-5, 5, X.shape[1]),
    "shifted": lambda X, rng: X + 1e5,
    "heavy tails": lambda X, rng: X / rng.normal(size=X.shape),
    "outlier": _with_outlier,
    "extreme": _extreme,
}


class Case(NamedTuple):
    model: object
    kind: str
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    rng: np.random.Generator

    @property
    def name(self):
        return type(self.model).__name__

    def fitted(self, X=None, y=None, **weights):
        X, y = self.X if X is None else X, self.y if y is None else y
        return clone(self.model).fit(X, y, **weights)

    def __str__(self):
        shape = f"{self.X.shape} {self.X.dtype}, {self.y.max() + 1} classes"
        return f"{' '.join(repr(self.model).split())} on {self.kind} {shape}"


def draw(seed, dtypes, is_large=False, models=MODELS):
    rng = np.random.default_rng(seed)
    model, kind = clone(models[seed % len(models)]), rng.choice(list(KINDS))
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    n_rows, n_queries, n_features = rng.choice(HEIGHTS), rng.choice(WIDTHS), rng.choice(WIDTHS)
    if is_large:
        height = LARGE_HEIGHTS[seed // len(models) % len(LARGE_HEIGHTS)]  # each model gets each
        n_rows = min(height, MOST_ROWS.get(type(model).__name__, 10**6))
        n_queries, n_features = 1031, rng.choice(LARGE_WIDTHS)
    n_classes = min(n_rows, rng.choice([2, 2, 2, 3, 3, 4, 7, 8, 9]))
    y = rng.integers(n_classes, size=n_rows + n_queries)
    y[:n_classes] = range(n_classes)
    X = rng.normal(size=(len(y), n_features)) + rng.normal(size=(n_classes, n_features))[y]
    X, dtype = KINDS[kind](X, rng), rng.choice(dtypes)
    if dtype == "float32" and kind == "extreme":
        X = X / np.abs(X).max() * rng.choice([1e-35, 1e-20, 1e20, 1e37])
    X = X.astype(dtype)
    return Case(model, kind, X[:n_rows], y[:n_rows], X[n_rows:], rng)


def is_sound(case, model):
    values = outputs(model, case.queries)
    assert len(values) == len(case.queries)
    assert np.isfinite(values).all()
    assert_array_equal(outputs(model, case.queries[-1:]), values[-1:], "depends on its batch")
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), case.queries), values, "pickle")
    if is_classifier(model):
        winners = values.argmax(axis=1) if values.ndim == 2 else values > 0
        assert_array_equal(model.predict(case.queries), winners, "predict is not the arg-max")
    if hasattr(model, "predict_proba"):
        assert values.min() >= 0
        assert_allclose(values.sum(axis=1), 1, 1e-12)


GENERIC = "plain", "shifted", "heavy tails"  # the other kinds have exact ties
# The models that have one optimum, and how closely they reach it.
UNIQUE = {
    "KNeighborsClassifier": 1e-9,
    "LinearDiscriminantAnalysis": 1e-5,
    "QuadraticDiscriminantAnalysis": 1e-5,
    "PenalizedDiscriminantAnalysis": 1e-4,
    "ParzenClassifier": 1e-5,
    "LogisticRegression": 1e-2,
    "LinearSVC": 3e-2,
    "SVC": 3e-2,
}
# The others' penalties, steps or given scales are in the data's units.
IN_NO_UNITS = (
    "AdaBoostClassifier",
    "BaggingClassifier",
    "CorrelationFilter",
    "DANNClassifier",
    "DecisionTreeClassifier",
    "ExtraTreeClassifier",
    "ExtraTreesClassifier",
    "FlexibleDiscriminantAnalysis",
    "GaussianMixtureClassifier",
    "GolubClassifier",
    "HistGradientBoostingClassifier",
    "KernelPerceptron",
    "KMeansPrototypeClassifier",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "LinearDiscriminantAnalysis",
    "LVQClassifier",
    "ParzenClassifier",
    "PenalizedDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "RandomForestClassifier",
    "SVC",
)


def _is_unique(case):
    """With L1 or few rows, a margin's optimum need not be unique."""
    is_l1 = getattr(case.model, "penalty", None) == "l1"
    is_generic = case.kind in GENERIC and case.X.dtype == float
    return case.name in UNIQUE and is_generic and len(case.y) > 30 and not is_l1


def _assert_close(case, values, expected):
    if case.name == "SVC" and values.ndim == 2:  # votes jump: compare most of them
        values, expected = np.median(np.abs(values - expected)), np.zeros(1)
    assert_allclose(values, expected, atol=UNIQUE[case.name] * max(1, np.abs(expected).max()))


def ignores_order(case, model):
    """Of the rows, the columns and the labels."""
    if _is_unique(case):
        rows, columns, names = map(case.rng.permutation, (*case.X.shape, case.y.max() + 1))
        other = case.fitted(case.X[rows][:, columns], names[case.y[rows]])
        values = outputs(other, case.queries[:, columns])
        values = values[:, names] if values.ndim == 2 else values * (names[1] - names[0])
        _assert_close(case, values, outputs(model, case.queries))


def takes_weights_as_repeats(case, _):
    if _is_unique(case):
        counts = case.rng.integers(1, 4, len(case.y))
        repeated = case.fitted(case.X.repeat(counts, axis=0), case.y.repeat(counts))
        weighted = case.fitted(sample_weight=counts)
        _assert_close(case, outputs(weighted, case.queries), outputs(repeated, case.queries))


def ignores_units(case, model):
    is_wrapper = case.model.get_params().get("estimator") is not None
    is_linear = getattr(case.model, "kernel", None) == "linear"
    if case.name in IN_NO_UNITS and case.kind != "extreme" and not (is_wrapper or is_linear):
        unit = 2.0 ** int(case.rng.choice([-20, 20]))
        scaled, queries = case.fitted(case.X * unit), case.queries * unit
        if hasattr(model, "predict_proba"):
            is_off = np.abs(outputs(scaled, queries) - outputs(model, case.queries)) > 1e-3
            if hasattr(model, "predict_joint_log_proba"):  # such logs have no digits for a near tie
                is_off &= model.predict_joint_log_proba(case.queries) > -1e12
            assert not is_off.any()
        elif not is_classifier(model):
            assert_array_equal(scaled.support_, model.support_)
        elif case.kind in GENERIC:
            assert_array_equal(scaled.predict(queries), model.predict(case.queries))


def learns_what_is_easy(case, _):
    """Two tight classes, far apart on every feature."""
    if is_classifier(case.model) and len(case.y) >= 63:
        y = np.arange(len(case.y)) % 2
        X = (2 * y[:, None] - 1 + case.rng.normal(0, 0.05, case.X.shape)).astype(case.X.dtype)
        assert case.fitted(X, y).score(X, y) == 1


PROPERTIES = ignores_order, takes_weights_as_repeats, ignores_units, learns_what_is_easy


def grounds_for_refusal(case):
    """What the error may say if the input is outside the documented limits; else nothing."""
    model, sizes = case.model, np.sort(np.bincount(case.y))
    if 0 < (largest := float(np.abs(case.X).max())) < 1e-140 or largest > 1e140:
        yield from ("outside float64's range", "overflow")
    if case.name in ("KNeighborsClassifier", "DANNClassifier", "KNeighborsTransformer"):
        is_own_neighbour = case.name == "KNeighborsTransformer"
        if len(case.y) < model.n_neighbors + is_own_neighbour:
            yield "neighbours among only"
    if case.name == "FeatureSelector" and model.n_features is None and sizes[-2] == 1:
        yield "too few rows to cross-validate"
    if case.name == "AdaBoostClassifier" and (case.X[0] == case.X).all() and sizes[0] == sizes[-1]:
        yield "worse than random"


def check(seed, dtypes=("float64", "float32"), is_large=False, models=MODELS):
    case = draw(seed, dtypes, is_large, models)
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The (least populated class|number of unique classes)")
        try:
            model = case.fitted()
            is_sound(case, model)
            for holds in PROPERTIES:
                holds(case, model)
        except Exception as failure:
            is_due = any(words in str(failure) for words in grounds_for_refusal(case))
            if not (type(failure) is ValueError and is_due):
                failure.add_note(f"seed {seed}: {case}")
                raise


def _failures(seeds, is_large):
    for seed in seeds:
        try:
            check(seed, is_large=is_large)
        except Exception as failure:
            where = failure.__traceback__
            while (
                where.tb_next and "site-packages" not in where.tb_next.tb_frame.f_code.co_filename
            ):
                where = where.tb_next
            place = f"{where.tb_frame.f_code.co_name}:{where.tb_lineno}"
            yield f"{failure.__notes__[-1]}: {place}: {' '.join(repr(failure).split())[:160]}"


if __name__ == "__main__":
    seeds, is_large = range(*map(int, sys.argv[1:3])), sys.argv[3:] == ["large"]
    step, n_failures = 4 if is_large else 200, 0
    jobs = [
        delayed(lambda part: list(_failures(part, is_large)))(seeds[at : at + step])
        for at in range(0, len(seeds), step)
    ]
    for lines in tqdm(Parallel(-1, return_as="generator")(jobs), total=len(jobs), disable=None):
        n_failures += len(lines)
        for line in lines:
            print(line, flush=True)
    print(f"{n_failures} of {len(seeds)} cases failed")
    raise SystemExit(n_failures > 0)
