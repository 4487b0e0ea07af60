"""The kernel functions K(x, y), as rules for the register tile.

`fold` accumulates a pair's features, and `finish` turns the total into the kernel's value.
"""

from typing import Any, NamedTuple

from fastcls.kernels.checks import check_choice, check_integer, check_real
from fastcls.runtime.jit import inline
from fastcls.runtime.maths import exp, integer_power, tanh
from fastcls.runtime.tile import Product
from fastcls.runtime.vectors import Lanes, fma


class KernelFunction(NamedTuple):
    gamma: float
    coef0: float
    degree: int

    fold = Product.fold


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
