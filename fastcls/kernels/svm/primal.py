"""A near-optimal start for the linear kernel, from Newton's method on the primal problem.

SMO needs steps in proportion to the kernel matrix's condition, which raw columns make enormous.
"""

import numpy as np

from fastcls.kernels.data.design import design, padded_width
from fastcls.kernels.linear.svm.solver import Fit, LinearSVMOptions, newton
from fastcls.kernels.pairwise.kernel_functions import Linear, TileRule
from fastcls.runtime import Array, Loop, blas_for

MOST_FEATURES = 500


def has_primal(function: TileRule, rows: Array) -> bool:
    return isinstance(function, Linear) and rows.shape[1] <= MOST_FEATURES


@blas_for(0, 1)
def primal_start(rows: Array, costs: Array, loop: Loop) -> Array:
    """Signed coefficients for centred float64 rows with signed costs y C."""
    # So large a constant feature leaves the intercept all but unpenalised.
    bias = 1e6 * (1 + np.abs(rows).max())
    weights = np.zeros((1, padded_width(design(rows))))
    fit = Fit(weights, np.zeros(1, int), np.zeros(1, bool))
    alphas = np.zeros((1, len(rows)))
    options = LinearSVMOptions(
        is_l1=False, is_hinge=True, bias=bias, tol=1e-8, max_iter=500, seed=0
    )
    newton(rows, costs[None], alphas, fit, options, loop)
    coefs = np.copysign(alphas[0], costs)

    # Large kernel values magnify the coefficients' rounding: put the free rows back on the margin.
    free = np.flatnonzero((alphas[0] > 0) & (alphas[0] < np.abs(costs)))
    if 0 < len(free) <= 2 * MOST_FEATURES:
        kernel = rows[free] @ rows[free].T
        system = np.pad(kernel, (0, 1), constant_values=(scale := kernel.diagonal().mean() or 1.0))
        system[-1, -1] = 0
        misses = np.append(np.sign(costs[free]) - rows[free] @ (coefs @ rows), -scale * coefs.sum())
        coefs[free] += np.linalg.lstsq(system, misses, rcond=1e-15)[0][:-1]
    return coefs
