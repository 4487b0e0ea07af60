import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble, linear_model, neighbors, svm, tree
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcls
from fastcls import AdaBoostClassifier as AdaBoost
from fastcls import BaggingClassifier as Bagging
from fastcls import DecisionTreeClassifier, LinearSVC, OneVsOneClassifier, OneVsRestClassifier
from fastcls import RandomForestClassifier as Forest
from fastcls.estimators.trees.forest import RandomForestClassifier
from tests.quality.data import identifiers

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
    with pytest.raises(ValueError, match="worse than random"):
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


@pytest.mark.parametrize("kind", [Forest, Bagging])
def test_members_are_exact_trees(kind, rng):
    rows, labels, _ = identifiers(rng, 20_000)
    settings = {"max_features": None} if kind is Forest else {}
    model = kind(n_estimators=2, random_state=0, **settings).fit(rows := rows.astype("f4"), labels)
    for member, drawn in zip(model, model.estimators_samples_, strict=True):
        exact = tree.DecisionTreeClassifier(max_depth=4).fit(rows[drawn], labels[drawn]).tree_
        own, node, other = member.tree_, 0, 0
        while exact.children_left[other] >= 0:
            assert own.threshold[node] == pytest.approx(exact.threshold[other])
            node, other = own.children_right[node], exact.children_right[other]


@pytest.mark.parametrize(
    "member", [DecisionTreeClassifier(max_depth=1), LinearSVC(), svm.LinearSVC()], ids=str
)
@pytest.mark.parametrize("names", [[1, 2], ["b", "a"]])
def test_members_see_the_callers_labels(member, names):
    labels, member = np.array(names)[y % 2], clone(member).set_params(class_weight={names[0]: 50})
    model = Bagging(member, 3, random_state=0).fit(X.astype(float), labels)
    assert_array_equal(model[0].classes_, model.classes_)
    assert np.mean(model.predict(queries) == names[0]) > 0.9


@pytest.mark.parametrize(
    "member",
    [
        make_pipeline(StandardScaler(), linear_model.LogisticRegression(class_weight={"c": 2})),
        linear_model.LogisticRegression(),
        svm.SVC(),
        svm.SVC(decision_function_shape="ovo"),
        GaussianNB(),
        LinearSVC(),
    ],
    ids=lambda member: type(member).__name__,
)
@pytest.mark.parametrize("sizes", [(197, 0, 3), (196, 2, 2), (2, 99, 99)])
def test_any_member_may_miss_any_class(member, sizes, rng):
    labels = np.repeat(list("abc"), sizes)
    rows = rng.normal(size=(200, 2)) + 9 * np.repeat([0, 1, 2], sizes)[:, None]
    model = Bagging(member, 40, max_samples=60, oob_score=True, random_state=0).fit(rows, labels)
    assert any(len(set(labels[own])) < len(model.classes_) for own in model.estimators_samples_)
    assert model.oob_score_ > 0.95
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
    if hasattr(model, "decision_function"):
        values, is_common = model.decision_function(rows), labels == "abc"[np.argmax(sizes)]
        assert np.isfinite(values).all()
        if values.ndim == 1:
            assert (values[is_common] < 0).all()
        elif getattr(member, "decision_function_shape", "ovr") == "ovr":
            assert (values[is_common].argmax(axis=1) == np.argmax(sizes)).all()


@pytest.mark.parametrize("by_class", [True, False])
def test_rare_rows_are_out_of_some_bags(by_class, rng):
    rows = rng.normal(size=(2000, 3))
    labels = rows[:, 0] + rng.normal(size=2000) > 2.66
    model = Forest(
        40, oob_score=True, class_weight="balanced" if by_class else None, random_state=0
    )
    model.fit(rows, labels, None if by_class else np.where(labels, 30, 1))
    assert_allclose(model.oob_decision_function_.sum(axis=1), 1)
    assert 0.01 < np.mean(model.oob_decision_function_[labels, 1] > 0.5) < 0.6
    drawn = np.concatenate(model.estimators_samples_)
    assert labels[drawn].mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("score", [True, balanced_accuracy_score, lambda a, b: np.mean(a == b)])
@pytest.mark.parametrize("kind", [Forest, Bagging])
def test_the_out_of_bag_score_heeds_weights(kind, score):
    is_kept = np.arange(len(y)) % 2 == 0
    model = kind(n_estimators=90, oob_score=score, random_state=0)
    assert model.fit(X, (X[:, 0] > 0) == is_kept, is_kept).oob_score_ > 0.97


@pytest.mark.parametrize(
    "model", [Forest(5), Bagging(neighbors.KNeighborsClassifier(), 2)], ids=str
)
def test_heavy_weights_cost_no_time(model):
    """Drawn singly, these would take days."""
    model.set_params(max_samples=0.5, random_state=0).fit(X, y, np.full(len(y), 1e12))
    assert model.score(queries, answers) > 0.6
    with pytest.raises(MemoryError, match="estimators_samples_"):
        model.estimators_samples_  # noqa: B018


@pytest.mark.parametrize("wrapper", [Bagging, OneVsRestClassifier, OneVsOneClassifier])
def test_a_pipeline_routes_weights_to_the_members(wrapper):
    with config_context(enable_metadata_routing=True):
        member = linear_model.LogisticRegression().set_fit_request(sample_weight=True)
        model = make_pipeline(wrapper(member)).fit(X, y, sample_weight=np.where(y == 1, 1e3, 1))
    assert np.mean(model.predict(queries) == 1) > 0.7  # a third without the weights


@pytest.mark.parametrize("kind", [RandomForestClassifier, fastcls.ExtraTreesClassifier])
def test_a_member_grows_again_from_its_parameters(kind):
    forest = kind(2, bootstrap=True, random_state=0).fit(X, y)
    drawn = np.bincount(forest.estimators_samples_[1], minlength=len(y))
    assert_array_equal(clone(forest[1]).fit(X, y, drawn).apply(X), forest[1].apply(X))
