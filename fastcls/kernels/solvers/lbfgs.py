"""Limited-memory BFGS (Nocedal, 1980), with a caller's preconditioner and an optional L1 term.

With an L1 term a step stays in one orthant, as in Andrew and Gao (2007): a weight at 0 leaves it
only downhill, and one that would cross 0 stops there.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcls.runtime import Array, Threads, inline, worker
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import fill, fma

_LANES = 32
_MOST_TRIALS, _MOST_HALVINGS = 100, 60
_ARMIJO = 1e-4  # the share of the tangent's fall that a step must reach


@inline
def _inner(x: Array, y: Array) -> float:
    totals = fill(x, 0.0, _LANES)
    for at in range(0, len(x), _LANES):
        totals = fma(load_rest(x, at, _LANES), load_rest(y, at, _LANES), totals)
    return lane_sum(totals)


@worker
def _recurse(
    task: int,
    _: int,
    probes: Array,
    changes: Array,
    slots: Array,
    curvatures: Array,
    amounts: Array,
    vector: Array,
) -> None:
    """Either loop of the two-loop recursion; the first must find `amounts` all 0."""
    for slot in slots:
        amounts[slot] = _inner(probes[slot], vector) / curvatures[slot] - amounts[slot]
        for at in range(0, len(vector), _LANES):
            change = load_rest(changes, (slot, at), _LANES)
            store_rest(vector, at, fma(change, -amounts[slot], load_rest(vector, at, _LANES)))


def inner(x: Array, y: Array) -> float:
    """Not BLAS's, whose threads would spin against ours."""
    return float(np.einsum("i,i", x, y))


class LBFGS:
    """Minimises function(x)[0] + l1.|x|, where `function` also returns the gradient."""

    def __init__(
        self, function: Callable[[Array], tuple[float, Array]], x: Array, l1: Any = None
    ) -> None:
        self.function, self.l1, self.n_calls = function, l1, 0
        self.precondition: Callable[[Array], Array] = np.copy
        memory = int(np.clip(2**21 // len(x), 10, 40))
        self._moves, self._changes = np.empty((2, memory, len(x)))
        self._curvatures = np.ones(memory)
        self.gain = np.inf  # what the last step expected to gain
        self.restart(x)

    def restart(self, x: Array) -> None:
        self.x = x
        self.reevaluate()
        self.forget()

    def reevaluate(self) -> None:
        self.value, self.gradient = self._evaluate(self.x)

    def forget(self) -> None:
        self._slots: list[int] = []
        self._scale = 1.0

    def _evaluate(self, x: Array) -> tuple[float, Array]:
        self.n_calls += 1
        value, gradient = self.function(x)
        return value if self.l1 is None else value + inner(self.l1, np.abs(x)), gradient

    @property
    def slope(self) -> Array:
        """The gradient of the whole objective; at a kink, that of steepest descent."""
        if self.l1 is None:
            return self.gradient
        at_kink = self.gradient - np.clip(self.gradient, -self.l1, self.l1)
        return np.where(self.x == 0, at_kink, self.gradient + self.l1 * np.sign(self.x))

    def _direction(self, slope: Array) -> Array:
        vector = -slope
        slots = np.array(self._slots, np.intp)
        amounts = np.zeros(len(self._curvatures))
        run, history = Threads(1).run, (self._moves, self._changes)
        run(_recurse, 1, *history, slots[::-1].copy(), self._curvatures, amounts, vector)
        vector = self.precondition(vector) * self._scale
        run(_recurse, 1, *history[::-1], slots, self._curvatures, amounts, vector)
        if self.l1 is not None:
            vector[(self.x == 0) & (self.l1 > 0) & (vector * slope >= 0)] = 0
        return vector

    def step(self) -> bool:
        """Move downhill, and say whether that was possible."""
        slope = self.slope
        direction = self._direction(slope)
        self.gain, length = -inner(slope, direction), 1.0
        first_stop = self._first_stop(direction)
        for _ in range(_MOST_TRIALS) if self.gain > 0 else ():
            x, value, gradient = self._try(length, direction)
            if value < self.value and value <= self.value + _ARMIJO * inner(slope, x - self.x):
                self._remember(x - self.x, gradient - self.gradient, x)
                self.x, self.value, self.gradient = x, value, gradient
                return True
            if length * self.gain < 1e-15 * abs(self.value):
                break
            excess = value - self.value + length * self.gain  # over the tangent: fit a parabola
            shorter = length * (
                min(0.5, max(0.1, length * self.gain / (2 * excess))) if excess > 0 else 0.1
            )
            length = first_stop if shorter < first_stop < length else shorter
        if not self._slots:
            return False
        self.forget()
        return self.step()

    def _first_stop(self, direction: Array) -> float:
        """A length that just takes the first weight to 0."""
        if self.l1 is None:
            return np.inf
        shrinks = (self.x * direction < 0) & (self.l1 > 0)
        return (-self.x[shrinks] / direction[shrinks]).min(initial=np.inf) * (1 + 1e-12)

    def _try(self, length: float, direction: Array) -> tuple[Array, float, Array]:
        x = self.x + length * direction
        if self.l1 is not None:
            x[(x * self.x < 0) & (self.l1 > 0)] = 0
        return x, *self._evaluate(x)

    def leap(self, move: Array) -> bool:
        """Take as much of a proximal step, which may change signs, as goes downhill."""
        self.gain = -inner(self.gradient, move) - inner(
            self.l1, np.abs(self.x + move) - np.abs(self.x)
        )
        if not self.gain > 1e-15 * abs(self.value):
            return False
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            value, gradient = self._evaluate(x := self.x + length * move)
            if value <= self.value - _ARMIJO * length * self.gain and value < self.value:
                self.x, self.value, self.gradient = x, value, gradient
                return True
        return False

    def _remember(self, move: Array, change: Array, x: Array) -> None:
        if self.l1 is not None:
            change = change * ((x != 0) | (move != 0))  # the curvature among the weights in play
        curvature, square = inner(move, change), inner(change, self.precondition(change))
        if not (curvature > 0 and square > 0):
            self._scale *= 2  # the function bends down here, so longer steps are in order
            return
        is_full = len(self._slots) == len(self._curvatures)
        slot = self._slots.pop(0) if is_full else len(self._slots)
        self._moves[slot], self._changes[slot], self._curvatures[slot] = move, change, curvature
        self._slots.append(slot)
        self._scale = curvature / square
