"""The exponential and the logarithm of lanes, to about 14 digits. The C library would take one number at a time."""

import math
from typing import Any

from jointinla.algebra.simd.compiled import inlined
from jointinla.algebra.simd.lanes import as_exponent, exponent, if_above, mantissa, spread

LOG_2 = math.log(2)
_ROOT_2 = math.sqrt(2)
_LIMIT = 700.0
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number, with the exponent's bias, in the last bits
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(15, 0, -2))


@inlined
def exp(x: Any) -> Any:
    """It levels off near the ends of the floats' range, so that it is never zero or infinite."""
    x = if_above(x, spread(_LIMIT), spread(_LIMIT), x)
    x = if_above(spread(-_LIMIT), x, spread(-_LIMIT), x)
    rounded = x * spread(1 / LOG_2) + spread(_ROUNDER)
    rest = x - (rounded - spread(_ROUNDER)) * spread(LOG_2)
    total = spread(_EXP_SERIES[0])
    for coefficient in _EXP_SERIES[1:]:
        total = total * rest + spread(coefficient)
    return total * as_exponent(rounded)


@inlined
def log(x: Any) -> Any:
    """NaN unless `x` is positive."""
    grown = x * spread(_ROOT_2)
    share = mantissa(grown)
    ratio = (share - spread(_ROOT_2)) / (share + spread(_ROOT_2))
    square, total = ratio * ratio, spread(_ATANH_SERIES[0])
    for coefficient in _ATANH_SERIES[1:]:
        total = total * square + spread(coefficient)
    return if_above(x, spread(0.0), total * ratio + exponent(grown) * spread(LOG_2), spread(math.nan))
