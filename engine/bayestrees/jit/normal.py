"""The standard normal distribution in float32, without branches or library calls so that loops vectorize."""

import math

import numpy as np
from numpy import float32, int32

from bayestrees.jit.decorators import jit_fastmath

_LN2 = float32(math.log(2))
_ONE, _HALF = float32(1), float32(0.5)
_MANTISSA_BITS = 23
_SQRT_HALF_BITS = 0x3F3504F3


def _to_horner_order(*coefficients: float) -> tuple[float32, ...]:
    return tuple(float32(coefficient) for coefficient in reversed(coefficients))


_EXP_COEFFICIENTS = _to_horner_order(*(1 / math.factorial(power) for power in range(7)))
_ATANH_COEFFICIENTS = _to_horner_order(2, 2 / 3, 2 / 5, 2 / 7)
# Press et al., Numerical Recipes: erfc to a relative error of 1.2e-7.
_ERFC_COEFFICIENTS = _to_horner_order(
    -1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806,
    0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277,
)  # fmt: skip
# Odeh and Evans (1974), algorithm AS 70.
_TAIL_NUMERATOR = _to_horner_order(0.322232431088, 1.0, 0.342242088547, 0.0204231210245, 0.453642210148e-4)
_TAIL_DENOMINATOR = _to_horner_order(
    0.0993484626060, 0.588581570495, 0.531103462366, 0.103537752850, 0.38560700634e-2
)

MAX_Z_SCORE = float32(10)  # beyond this many standard deviations a float32 tail underflows


@jit_fastmath
def _evaluate_polynomial(x: float32, coefficients: tuple[float32, ...]) -> float32:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@jit_fastmath
def _compute_fast_exp(x: float32) -> float32:
    exponent = np.floor(x * (_ONE / _LN2) + _HALF)
    power = int32((int32(exponent) + 127) << _MANTISSA_BITS).view(float32)
    return float32(power * _evaluate_polynomial(x - exponent * _LN2, _EXP_COEFFICIENTS))


@jit_fastmath
def compute_fast_log(x: float32) -> float32:
    """Return the approximate natural logarithm of a positive `x`."""
    bits = float32(x).view(int32)
    exponent = int32(int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = int32(bits - (exponent << _MANTISSA_BITS)).view(float32)
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    series = _evaluate_polynomial(ratio * ratio, _ATANH_COEFFICIENTS)
    return float32(float32(exponent) * _LN2 + ratio * series)


@jit_fastmath
def compute_fast_cdf(x: float32) -> float32:
    """Return the standard normal CDF at `x`, which is clipped to within `MAX_Z_SCORE` of zero."""
    scaled = min(abs(x), MAX_Z_SCORE) * float32(math.sqrt(0.5))
    t = _ONE / (_ONE + _HALF * scaled)
    tail = _HALF * t * _compute_fast_exp(_evaluate_polynomial(t, _ERFC_COEFFICIENTS) - scaled * scaled)
    return tail if x < float32(0) else _ONE - tail


@jit_fastmath
def compute_fast_quantile(probability: float32) -> float32:
    """Return the standard normal quantile of `probability`. Tail probabilities are clipped at 1e-30."""
    tail = max(min(probability, _ONE - probability), float32(1e-30))
    root = np.sqrt(float32(-2) * compute_fast_log(tail))
    correction = _evaluate_polynomial(root, _TAIL_NUMERATOR) / _evaluate_polynomial(root, _TAIL_DENOMINATOR)
    distance = float32(root - correction)
    return -distance if probability < _HALF else distance
