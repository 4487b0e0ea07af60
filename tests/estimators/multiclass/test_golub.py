import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcls import GolubClassifier, OneVsOneClassifier, OneVsRestClassifier
from tests import naive


def genes(rng, n_classes=2, n_rows=40):
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_rows, 200)) + rng.normal(size=(n_classes, 200))[y] / 2, y


def test_against_the_definition(rng):
    (X, y), queries = genes(rng), rng.normal(size=(30, 200))
    model, votes = GolubClassifier(10).fit(X, y), naive.golub_votes(X, y == 0, queries, 10)
    strengths = np.abs(votes.sum(axis=1)) / np.abs(votes).sum(axis=1)
    assert_allclose(model.decision_function(queries), -votes.sum(axis=1))
    assert_allclose(model.prediction_strength(queries), strengths)
    assert_array_equal(model.predict_or_abstain(queries, 0.4).mask, strengths < 0.4)
    assert_array_equal(model.get_support(indices=True), np.sort(model.genes_[0]))


def log_recipe(train, *others):
    train = train.clip(100, 16_000)
    kept = (train.max(0) / train.min(0) > 5) & (np.ptp(train, axis=0) > 500)
    return np.flatnonzero(kept), *(np.log10(a.clip(100, 16_000)[:, kept]) for a in (train, *others))


@pytest.mark.parametrize("recipe", ["raw", "log"])
def test_the_leukaemia_study(recipe, real, data_file):
    data, reference = real("golub"), data_file("reference/golub")
    columns, X, X_test = (
        log_recipe(data.X, data.X_test)
        if recipe == "log"
        else (np.arange(7129), data.X, data.X_test)
    )
    model = GolubClassifier().fit(X, data.y)
    assert_array_equal(columns[model.genes_[0]], reference[f"{recipe}_genes"])
    assert_allclose(model.weights_[0], reference[f"{recipe}_weights"])
    assert_array_equal(model.predict(X_test), reference[f"{recipe}_test_class"])
    assert_allclose(model.prediction_strength(X_test), reference[f"{recipe}_test_ps"])
    labels, strengths = model.leave_one_out(X, data.y)
    for row in range(len(X)) if recipe == "log" else ():  # its filter is redone in each fold too
        _, rest, held = log_recipe(np.delete(data.X, row, 0), data.X[[row]])
        fold = GolubClassifier().fit(rest, np.delete(data.y, row))
        labels[row], strengths[row] = fold.predict(held)[0], fold.prediction_strength(held)[0]
    assert_array_equal(labels, reference[f"{recipe}_loo_class"])
    assert_allclose(strengths, reference[f"{recipe}_loo_ps"])


@pytest.mark.parametrize(("n_classes", "multiclass"), [(2, "ovo"), (3, "ovo"), (3, "ovr")])
def test_leave_one_out_equals_refitting(n_classes, multiclass, rng):
    X, y = genes(rng, n_classes, 24)
    X[5, 7] = 1e12
    model = GolubClassifier(8, multiclass=multiclass)
    labels, strengths = model.leave_one_out(X, y)
    assert not hasattr(model, "classes_")
    for row in range(len(X)):
        model.fit(np.delete(X, row, 0), np.delete(y, row))
        assert labels[row] == model.predict(X[[row]])[0]
        assert strengths[row] == pytest.approx(model.prediction_strength(X[[row]])[0])


@pytest.mark.parametrize(
    ("multiclass", "wrapper"), [("ovo", OneVsOneClassifier), ("ovr", OneVsRestClassifier)]
)
def test_many_classes_equal_the_wrappers(multiclass, wrapper, rng):
    X, y = genes(rng, 4)
    expected = wrapper(GolubClassifier(6)).fit(X, y).decision_function(X)
    assert_allclose(
        GolubClassifier(6, multiclass=multiclass).fit(X, y).decision_function(X), expected
    )


@pytest.mark.parametrize("n_genes", [1, 2, 3, 4, 5, 9])
def test_constant_genes_and_odd_counts(n_genes, rng):
    y = np.arange(20) % 2
    X = np.c_[np.full((20, 3), 0.1), y * 1e-9, rng.normal(size=20)]
    model = GolubClassifier(n_genes).fit(X, y)
    assert model.get_support().sum() == min(n_genes, 5)
    assert_array_equal(model.predict(X), y)
