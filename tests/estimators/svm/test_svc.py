import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from fastcls import SVC, GolubClassifier, OneVsOneClassifier, OneVsRestClassifier


def problem(n_classes, n_rows=500, n_features=8):
    X, y = make_classification(
        n_rows + 100, n_features, n_informative=5, n_classes=n_classes, random_state=0
    )
    return X[:n_rows], y[:n_rows], X[n_rows:]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed", laplacian_kernel])
def test_agrees_with_libsvm(kernel, n_classes, rng):
    X, y, queries = problem(n_classes)
    if kernel == "precomputed":
        X, queries = rbf_kernel(X), rbf_kernel(queries, X)
    settings = {"kernel": kernel, "C": 2, "coef0": 0.5, "tol": 1e-8, "class_weight": {1: 3}}
    weights = None if kernel in ("poly", "rbf") else rng.uniform(0.5, 2, len(y))  # gamma heeds ours
    ours, theirs = (c(**settings, break_ties=False).fit(X, y, weights) for c in (SVC, svm.SVC))
    for name in (
        "support_",
        "n_support_",
        "support_vectors_",
        "class_weight_",
        "shape_fit_",
        "fit_status_",
    ):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=0.05)  # libsvm caches in float32
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert hasattr(ours, "coef_") == (kernel == "linear")
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    for shape in "ovr", "ovo":
        found, expected = (
            m.set_params(decision_function_shape=shape).decision_function(queries)
            for m in (ours, theirs)
        )
        assert_allclose(found, expected, atol=1e-3 if kernel == "linear" else 1e-4)


def test_a_callable_kernel_on_text():
    def shared_letters(words, others):
        return [[len(set(a) & set(b)) for b in others] for a in words]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert model.predict(["ab", "zx"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("model", "wrapper"),
    [
        (SVC(multiclass="ovr"), OneVsRestClassifier),
        (SVC(), OneVsOneClassifier),
        (SVC(decode="sum"), lambda member: OneVsOneClassifier(member, decode="sum")),
    ],
)
def test_multiclass_equals_the_wrappers(model, wrapper):
    X, y, queries = problem(5)
    expected = wrapper(SVC(gamma=0.1, tol=1e-9)).fit(X, y).decision_function(queries)
    assert_allclose(
        model.set_params(gamma=0.1, tol=1e-9).fit(X, y).decision_function(queries),
        expected,
        atol=1e-6,
    )


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_threads_and_cache_change_no_bit(multiclass):
    X, y, queries = problem(6, 2500, 90)
    models = (
        SVC(multiclass=multiclass, **s).fit(X, y) for s in ({}, {"n_jobs": 1}, {"cache_size": 3})
    )
    first, *rest = (model.decision_function(queries) for model in models)
    assert_array_equal(rest, [first, first])


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_pixels_and_queries_off_their_grid(kernel):
    X, y = load_digits(return_X_y=True)
    queries = X[:40] + np.arange(40)[:, None] % 2 * 0.3
    ours, theirs = (
        c(kernel=kernel, decision_function_shape="ovo").fit(X, y) for c in (SVC, svm.SVC)
    )
    values = ours.decision_function(queries)
    assert_allclose(values, theirs.decision_function(queries), atol=3e-3)
    assert_array_equal(values, [ours.decision_function(row[None])[0] for row in queries])
    assert_array_equal(values, pickle.loads(pickle.dumps(ours)).decision_function(queries))


@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_shift_changes_nothing(kernel, n_rows):
    X, y, queries = problem(3, n_rows)
    model = SVC(kernel=kernel, decision_function_shape="ovo")
    expected = model.fit(X, y).decision_function(queries)
    assert_allclose(model.fit(X + 1e7, y).decision_function(queries + 1e7), expected, atol=0.01)


@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e-100])
def test_units_change_nothing(unit):
    X, y, queries = problem(2, 3000)
    expected = SVC().fit(X, y).decision_function(queries)
    assert_allclose(SVC().fit(X * unit, y).decision_function(queries * unit), expected, atol=0.01)


def test_far_queries_get_finite_values():
    X, y, queries = problem(2, 3000)
    model = SVC().fit(X, y)
    assert_allclose(model.decision_function(queries * 1e200), model.intercept_[0])
    assert np.isfinite(SVC(kernel="poly").fit(X, y).decision_function(queries * 1e20)).all()


def test_integer_weights_are_repeats(rng):
    (X, y, queries), counts = problem(3), rng.integers(0, 4, 500)
    weighted = SVC(class_weight="balanced").fit(X, y, counts)
    repeated = SVC(class_weight="balanced").fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_array_equal(weighted.decision_function(queries), repeated.decision_function(queries))
    assert_array_equal(weighted.support_vectors_, X[weighted.support_])
    assert counts[weighted.support_].all()
    assert_allclose(np.abs(weighted.dual_coef_).sum(), np.abs(repeated.dual_coef_).sum())


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (([[1, 1e5], [2, 1e5]], [0, 1]), {"kernel": "poly"}),
        (([[1, 1e5], [2, 1e5]], [0, 1]), {"kernel": "poly", "gamma": 1, "degree": 5}),
        (load_wine(return_X_y=True), {"kernel": "poly", "degree": 5, "gamma": "auto"}),
        (load_wine(return_X_y=True), {"kernel": "sigmoid", "coef0": -3, "C": 1e4}),
    ],
)
def test_ill_posed_problems_end_and_say_so(data, settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SVC(**settings).fit(*data)
    assert model.converged_ != any("Scaling" in str(warning.message) for warning in caught)


def test_the_linear_kernel_converges_on_raw_columns():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=100).fit(X, y)
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    square = (model.coef_**2).sum()
    assert square / 2 + 100 * hinge == pytest.approx(
        np.abs(model.dual_coef_).sum() - square / 2, 1e-4
    )


@pytest.mark.parametrize("budget", [{"max_iter": 5}, {"max_time": 0}])
def test_budgets(budget):
    X, y, queries = problem(3)
    with pytest.warns(ConvergenceWarning, match=f"Scaling.*{next(iter(budget))}"):
        model = SVC(**budget).fit(X, y)
    assert (model.converged_, model.fit_status_) == (False, 1)
    assert model.n_iter_.max() <= 5
    assert np.isfinite(model.decision_function(queries)).all()


def test_overflow_names_the_parameters():
    X, y, _ = problem(2)
    with pytest.raises(ValueError, match=r"overflows.*gamma=1.*degree=10"):
        SVC(kernel="poly", degree=10, gamma=1).fit(X * 1e20, y)


def test_too_many_class_pairs_are_refused():
    with pytest.raises(MemoryError, match="4,999,950,000 binary machines"):
        SVC().fit(np.arange(200_000.0)[:, None], np.arange(200_000) // 2)


def test_warm_start():
    X, y, queries = problem(3)
    model = SVC(warm_start=True, C=4, tol=1e-6).fit(X, y)
    assert not model.fit(X, y).n_iter_.any()
    for C in 5, 1:
        fresh = SVC(C=C, tol=1e-6).fit(X, y)
        assert_allclose(
            model.set_params(C=C).fit(X, y).decision_function(queries),
            fresh.decision_function(queries),
            atol=1e-4,
        )
    for rows, labels in (X, y[::-1]), (X[:99], y[:99]), (X[:99], y[:99] % 2):
        fresh = SVC(tol=1e-6).fit(rows, labels)
        assert_allclose(model.fit(rows, labels).intercept_, fresh.intercept_, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*probability.*:FutureWarning")
@pytest.mark.parametrize(("n_classes", "multiclass"), [(2, "ovo"), (4, "ovo"), (4, "ovr")])
def test_probabilities_are_as_good_as_libsvms(n_classes, multiclass):
    X, y, _ = problem(n_classes, 1200)
    models = SVC(multiclass=multiclass), svm.SVC()
    ours, theirs = (
        m.set_params(probability=True, random_state=0).fit(X[:600], y[:600]) for m in models
    )
    shares = ours.predict_proba(X[600:])
    room = 1.03 if multiclass == "ovo" else 1.1  # libsvm has only pairs, which calibrate better
    assert log_loss(y[600:], shares) < room * log_loss(y[600:], theirs.predict_proba(X[600:]))
    assert_array_equal(shares[:5], [ours.predict_proba(row[None])[0] for row in X[600:605]])
    assert_allclose(np.exp(ours.predict_log_proba(X[600:])), shares)


@pytest.mark.parametrize("counts", [(50, 50), (98, 2), (99, 1), (60, 39, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_probabilities_on_noise_and_rare_classes(counts, seed):
    X, y = np.random.default_rng(seed).normal(size=(300, 3)), np.repeat(range(len(counts)), counts)
    model = SVC(probability=True, random_state=seed).fit(X[:100], y)
    shares = model.predict_proba(X)
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(model.predict(X), shares.argmax(axis=1))
    assert (model.probA_ < 0).all()
    if len(counts) == 2:
        assert (np.diff(shares[np.argsort(model.decision_function(X)), 1]) >= 0).all()


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("kept", [[0, 2], [1]])
def test_classes_without_weight_get_no_probability(kept, multiclass):
    X, y, queries = problem(4)
    model = SVC(multiclass=multiclass).fit(X, y, np.isin(y, kept))
    assert set(model.predict(queries)) == set(kept)
    shares = model.set_params(probability=True).fit(X, y, np.isin(y, kept)).predict_proba(queries)
    assert_allclose(shares[:, kept].sum(axis=1), 1)
    assert not np.delete(shares, kept, axis=1).any()


@pytest.mark.parametrize(
    "parameters",
    [
        {"C": 0},
        {"kernel": "cubic"},
        {"gamma": "wide"},
        {"gamma": -1},
        {"degree": -1},
        {"tol": 0},
        {"cache_size": 0},
        {"max_iter": -2},
        {"max_time": -1},
        {"shrinking": "no"},
        {"probability": "yes"},
        {"multiclass": "dag"},
        {"decode": "max"},
        {"decision_function_shape": "ovo", "multiclass": "ovr"},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        SVC(**parameters).fit(*problem(2)[:2])


@pytest.mark.parametrize("n_categories", [2, 12])
def test_probabilities_on_few_distinct_rows(n_categories, rng):
    categories = rng.integers(0, n_categories, 600)
    X, y = np.eye(n_categories)[categories], categories % 2
    model = SVC(probability=True, random_state=0)
    shares = model.fit(X, y).predict_proba(X)
    assert shares[np.arange(600), y].min() > 0.95
    model.fit(np.eye(n_categories), np.arange(n_categories) % 2, np.bincount(categories))
    assert_array_equal(model.predict_proba(X), shares)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_hard_margin(kernel):
    X, y = load_wine(return_X_y=True)
    assert (
        SVC(C=np.inf, kernel=kernel, max_iter=10**20).fit(X / X.std(0), y).score(X / X.std(0), y)
        == 1
    )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("model", [SVC(), GolubClassifier()])
def test_squares_out_of_range_are_refused(model, unit):
    X, y, _ = problem(2)
    with pytest.raises(ValueError, match="scale the data"):
        model.fit(X * unit, y)


@pytest.mark.parametrize("shape", [(61, 130), (700, 520)])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_few_wide_rows(kernel, shape):
    X, y, queries = problem(3, *shape)
    ours, theirs = (c(kernel=kernel, decision_function_shape="ovo") for c in (SVC, svm.SVC))
    expected = theirs.fit(X, y).decision_function(queries)
    assert_allclose(ours.fit(X, y).decision_function(queries), expected, atol=5e-3)
    with pytest.raises(ValueError, match="overflows float64"):
        SVC(kernel="poly", gamma=1e3, degree=99).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_follow_the_true_rates_and_labels_the_weights(n_classes, rng):
    X = rng.normal(size=(2000, 3))
    y = np.where(
        X[:, 0] + rng.normal(size=2000) > 2.56, n_classes - 1, X[:, 1] > 9 * (3 - n_classes)
    )
    model = SVC(class_weight="balanced", probability=True, random_state=0).fit(X, y)
    rare = model.predict_proba(X)[:, -1]
    assert rare.mean() == pytest.approx(np.mean(y == n_classes - 1), abs=0.01)
    assert_array_equal(model.predict(X), SVC(class_weight="balanced").fit(X, y).predict(X))
