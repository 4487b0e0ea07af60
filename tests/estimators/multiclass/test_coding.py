import pickle

import joblib
import numpy as np
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multiclass
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from fastcls import SVC, OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from fastcls.kernels.multiclass.coding import LOSSES

X, y = make_classification(500, 8, n_informative=6, n_classes=5, random_state=0)
X, queries, y = X[:300], X[300:], y[:300]
WRAPPERS = pytest.mark.parametrize(
    "wrapper", [OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier]
)


def seeded(wrapper, member, **settings):
    seed = {"random_state": 1, "code_size": 3} if wrapper.__name__ == "OutputCodeClassifier" else {}
    return wrapper(member, **seed, **settings)


@pytest.mark.parametrize("member", [LogisticRegression(), GaussianNB()])
def test_one_against_all_agrees_with_scikit_learn(member):
    ours, theirs = (
        OneVsRestClassifier(member).fit(X, y),
        multiclass.OneVsRestClassifier(member).fit(X, y),
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    assert_array_equal(ours.label_binarizer_.classes_, theirs.classes_)


def test_all_pairs_agrees_with_scikit_learn():
    ours, theirs = (
        c(LogisticRegression()).fit(X, y)
        for c in (OneVsOneClassifier, multiclass.OneVsOneClassifier)
    )
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries))
    signed = np.zeros((len(queries), 5, 5))
    signed[:, *np.triu_indices(5, 1)] = np.transpose(
        [m.decision_function(queries) for m in ours.estimators_]
    )
    expected = signed.sum(axis=1) - signed.sum(axis=2)
    assert_allclose(ours.set_params(decode="sum").decision_function(queries), expected)


def test_a_sound_code_book_agrees_with_scikit_learn():
    theirs = seeded(multiclass.OutputCodeClassifier, LogisticRegression()).fit(X, y)
    sound = np.ptp(theirs.code_book_, axis=0) > 0
    ours = seeded(OutputCodeClassifier, LogisticRegression()).fit(X, y)
    assert_array_equal(ours.code_book_[:, sound], theirs.code_book_[:, sound])
    ours.set_params(code_book=theirs.code_book_[:, sound] > 0).fit(X, y)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("rule", ["hamming", *LOSSES])
def test_decoding_a_book_with_gaps(rule):
    book = np.array([[1, 1, 0, -1], [1, -1, 1, 0], [-1, 0, -1, 1], [-1, 1, 1, 1], [0, -1, -1, -1]])
    settings = {"decode": rule} if rule == "hamming" else {"loss": rule}
    model = OutputCodeClassifier(LogisticRegression(), code_book=book, **settings).fit(X, y)
    members = [LogisticRegression().fit(X[side != 0], side[side != 0]) for side in book[y].T]
    margins = (
        np.transpose([member.decision_function(queries) for member in members])[:, None] * book
    )
    losses = {
        "hamming": (1 - np.sign(margins)) / 2,
        "squared": (1 - margins) ** 2,
        "hinge": (1 - margins).clip(0),
        "exponential": np.exp(-margins),
        "logistic": np.log1p(np.exp(-margins)),
    }[rule].sum(axis=2)
    assert_allclose(losses[np.arange(len(queries)), model.predict(queries)], losses.min(axis=1))


@pytest.mark.parametrize(
    "book", [np.ones((5, 3)), np.eye(4), 2 * np.eye(5), np.c_[np.eye(5), np.ones(5)]]
)
def test_bad_books(book):
    with pytest.raises(ValueError, match="code_book"):
        OutputCodeClassifier(SVC(), code_book=book).fit(X, y)


class LabelsOnly(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.tree_ = DecisionTreeClassifier(random_state=0).fit(X, y)
        return self

    def predict(self, X):
        return self.tree_.predict(X)


@WRAPPERS
@pytest.mark.parametrize(
    "member",
    [
        SVC(),
        SVC(probability=True),
        DecisionTreeClassifier(random_state=0),
        LinearRegression(),
        LabelsOnly(),
    ],
)
def test_probabilities_agree_with_predict(wrapper, member):
    """Trees leave rows that every one-against-all member rejects."""
    model = seeded(wrapper, member).fit(X, y)
    shares = model.predict_proba(queries)
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(shares.argmax(axis=1), model.predict(queries))
    assert model.score(X, y) > 0.4


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_multilabel(container):
    rows, labels = make_multilabel_classification(random_state=0)
    theirs = multiclass.OneVsRestClassifier(LogisticRegression(max_iter=999)).fit(rows, labels)
    ours = OneVsRestClassifier(theirs.estimator).fit(
        rows, container(np.c_[labels, 0 * labels[:, 0]])
    )
    assert ours.multilabel_
    assert scipy.sparse.issparse(ours.predict(rows)) == (container is not np.asarray)
    assert_array_equal(
        scipy.sparse.csr_array(ours.predict(rows)).toarray()[:, :-1], theirs.predict(rows)
    )
    assert_allclose(
        ours.predict_proba(rows), np.c_[theirs.predict_proba(rows), np.zeros(len(rows))]
    )


@WRAPPERS
def test_partial_fit_with_classes_missing_from_batches(wrapper):
    straight, stored = (seeded(wrapper, GaussianNB(var_smoothing=0)) for _ in range(2))
    for batch in y < 2, (y == 2) | (y == 3), y == 4:
        straight.partial_fit(X[batch], y[batch], classes=range(5))
        stored = pickle.loads(
            pickle.dumps(stored.partial_fit(X[batch], y[batch], classes=range(5)))
        )
    expected = seeded(wrapper, GaussianNB(var_smoothing=0)).fit(X, y).decision_function(queries)
    with pytest.raises(ValueError, match="not in classes"):
        stored.partial_fit(X, y + 1)
    for model in straight, stored:
        assert_allclose(model.decision_function(queries), expected, atol=1e-8)


@WRAPPERS
def test_processes_and_threads_change_nothing(wrapper):
    for member in SGDClassifier(random_state=0), SVC():
        expected = seeded(wrapper, member, n_jobs=1).fit(X, y).decision_function(queries)
        for backend in "loky", "threading":
            with joblib.parallel_config(backend, n_jobs=2):
                assert_array_equal(
                    seeded(wrapper, member).fit(X, y).decision_function(queries), expected
                )


@WRAPPERS
def test_text_and_fit_parameters_reach_the_members(wrapper):
    texts, labels = ["red apple", "green pear", "blue plum"] * 4, ["a", "b", "c"] * 4
    member = make_pipeline(CountVectorizer(), LogisticRegression())
    model = seeded(wrapper, member).fit(
        texts, labels, logisticregression__sample_weight=np.full(12, 9.0)
    )
    assert model.predict(["plum", "apple"]).tolist() == ["c", "a"]


def test_metadata_routing(rng):
    weights = rng.random(len(y))
    expected = OneVsOneClassifier(SVC()).fit(X, y, weights).decision_function(queries)
    with sklearn.config_context(enable_metadata_routing=True):
        model = OneVsOneClassifier(SVC().set_fit_request(sample_weight="trust")).fit(
            X, y, trust=weights
        )
    assert_array_equal(model.decision_function(queries), expected)


def test_odd_multilabel_values_are_refused():
    with pytest.raises(ValueError, match="multilabel"):
        OneVsRestClassifier(SVC()).fit(X, np.c_[y == 0, y == 1] + 1)


def test_partial_fit_skips_pairs_without_weight():
    model = OneVsOneClassifier(SGDClassifier()).partial_fit(X, y, range(5), sample_weight=y == 2)
    assert set(model.predict(queries)) == {2}
