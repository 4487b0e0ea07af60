"""exp, log and tanh on vectors of float32 or float64, each within 4 units in the last place.

Infinities and NaN behave as in NumPy. `exp` returns 0 where the result is within a factor of 1.5
of the subnormal range, which some CPUs handle very slowly.
"""

import math
from typing import NamedTuple

import numpy as np

from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.simd.vectors import (
    Lanes,
    by_precision,
    convert,
    copysign,
    fill,
    fma,
    maximum,
    minimum,
    reinterpret,
    where,
)

LN2 = math.log(2)
SQRT_HALF = math.sqrt(0.5)


class Format(NamedTuple):
    fraction_bits: int
    bias: int
    rounder: float  # adding it rounds to a whole number, which lands in the lowest bits
    tiny: float  # the least normal number
    ln2_head: float  # short enough that its product with any exponent is exact
    ln2_tail: float
    exp_series: tuple[float, ...]  # of (exp(r) - 1) / r in r, highest power first
    log_series: tuple[float, ...]  # of (2 atanh(s) - 2 s) / s^3 in s^2


def _format(dtype: type, head_bits: int, exp_series: tuple[float, ...], log_terms: int) -> Format:
    limits = np.finfo(dtype)
    head = round(LN2 * 2**head_bits) / 2**head_bits
    return Format(
        limits.nmant,
        limits.maxexp - 1,
        1.5 * 2.0**limits.nmant,
        float(limits.tiny),
        head,
        LN2 - head + 2.3190468138462996e-17,  # what the float64 ln 2 lacks
        exp_series,
        tuple(2 / (2 * n + 1) for n in range(log_terms, 0, -1)),
    )


# Interpolants at the Chebyshev points of |r| <= ln 2 / 2.
_EXP_32 = (0.0013933731, 0.00836922, 0.041666463, 0.16666505, 0.5, 1.0)
_EXP_64 = (
    2.5105312729622103e-08,
    2.7626495546432196e-07,
    2.755725517000089e-06,
    2.4801504014426906e-05,
    0.0001984126987500228,
    0.0013888888932751,
    0.008333333333326084,
    0.04166666666657239,
    0.1666666666666667,
    0.5000000000000006,
    1.0,
)
SINGLE, DOUBLE = _format(np.float32, 15, _EXP_32, 4), _format(np.float64, 40, _EXP_64, 9)


@inline
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = fill(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


@inline
def _split_exp(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """2^(n - 1), r and (exp(r) - 1) / r, for x = n ln 2 + r with |r| <= ln 2 / 2."""
    form = by_precision(x, SINGLE, DOUBLE)
    offset = form.rounder + (form.bias - 1)
    exponent = fma(x, 1 / LN2, offset)
    n = exponent - offset
    r = fma(n, -form.ln2_tail, fma(n, -form.ln2_head, x))
    half = reinterpret(reinterpret(exponent) << form.fraction_bits)
    return half, r, _polynomial(r, form.exp_series)


@inline
def exp(x: Lanes) -> Lanes:
    bias = by_precision(x, SINGLE, DOUBLE).bias
    # At these two ends the exponent field of 2^(n - 1) spells 0 and infinity.
    half, r, slope = _split_exp(minimum((bias + 2) * LN2, maximum((1 - bias) * LN2, x)))
    return fma(r + r, slope, 2.0) * half


@inline
def tanh(x: Lanes) -> Lanes:
    half, r, slope = _split_exp(minimum(40.0, abs(x + x)))
    scale = half + half
    expm1 = fma(scale, r * slope, scale - 1.0)
    return copysign(expm1 / (expm1 + 2.0), x)


@inline
def log(x: Lanes) -> Lanes:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), for x = 2^n m with m between sqrt(1/2) and sqrt(2)."""
    form = by_precision(x, SINGLE, DOUBLE)
    subnormal = x < form.tiny
    pattern = reinterpret(where(subnormal, x * 2.0**64, x))
    whole = (pattern - reinterpret(fill(x, SQRT_HALF))) >> form.fraction_bits
    f = reinterpret(pattern - (whole << form.fraction_bits)) - 1.0
    n = convert(convert(whole, np.int32), x) - where(subnormal, fill(x, 64.0), 0.0)
    s = f / (f + 2.0)
    correction = s * fma(s * s, _polynomial(s * s, form.log_series), -f)  # as 2 s = f - s f
    result = fma(n, form.ln2_head, f + fma(n, form.ln2_tail, correction))
    special = where(x == 0.0, -np.inf, where(x < 0.0, np.nan, x))
    return where((x > 0.0) & (x < np.inf), result, special)


@inline
def integer_power(x: Lanes, exponent: int) -> Lanes:
    """x to a non-negative whole power, by squaring."""
    result = fill(x, 1.0)
    while True:
        if exponent & 1:
            result = result * x
        exponent >>= 1
        if exponent == 0:
            return result
        x = x * x
