import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

from fastcls import GaussianMixtureClassifier as Mixtures
from fastcls import MAPClassifier, ParzenClassifier, QuadraticDiscriminantAnalysis
from tests import naive

X, y = make_classification(
    900, 5, n_informative=4, n_redundant=0, n_classes=3, class_sep=3, random_state=0
)
SHAPES = ["full", "tied", "diag", "spherical"]


def joint(model, rows):
    return model.predict_joint_log_proba(rows) - np.log(model.priors_)


@pytest.mark.parametrize("shape", SHAPES)
def test_mixtures_are_fixed_points_of_scikit_learns_em(shape):
    model = Mixtures(2, covariance_type=shape, tol=1e-12, max_iter=999, random_state=0).fit(X, y)
    for c in range(3):
        theirs = GaussianMixture(
            2,
            covariance_type=shape,
            tol=1e-12,
            max_iter=999,
            means_init=model.means_[c],
            random_state=0,
        ).fit(X[y == c])
        assert_allclose(model.covariances_[c], theirs.covariances_, 1e-3, 1e-4)
        assert_allclose(model.weights_[c], theirs.weights_, 1e-4)
        assert_allclose(joint(model, X)[y == c, c], theirs.score_samples(X[y == c]), 1e-3)


def test_one_component_is_qda():
    expected = QuadraticDiscriminantAnalysis().fit(X, y).predict_proba(X)
    assert_allclose(Mixtures(1).fit(X, y).predict_proba(X), expected, atol=1e-4)


def test_counts_weights_and_a_shared_covariance():
    model = Mixtures(
        {0: 1, 1: 2, 2: 4}, covariance_type="shared", equal_weights=True, random_state=0
    ).fit(X, y)
    assert_array_equal(model.n_components_, [1, 2, 4])
    assert_array_equal(model.weights_[2], 0.25)
    assert_array_equal(model.covariances_[0], model.covariances_[2])
    densities = [
        stats.multivariate_normal(mean, model.covariances_[2]).pdf(X) for mean in model.means_[2]
    ]
    assert_allclose(joint(model, X)[:, 2], np.log(np.mean(densities, axis=0)))


def test_mixture_discriminant_analysis_is_as_good_as_rs(real, data_file):
    data, expected = real("vowel"), data_file("reference/vowel")
    scores = [
        Mixtures(covariance_type="shared", random_state=s)
        .fit(data.X, data.y)
        .score(data.X_test, data.y_test)
        for s in range(5)
    ]
    assert 1 - np.mean(scores) < expected["mda3_test_error_mean"] + expected["mda3_test_error_sd"]


@pytest.mark.parametrize("n_rows", [600, 30_000])
def test_bic_finds_the_counts(n_rows, rng):
    labels = np.arange(n_rows) % 3
    rows = rng.normal(size=(n_rows, 2)) + 9 * rng.integers(0, labels + 1)[:, None]
    assert_array_equal(Mixtures("bic", random_state=0).fit(rows, labels).n_components_, [1, 2, 3])


@pytest.mark.parametrize("shape", ["full", "spherical"])
def test_samples_follow_the_model(shape):
    model = Mixtures(2, covariance_type=shape, priors=[0.2, 0.3, 0.5], random_state=0).fit(
        X, np.array(list("abc"))[y]
    )
    rows, labels = model.sample(30_000)
    assert np.mean(labels == "c") == pytest.approx(0.5, abs=0.02)
    assert_allclose(rows[labels == "a"].mean(axis=0), X[y == 0].mean(axis=0), atol=0.2)
    assert_allclose(rows[labels == "a"].var(axis=0).sum(), X[y == 0].var(axis=0).sum(), 0.05)


@pytest.mark.parametrize("shape", [*SHAPES, "shared"])
def test_float32_clusters_far_apart(shape, rng):
    labels = np.arange(2000) % 2
    rows = (
        rng.normal(size=(2000, 2)) + 1e4 * rng.integers(0, 2, (2000, 1)) + 4 * labels[:, None]
    ).astype("f4")
    rows[:40:2] = 5000  # a component collapses on these
    model = Mixtures(3, covariance_type=shape, random_state=0).fit(rows, labels)
    assert model.score(rows, labels) > 0.99
    for own in model.covariances_:
        variances = own if shape in ("diag", "spherical") else np.linalg.eigvalsh(own)
        assert variances.min() >= model.variance_floor_.min() > 0


def test_fewer_distinct_rows_than_components():
    model = Mixtures(4, random_state=0).fit([[0], [0], [1], [5], [5]], [0, 0, 0, 1, 1])
    assert_array_equal(model.n_components_, [2, 1])
    assert_array_equal(model.predict([[0.4], [4.9]]), [0, 1])


def test_singular_components_still_classify():
    rows, labels = load_digits(return_X_y=True)
    assert (
        Mixtures(random_state=0).fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) > 0.95
    )


def test_an_unfinished_mixture_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not Mixtures(max_iter=1).fit(X, y).converged_


@pytest.mark.parametrize(
    "model", [Mixtures(random_state=0), ParzenClassifier(), ParzenClassifier("local")], ids=str
)
def test_weights_units_and_far_queries(model, rng):
    rows, labels = make_classification(3000, 6, n_informative=4, random_state=0)
    weights, queries = rng.integers(0, 4, len(rows)), rows[:200] - rows[-200:]
    expected = model.fit(rows, labels, weights).predict_proba(queries)
    assert_allclose(
        model.fit(rows.repeat(weights, 0), labels.repeat(weights)).predict_proba(queries),
        expected,
        atol=1e-9,
    )
    for scale in 1e-6, 1e6:
        assert_allclose(
            model.fit(rows * scale, labels, weights).predict_proba(queries * scale),
            expected,
            atol=1e-5,
        )
    wide = rng.normal(size=(60, 300))
    posteriors = model.fit(wide, np.arange(60) % 2).predict_proba(
        wide[:3] * [[1e3], [1e30], [1e200]]
    )
    assert_allclose(posteriors.sum(axis=1), 1)


@pytest.mark.every_target
@pytest.mark.parametrize("bandwidth", [0.7, [0.3, 1, 2], "local"])
def test_parzen_densities(bandwidth, dtype, rng):
    rows = (X + 1000).astype(dtype)
    weights = rng.uniform(0.1, 2, len(y))
    queries = (X[:77] + 1000.3).astype(dtype)
    model = ParzenClassifier(bandwidth).fit(rows, y, weights)
    widths = model.bandwidth_ if bandwidth == "local" else np.broadcast_to(bandwidth, 3)[y]
    expected = naive.parzen_logs(rows, y, weights, widths, queries)
    assert_allclose(joint(model, queries), expected, 1e-5 if dtype == np.float32 else 1e-12)


def test_parzen_agrees_with_scikit_learn():
    theirs = MAPClassifier(KernelDensity(bandwidth=2.0)).fit(X, y)
    assert_allclose(
        ParzenClassifier(2.0).fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-9
    )


def test_duplicates_do_not_narrow_the_bandwidth():
    bandwidth = ParzenClassifier().fit(X, y).bandwidth_
    assert ParzenClassifier().fit(np.tile(X, (5, 1)), np.tile(y, 5)).bandwidth_ == pytest.approx(
        bandwidth
    )
    assert ParzenClassifier().fit(np.r_[X, X], np.r_[y, (y + 1) % 3]).bandwidth_ > bandwidth / 2
    assert ParzenClassifier().fit(np.ones((4, 2)), [0, 0, 0, 1]).predict([[1, 1]]) == 0


def _grid_error(model, arrays):
    labels = model.fit(arrays["X_train"], arrays["y_train"]).predict(arrays["grid"])
    return (arrays["marginal"] * np.where(labels == 1, 1 - arrays["prob"], arrays["prob"])).sum()


def test_the_mixture_example(data_file):
    arrays = data_file("mixture")

    def true_density(means):
        return lambda rows: logsumexp(
            [stats.multivariate_normal(m, 0.2).logpdf(rows) for m in means], axis=0
        )

    bayes = MAPClassifier([true_density(means) for means in np.split(arrays["means"], 2)])
    assert _grid_error(bayes, arrays) == pytest.approx(0.2101, abs=5e-5)
    assert _grid_error(ParzenClassifier(), arrays) < 0.25


@pytest.mark.parametrize(
    ("densities", "rows", "odds"),
    [
        ([stats.norm(0), stats.norm(1)], [[2.0]], np.exp(1.5)),
        ([stats.Normal(mu=0), stats.Normal(mu=1)], [[2.0]], np.exp(1.5)),
        ({0: stats.norm(0), 1: stats.norm(1)}, [[2.0, 1.0]], np.exp(2)),
        (
            [stats.multivariate_normal([0, 0]), stats.multivariate_normal([1, 1])],
            [[2.0, 1.0]],
            np.exp(2),
        ),
        ([stats.poisson(1), stats.poisson(2)], [[3]], 8 / np.e),
        ([stats.uniform(), stats.uniform()], [[5.0]], 1),
    ],
)
def test_supplied_distributions(densities, rows, odds):
    model = MAPClassifier(densities, priors=[0.25, 0.75]).fit(rows * 2, [0, 1])
    assert_allclose(np.exp(model.decision_function(rows)), 3 * odds)


def test_fitted_densities_are_kept_and_others_fitted():
    given = KernelDensity().fit(X[:5])
    model = clone(MAPClassifier([given, GaussianMixture(), stats.gaussian_kde(X[y == 2].T)])).fit(
        X, y
    )
    assert_allclose(joint(model, X)[:, 0], given.score_samples(X))
    assert_allclose(model.densities_[1].means_[0], X[y == 1].mean(axis=0))
    assert not hasattr(model.densities[1], "means_")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MAPClassifier([stats.norm()]), "1 entries for 3"),
        (MAPClassifier(stats.norm()), "for each class"),
        (MAPClassifier([1, 2, 3]), "score_samples"),
        (MAPClassifier([lambda rows: rows[:, 0] * np.nan] * 3), "NaN"),
        (ParzenClassifier(0), "bandwidth"),
        (ParzenClassifier("x"), "bandwidth"),
        (Mixtures(0), "n_components"),
        (Mixtures(covariance_type="x"), "covariance_type"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_a_constant_column_has_no_unit_of_its_own():
    model, rows = Mixtures(covariance_type="spherical", random_state=0), np.c_[X, np.zeros(len(X))]
    assert_array_equal(
        model.fit(rows * 1e-6, y).predict(rows * 1e-6), model.fit(rows, y).predict(rows)
    )


def test_supplied_densities_must_match_the_columns():
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = MAPClassifier([GaussianMixture().fit(frame[y == c]) for c in range(3)])
    assert model.fit(frame, y).score(frame, y) > 0.9
    with pytest.raises(ValueError, match="another order"):
        model.fit(frame.iloc[:, ::-1], y)
    with pytest.raises(ValueError, match="5 features"):
        MAPClassifier([stats.multivariate_normal(np.zeros(5))] * 3).fit(X[:, :1], y)


def test_a_rare_class_gets_wider_windows(rng):
    rows = rng.normal(size=(26_000, 5))
    labels = rows[:, 0] > 2.7
    model = ParzenClassifier().fit(rows[:6000], labels[:6000])
    assert model.bandwidth_[1] > model.bandwidth_[0]
    given = ParzenClassifier(model.bandwidth_).fit(rows[:6000], labels[:6000])
    assert_allclose(given.predict_proba(rows[:99]), model.predict_proba(rows[:99]))
    common = ParzenClassifier(model.bandwidth_[0]).fit(rows[:6000], labels[:6000])
    own, other = (
        average_precision_score(labels[6000:], each.predict_proba(rows[6000:])[:, 1])
        for each in (model, common)
    )
    assert own > other + 0.02
