"""Random numbers for kernels. A stream is one chain's generator state: a uint64 array of shape (1,)."""

import math

import numpy as np
from numpy import float32, int32, uint32, uint64

from bayestrees.jit import normal
from bayestrees.jit.decorators import jit_fastmath, jit_inline, to_signed
from bayestrees.types import Array


def create_stream(rng: np.random.Generator) -> Array:
    """Return a stream seeded from `rng`."""
    return rng.integers(2**64, size=1, dtype=uint64)


@jit_inline
def draw_uint64(stream: Array) -> uint64:
    """Advance `stream` and return its next SplitMix64 output."""
    stream[0] += uint64(0x9E3779B97F4A7C15)
    mixed = (stream[0] ^ (stream[0] >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
    return uint64(mixed ^ (mixed >> uint64(31)))


@jit_inline
def draw_uniform(stream: Array) -> float:
    """Draw a uniform variate in the open interval (0, 1) from `stream`."""
    return (float(to_signed(draw_uint64(stream) >> uint64(12))) + 0.5) * 2.0**-52


@jit_inline
def draw_integer(stream: Array, count: int) -> int:
    """Draw a uniform integer in [0, `count`) from `stream`, for `count` < 2 ** 20."""
    return to_signed((draw_uint64(stream) >> uint64(20)) * uint64(count) >> uint64(44))


@jit_inline
def accept_proposal(stream: Array, log_ratio: float) -> bool:
    """Return True with the Metropolis-Hastings acceptance probability, min(1, exp(`log_ratio`))."""
    return log_ratio >= 0 or (log_ratio > -36 and draw_uniform(stream) < math.exp(log_ratio))


@jit_inline
def draw_truncated_normal(stream: Array, low: float, high: float) -> float:
    """Draw a standard normal variate truncated to [`low`, `high`] from `stream`."""
    sign = -1.0 if low + high > 0 else 1.0  # work in the lower tail, where small probabilities are precise
    far, near = min(sign * low, sign * high), max(sign * low, sign * high)
    if near < -8:  # this far into the tail, the density is approximately exponential
        return sign * max(far, near - math.log(draw_uniform(stream)) / near)
    far_cdf, near_cdf = normal.compute_fast_cdf(float32(far)), normal.compute_fast_cdf(float32(near))
    probability = min(float32(far_cdf + draw_uniform(stream) * (near_cdf - far_cdf)), float32(1 - 2.0**-24))
    return sign * min(max(float(normal.compute_fast_quantile(probability)), far), near)


@jit_inline
def _mix_bits(word: uint32) -> uint32:
    """Hash `word` with Wellons's lowbias32."""
    word = uint32(uint32(word ^ (word >> uint32(16))) * uint32(0x7FEB352D))
    word = uint32(uint32(word ^ (word >> uint32(15))) * uint32(0x846CA68B))
    return uint32(word ^ (word >> uint32(16)))


@jit_inline
def hash_to_uint32(key: uint64, index: int) -> uint32:
    """Return element `index` of the random sequence for `key`. It has no state, so loops vectorize."""
    return _mix_bits(uint32(_mix_bits(uint32(uint32(index) + uint32(key))) ^ uint32(key >> uint64(32))))


@jit_fastmath
def hash_to_uniform(key: uint64, index: int) -> float32:
    """Return element `index` of the random sequence for `key`, as a uniform variate in (0, 1)."""
    return (float32(int32(hash_to_uint32(key, index) >> uint32(9))) + float32(0.5)) * float32(2.0**-23)
