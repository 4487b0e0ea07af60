import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from fastcls.kernels.densities import em, gaussians
from fastcls.kernels.discriminant import bases, mars
from fastcls.kernels.stats.scatter import class_scatter, matrix_of
from fastcls.runtime.memory import frozen
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.threads import Threads
from tests import naive

every_target = pytest.mark.every_target


@every_target
@given(
    st.sampled_from([1, 5, 70, 900, 3000]),
    st.sampled_from([1, 7, 8, 17, 33, 131]),
    st.booleans(),
    st.integers(0, 99),
)
def test_scatter(n_rows, size, pooled, seed):
    rng = np.random.default_rng(seed)
    rows, labels = rng.normal(size=(n_rows, size)) + 1e6, rng.integers(0, 3, n_rows)
    weights = np.r_[1, rng.integers(0, 3, n_rows - 1)] / 3
    counts, means, matrices = naive.class_scatter(rows, labels, weights, 4)
    whole, again = (class_scatter(rows, labels, weights, 4, pooled, Threads(n)) for n in (1, None))
    assert all(map(np.array_equal, whole.spreads, again.spreads))
    halves = (
        class_scatter(rows, labels, weights * (np.arange(n_rows) % 2 == n), 4, pooled, Threads())
        for n in (0, 1)
    )
    for found in whole, next(halves).merged(next(halves)):
        assert_allclose(found.counts, counts)
        assert_allclose(found.means, means, 1e-14)
        expected = [matrices.sum(axis=0)] if pooled else matrices
        assert_allclose(list(map(matrix_of, found.spreads)), expected, atol=1e-6)


@every_target
@pytest.mark.parametrize(("n_rows", "size"), [(1, 1), (2, 6), (33, 7), (100, 20)])
@pytest.mark.parametrize("form", ["full", "diagonal", "low_rank"])
def test_gaussians(form, n_rows, size, rng):
    rows = frozen(rng.normal(size=(n_rows, size)))
    means = rng.normal(size=(3, size))
    ridges = rng.uniform(1, 2, (3, size))
    factors = rng.normal(size=(3, 0 if form == "diagonal" else size // 2, size))
    matrices = factors.mT @ factors + ridges[:, None] * np.eye(size)
    arguments = {
        "full": [np.linalg.cholesky(matrices)],
        "diagonal": [ridges],
        "low_rank": [list(factors), ridges],
    }
    model = getattr(gaussians, form)(means, *arguments[form]).frozen()
    logs = np.column_stack(
        [stats.multivariate_normal(*own).logpdf(rows) for own in zip(means, matrices, strict=True)]
    )
    found = gaussians.mixture_logs(model, np.array([0, 1, 3]), rows, Threads())
    assert_allclose(found, np.c_[logs[:, 0], logsumexp(logs[:, 1:], axis=1)])
    shares, weights, whole = np.empty((3, n_rows)), rng.random(n_rows), logsumexp(logs, axis=1)
    assert gaussians.share_out(model, rows, weights, shares, Threads()) == pytest.approx(
        whole @ weights
    )
    assert_allclose(shares, np.exp(logs.T - whole) * weights, atol=1e-11)


def test_an_emptied_component_recovers():
    rows = frozen(np.array([[0.0], [1], [8], [9]]))
    start = em.Start(np.zeros((2, 1)), np.array([[1.0] * 4, [0] * 4]))
    em._revive(rows, start, Threads())
    assert_array_equal(start.shares, [[1, 1, 0, 0], [0, 0, 1, 1]])


@every_target
@pytest.mark.parametrize("n_knots", [2, 3, 7, 12])
def test_splines_are_natural_and_their_penalty_is_roughness(n_knots, rng):
    knots, places = np.sort(rng.uniform(0, 4, n_knots)), np.linspace(-1, 5, 6001)
    basis, penalty = bases.splines(np.array([knots, 0 * knots]), np.array([2.0, 0]))
    values = basis(np.c_[places, places], Threads())
    assert not values[:, n_knots - 1 :].any()
    spline = CubicSpline(
        knots, basis(np.c_[knots, knots], Threads())[:, : n_knots - 1], bc_type="natural"
    )
    inside = np.clip(places, knots[0], knots[-1])
    assert_allclose(
        values[:, : n_knots - 1],
        spline(inside) + spline(inside, 1) * (places - inside)[:, None],
        atol=1e-9,
    )
    bends = spline(inside, 2)[:, 1:]
    roughness, scales = bends.T @ bends * 1e-3 * 2**3, np.sqrt(penalty[1 : n_knots - 1])
    assert_allclose(roughness / scales / scales[:, None], np.eye(n_knots - 2), atol=0.01)


@every_target
@pytest.mark.parametrize("degree", [1, 2])
def test_the_forward_pass_is_the_exhaustive_one(degree, rng):
    columns, weights = rng.random((5, 300)), rng.integers(1, 3, 300).astype(float)
    columns -= columns.min(axis=1, keepdims=True)
    responses = np.array(
        [np.sin(5 * columns[0]) * columns[1], np.abs(columns[4] - 0.5)]
    ) + rng.normal(0, 0.05, (2, 300))
    knots = np.sort(columns)[:, np.arange(mars.N_KNOTS) * 9]
    forward = mars._ForwardPass(columns, knots, responses, weights, 20, degree, Loop(Threads()))
    for _ in range(6):
        expected = naive.least_mars_residual(
            columns, knots, responses, weights, forward.terms, degree, 3 + np.log2(100)
        )
        assert forward.step(0, 2)
        assert (forward.residuals**2).sum() == pytest.approx(expected)
