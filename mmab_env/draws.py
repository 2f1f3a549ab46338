"""Randomness as a function of a key and a counter, so that any round can be drawn in any order.

The hash is the output function of SplitMix64 (Steele, Lea and Flood, 2014). Keys are integers below 2**63.
"""

import math

import numpy as np

from mmab_env.jit import inline
from mmab_env.support.array_types import FloatArray

__all__ = ["below", "normal", "uniform"]

# Means are stored as fixed-point thresholds, so that their sums, and a regret of 0, are exact.
PRECISION_BITS = 48
PROBABILITY_SCALE = 1 << PRECISION_BITS
NORMAL_BOUND = 6.0


@inline
def hash_counter(key: int, counter: int) -> np.uint64:
    """Return 64 random bits."""
    x = np.uint64(key) + np.uint64(np.int64(counter + 1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline
def _extract_bits(key: int, counter: int, width: int) -> int:
    return np.int64(hash_counter(key, counter) >> np.uint64(64 - width))  # type: ignore[return-value]


@inline
def derive_key(key: int, counter: int) -> int:
    """Return a new key, independent of those for other counters."""
    return _extract_bits(key, counter, 63)


@inline
def bernoulli(key: int, counter: int, threshold: int) -> bool:
    """Return True with probability `threshold / PROBABILITY_SCALE`."""
    return _extract_bits(key, counter, PRECISION_BITS) < threshold


@inline
def uniform(key: int, counter: int) -> float:
    """Return a uniform variate in the open interval (0, 1). Equal `key` and `counter` give equal values."""
    return (_extract_bits(key, counter, 52) + 0.5) / (1 << 52)


@inline
def below(key: int, counter: int, n: int) -> int:
    """Return a uniform integer from 0 to `n - 1`, for `n` up to 2**24."""
    return (_extract_bits(key, counter, 39) * n) >> 39


def _compute_ziggurat_widths(layers: int = 256, tail: float = 3.6541528853610088) -> FloatArray:
    """Widths of the equal-area layers under the normal density (Marsaglia and Tsang, 2000)."""
    height = math.exp(-(tail**2) / 2)
    area = tail * height + math.sqrt(math.pi / 2) * math.erfc(tail / math.sqrt(2))
    widths = [area / height, tail]
    for _ in range(layers - 2):
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


LAYER_WIDTHS = _compute_ziggurat_widths()
LAYER_HEIGHTS = np.exp(-(LAYER_WIDTHS**2) / 2)


@inline
def normal(key: int, counter: int) -> float:
    """Return a standard normal variate, clipped at 6, which changes two draws in a billion."""
    while True:
        bits = derive_key(key, counter)
        layer = bits & 255
        x = ((bits >> 8) - (1 << 54)) / (1 << 54) * LAYER_WIDTHS[layer]
        if abs(x) < LAYER_WIDTHS[layer + 1]:
            return x
        if layer == 0:
            counter = 0
            while True:
                excess = -math.log(uniform(bits, counter)) / LAYER_WIDTHS[1]
                if excess * excess < -2 * math.log(uniform(bits, counter + 1)):
                    return math.copysign(min(LAYER_WIDTHS[1] + excess, NORMAL_BOUND), x)
                counter += 2
        if LAYER_HEIGHTS[layer] + uniform(bits, 0) * (LAYER_HEIGHTS[layer + 1] - LAYER_HEIGHTS[layer]) < math.exp(
            -x * x / 2
        ):
            return x
        key, counter = bits, 1
