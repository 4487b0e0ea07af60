import pytest
from numpy.testing import assert_allclose

from fastcls import kernels
from tests.kernels import labelled


@pytest.mark.parametrize("fit", [kernels.fit_lda, kernels.fit_qda])
def test_two_batches_equal_one(fit, rng):
    X, y = labelled(rng, 300, 6, 3)
    first = fit(X[y < 2], y[y < 2], n_classes=3)
    both = fit(X[y == 2], y[y == 2], start=first.summary)
    assert_allclose(both.predict_proba(X), fit(X, y).predict_proba(X), atol=1e-12)
