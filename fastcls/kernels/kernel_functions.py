"""The kernel functions K(x, y), as rules for the register tile.

`fold` accumulates a pair's features, and `finish` turns the total into the kernel's value.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.checks import check_choice, check_integer, check_real
from fastcls.runtime.jit import inline
from fastcls.runtime.maths import exp, integer_power, tanh
from fastcls.runtime.memory import aligned, frozen
from fastcls.runtime.vectors import Lanes, fma, minimum


class KernelFunction(NamedTuple):
    gamma: float
    coef0: float
    degree: int

    @inline
    def fold(self, total: Lanes, x: Lanes, y: float) -> Lanes:
        return fma(x, y, total)


class Linear(KernelFunction):
    @inline
    def finish(self, dot: Lanes) -> Lanes:
        return dot


class Polynomial(KernelFunction):
    @inline
    def finish(self, dot: Lanes) -> Lanes:
        return integer_power(fma(dot, self.gamma, self.coef0), self.degree)


class Sigmoid(KernelFunction):
    @inline
    def finish(self, dot: Lanes) -> Lanes:
        return tanh(fma(dot, self.gamma, self.coef0))


class Gaussian(KernelFunction):
    """Subtracts directly: |x|^2 + |y|^2 - 2 x.y would lose all digits far from the origin."""

    @inline
    def fold(self, total: Lanes, x: Lanes, y: float) -> Lanes:
        gap = x - y
        return fma(gap, gap, total)

    @inline
    def finish(self, squared_distance: Lanes) -> Lanes:
        return exp(squared_distance * -self.gamma)


class ExpandedGaussian(KernelFunction):
    """The Gaussian of rows from `Expansion`, whose dot product is the exponent."""

    @inline
    def finish(self, exponent: Lanes) -> Lanes:
        return exp(minimum(0.0, exponent))


class Expansion(NamedTuple):
    """Writes -gamma |x - y|^2 as one dot product, which takes half the arithmetic.

    With u = sqrt(2 gamma) (x - centre), it is (u_x, -|u_x|^2 / 2, 1) . (u_y, 1, -|u_y|^2 / 2).
    Its rounding error grows with |u|^2, so only rows near the centre may take this form.
    """

    centre: np.ndarray
    gamma: float

    def apply(self, rows: np.ndarray, is_left: bool) -> tuple[np.ndarray, np.ndarray]:
        """One side's rows, and a mask of those that are near enough."""
        expanded = aligned((len(rows), rows.shape[1] + 2), rows.dtype)
        scaled, (norms, ones) = expanded[:, :-2], expanded.T[-2:][:: 1 if is_left else -1]
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(rows, self.centre, out=scaled)
            scaled *= math.sqrt(2 * self.gamma)
            norms[:], ones[:] = np.einsum("ij,ij->i", scaled, scaled) / -2, 1
        return frozen(expanded), norms >= -_MOST_EXPONENT[rows.itemsize]


_MOST_EXPONENT = {4: 64, 8: 2048}  # of gamma |x - centre|^2, by the bytes in a float

_BY_NAME = {
    "linear": Linear,
    "poly": Polynomial,
    "polynomial": Polynomial,
    "rbf": Gaussian,
    "sigmoid": Sigmoid,
}


def kernel_function(kernel: Any, gamma: Any, degree: Any, coef0: Any) -> KernelFunction:
    check_choice("kernel", kernel, *_BY_NAME)
    gamma, coef0 = check_real("gamma", gamma, 0), check_real("coef0", coef0)
    return _BY_NAME[kernel](gamma, coef0, check_integer("degree", degree, 0))
