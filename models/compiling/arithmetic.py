"""Small functions of 32-bit floats, written so that loops over them compile to SIMD."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.compiled import inner

f32 = np.float32  # numba widens any sum with a plain Python number to 64 bits, so constants are wrapped in this

_MANTISSA_BITS = 23
_MANTISSA_MASK = (1 << _MANTISSA_BITS) - 1
_EXPONENT_BIAS = f32(127)
_LOG2_BULGE = f32(0.3466)  # of the parabola that approximates log2(1 + x) - x from 0 to 1
_LN_2 = f32(0.693147)


@inner
def log(x: f32) -> f32:
    """The natural logarithm to within 0.006, from the bits of the float."""
    bits = f32(x).view(np.int32)
    mantissa = f32(np.int32(bits & _MANTISSA_MASK)) * f32(2.0**-_MANTISSA_BITS)
    exponent = f32(np.int32(bits >> _MANTISSA_BITS)) - _EXPONENT_BIAS
    return (exponent + mantissa + _LOG2_BULGE * mantissa * (f32(1) - mantissa)) * _LN_2


@inner
def take_logs(values: Any, count: int) -> None:
    """Replaces the first `count` values by their logarithms."""
    for number in range(count):
        values[number] = log(values[number])


@inner
def near(squared: f32, width: f32) -> f32:
    """Nearness, from a squared distance: 1 at no distance, and a half at `width`."""
    return width * width / (width * width + squared)


@inner
def norm(x: Any, y: Any) -> float:
    """The length of a vector."""
    return math.sqrt(np.float64(x * x + y * y))


@inner
def share_below(z: f32) -> f32:
    """The distribution function of Student's t with two degrees of freedom, scaled to need no constant."""
    return f32(0.5) + f32(0.5) * z / f32(np.sqrt(f32(1) + z * z))


@inner
def wrap_degrees(lon: float) -> float:
    """A longitude, or a difference of two, brought within 180 degrees of zero."""
    return lon - 360 * math.floor(lon / 360 + 0.5)


@inner
def total_of(values: NDArray[f32]) -> f32:
    """The sum of a row. Code that uses numba's own imports scipy as it loads, which takes 0.3 s."""
    total = f32(0)
    for number in range(len(values)):
        total += values[number]
    return total
