"""Numbers as R writes and reads them."""

import math
import re
from collections.abc import Iterable

_NUMERAL = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)", re.IGNORECASE)


def numerals(values: Iterable[float], digits: int = 7, least_decimals: int = 0) -> list[str]:
    """Write numbers alike, so that each shows `digits` significant digits: fixed, unless scientific is narrower."""
    values = [float(x) + 0.0 for x in values]  # -0.0 becomes 0.0
    shapes = [_shape(x, digits) for x in values if math.isfinite(x)] or [(1, 0)]
    decimals = max(0, *(figures - 1 - exponent for figures, exponent in shapes))
    fixed_width = max(1, *(exponent + 1 for _, exponent in shapes)) + decimals + (decimals > 0)
    figures = max(figures for figures, _ in shapes)
    is_fixed = fixed_width <= figures + (figures > 1) + 4
    style = f".{max(decimals, least_decimals)}f" if is_fixed else f".{figures - 1}e"
    return [format(x, style) if math.isfinite(x) else not_finite(x) for x in values]


def numeral(x: float, digits: int = 15) -> str:
    return numerals([x], digits)[0]


def not_finite(x: float) -> str:
    return "NA" if math.isnan(x) else "Inf" if x > 0 else "-Inf"


def _shape(x: float, digits: int) -> tuple[int, int]:
    """The significant digits that `x` needs, and its power of ten."""
    mantissa, exponent = f"{abs(x):.{digits - 1}e}".split("e")
    return max(1, len(mantissa.replace(".", "").rstrip("0"))), int(exponent)


def read_numeral(written: str) -> float | None:
    """The number, NaN for a missing one, or None if this is no number."""
    written = written.strip()
    if written in ("", "NA"):
        return math.nan
    if re.fullmatch("0[xX][0-9a-fA-F]{1,200}", written):
        return float.fromhex(written)
    return float(written) if _NUMERAL.fullmatch(written) else None
