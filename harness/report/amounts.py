"""Returns and values as text. Rewards come in any units, so precision is counted in significant digits."""

import math

from harness.analysis.statistics import Interval

_PLAIN_EXPONENTS = range(-3, 6)
# Past this, a difference is only the rounding of 32-bit values.
_MOST_DIGITS = 7


def amount(value: float | None, *, signed: bool = False, span: float = 0) -> str:
    """With three significant digits or more, and with enough to tell apart values that are `span` apart."""
    if value is None:
        return "-"
    power, sign = exponent(value), "+" * signed
    needed = min(_MOST_DIGITS, power - exponent(span) + 1) if span else 0
    if power in _PLAIN_EXPONENTS:
        return f"{value:{sign}z,.{max(2, max(3, needed) - 1 - power)}f}"
    return f"{value:{sign}.{max(4, needed) - 1}e}"


def with_interval(value: float, interval: Interval | None, *, signed: bool = False) -> tuple[str, str]:
    """A figure and its interval, which is empty if there is none."""
    span = interval[1] - interval[0] if interval else 0
    middle, *ends = (amount(each, signed=signed, span=span) for each in (value, *(interval or ())))
    return middle, " to ".join(ends)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def column_exponent(typical: float) -> int:
    """The power of ten, a multiple of 3, by which to divide a column whose plain figures would be long."""
    return 0 if exponent(typical) in _PLAIN_EXPONENTS else exponent(typical) // 3 * 3


def exponent(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
