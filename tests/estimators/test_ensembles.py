import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, neighbors, tree
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB

from fastcls import AdaBoostClassifier as AdaBoost
from fastcls import BaggingClassifier as Bagging
from fastcls import DecisionTreeClassifier, LinearSVC
from fastcls import RandomForestClassifier as Forest

X, y = make_classification(3000, 12, n_informative=7, n_classes=3, random_state=0)
X, queries, y, answers = X[:1000].astype("f4"), X[1000:].astype("f4"), y[:1000], y[1000:]
MODELS = [
    Forest(30, random_state=0),
    Bagging(None, 30, max_features=0.7, bootstrap_features=True, random_state=0),
    Bagging(GaussianNB(), 30, max_features=5, random_state=0),
]
each = pytest.mark.parametrize("model", MODELS, ids=["forest", "trees", "others"])


def member_probabilities(model, rows):
    features = getattr(model, "estimators_features_", [slice(None)] * len(model))
    return np.array(
        [member.predict_proba(rows[:, own]) for member, own in zip(model, features, strict=True)]
    )


@each
def test_it_is_the_mean_of_its_members_and_scores_out_of_bag(model):
    model = clone(model).set_params(oob_score=True).fit(X, y)
    assert_allclose(
        model.predict_proba(queries), member_probabilities(model, queries).mean(axis=0), 1e-6
    )
    is_out = np.array(
        [np.bincount(rows, minlength=len(y)) == 0 for rows in model.estimators_samples_]
    )
    assert is_out.mean() == pytest.approx(1 / np.e, abs=0.01)
    expected = (member_probabilities(model, X) * is_out[:, :, None]).sum(axis=0) / is_out.sum(
        axis=0
    )[:, None]
    assert_allclose(model.oob_decision_function_, expected, 1e-6)
    assert model.oob_score_ == pytest.approx(model.score(queries, answers), abs=0.06)


@each
def test_a_warm_start_and_the_threads_change_nothing(model):
    expected, model = clone(model).fit(X, y).predict_proba(queries), clone(model)
    model.set_params(n_estimators=1, warm_start=True, n_jobs=1).fit(X, y).set_params(
        n_estimators=30
    ).fit(X, y)
    assert_array_equal(model.predict_proba(queries), expected)
    with pytest.raises(ValueError, match="at least the 30"):
        model.set_params(n_estimators=9).fit(X, y)
    with pytest.raises(ValueError, match="same classes"):
        model.set_params(n_estimators=40).fit(X, y % 2)
    with pytest.warns(UserWarning, match="without increasing"):
        assert_array_equal(
            model.set_params(n_estimators=30).fit(X, y).predict_proba(queries), expected
        )


def test_a_member_is_the_tree_of_its_sample():
    model = Forest(3, max_features=None, max_depth=3, random_state=0).fit(X.round(), y)
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        alone = tree.DecisionTreeClassifier(max_depth=3).fit(X.round()[rows], y[rows])
        assert_allclose(member.predict_proba(queries.round()), alone.predict_proba(queries.round()))


def test_the_forest_is_as_good_as_scikit_learns():
    ours = Forest(200, random_state=0).fit(X, y)
    theirs = ensemble.RandomForestClassifier(200, random_state=0).fit(X, y)
    assert ours.score(queries, answers) > theirs.score(queries, answers) - 0.01
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.012)
    paths, starts = ours.decision_path(queries[:5])
    assert (
        paths.toarray()[np.arange(5)[:, None], ours.apply(queries[:5]) + starts[:-1]] == 1
    ).all()


def test_a_forest_separates_close_values(rng):
    rows, labels = 1 + 1e-9 * np.arange(8000.0)[:, None], rng.integers(0, 2, 8000)
    assert Forest(2, bootstrap=False).fit(rows, labels).score(rows, labels) == 1


def test_draws_follow_the_weights():
    model = Forest(20, max_samples=0.5, random_state=0).fit(X, y, sample_weight=y)
    counts = np.bincount(y[np.concatenate(model.estimators_samples_)])
    assert_allclose(counts / 20, np.bincount(y, y) / 2, 0.03)
    pasted = Bagging(max_samples=300, bootstrap=False, random_state=0).fit(X, y)
    assert {len(set(rows)) for rows in pasted.estimators_samples_} == {300}


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balancing(class_weight):
    model = Forest(
        class_weight=class_weight, oob_score=balanced_accuracy_score, random_state=0
    ).fit(X, y > 0)
    assert_allclose(np.mean([member.tree_.value[0, 0] for member in model], axis=0), 0.5, atol=0.01)
    assert 0.7 < model.oob_score_ < 1


def test_rows_without_a_score_are_left_out():
    with pytest.warns(UserWarning, match="OOB"):
        assert Forest(2, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.55


@pytest.mark.parametrize("member", [LinearSVC(), neighbors.KNeighborsClassifier(1)], ids=str)
def test_bagging_any_classifier_on_sparse_rows(member):
    labels = np.array(list("cab"))[y]
    model = Bagging(member, random_state=0).fit(scipy.sparse.csr_array(X), labels)
    assert model.score(scipy.sparse.csr_array(X), labels) > 0.6
    assert hasattr(model, "decision_function") == hasattr(member, "decision_function")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (None, None),
        (DecisionTreeClassifier(max_depth=2), tree.DecisionTreeClassifier(max_depth=2)),
        (GaussianNB(), GaussianNB()),
    ],
    ids=["stumps", "trees", "others"],
)
def test_adaboost_agrees_with_scikit_learn(ours, theirs, n_classes, rng):
    settings = {"n_estimators": 12, "learning_rate": 0.7}
    labels = np.array(list("cab"))[y % n_classes]
    weights = rng.uniform(1, 2, len(y))
    ours = AdaBoost(ours, **settings).fit(X, labels, weights)
    theirs = ensemble.AdaBoostClassifier(theirs, **settings).fit(X, labels, weights)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, 1e-5)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, atol=1e-5)
    for method in "decision_function", "predict_proba":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
        assert_allclose(
            *(list(getattr(model, f"staged_{method}")(X)) for model in (ours, theirs)), atol=1e-5
        )
    assert_allclose(list(ours.staged_score(X, labels)), list(theirs.staged_score(X, labels)))


@pytest.mark.parametrize("rate", [3, 1e3])
def test_a_high_rate_keeps_finite_weights(rate):
    model = AdaBoost(n_estimators=300, learning_rate=rate).fit(X, y)
    assert np.isfinite(model.estimator_weights_).all()
    assert_allclose(model.predict_proba(queries).sum(axis=1), 1)


def test_adaboost_stops():
    assert AdaBoost().fit([[0], [1]], [0, 1]).n_iter_ == 1
    with pytest.raises(ValueError, match="no better than random"):
        AdaBoost().fit([[0], [0]], [0, 1])
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert AdaBoost(max_time=0).fit(X, y).n_iter_ == 1
    with pytest.raises(ValueError, match="sample_weight"):
        AdaBoost(neighbors.KNeighborsClassifier()).fit(X, y)


@pytest.mark.parametrize("model", [AdaBoost(), Forest(20, max_depth=1, max_features=None)], ids=str)
def test_a_rare_class_inside_one_bin(model, rng):
    rows = rng.normal(size=(40_000, 2))
    labels = rows[:, 0] > 3.1
    assert model.fit(rows[:20_000], labels[:20_000]).predict(rows[labels]).mean() > 0.9


@pytest.mark.parametrize("model", [Forest(9), Bagging(), AdaBoost()], ids=str)
def test_members_may_be_changed(model):
    model.fit(X, y).predict(queries)
    model.estimators_ = model.estimators_[:1]
    assert_array_equal(model.predict(queries), model.estimators_[0].predict(queries))
    model.estimators_ = [DecisionTreeClassifier().fit(X, y % 2)]
    with pytest.raises(ValueError, match="estimators_ must"):
        model.predict(queries)
