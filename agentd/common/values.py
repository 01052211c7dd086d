"""Numbers as people type them, in flags, files and settings alike. `--help` waits for this file."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

LARGEST_COUNT = 10**12
GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d{0,2}\.000")
"""Digits in groups of three, which Python would read as a tuple or a fraction."""
PADDED = re.compile(r"\d+(,\d+)*,0\d+(,\d+)*")
"""No list has an item such as 000 or 024, so these commas stand between thousands."""

_SUFFIXES = {"k": 10**3, "m": 10**6}


def count(text: object, least: int = 0, most: int = LARGEST_COUNT) -> int:
    """A whole number, written as 300000, 300,000, 3e5 or 300k. Raises ValueError."""
    digits = str(text).strip().lower()
    factor = _SUFFIXES.get(digits[-1:], 1)
    digits = digits[:-1] if factor > 1 else digits
    # Some countries write 1,5M for one and a half million, and 100.000 for a hundred thousand.
    is_clear = bool(GROUPED.fullmatch(digits)) == ("," in digits)
    with suppress(ArithmeticError):
        value = Decimal(digits.replace(",", "")) * factor
        if is_clear and value > most:
            raise ValueError(f"{text!r:.40} is more than {most:,}")
        if is_clear and value >= least and value == int(value):
            return int(value)
    kind = {0: "a whole number", 1: "a positive whole number"}.get(least, f"a whole number of {least} or more,")
    raise ValueError(f"{text!r:.40} is not {kind} such as 300, 300,000, 3e5 or 300k")


def counts(text: str) -> list[int]:
    """A list, written as 64,64 or [64, 64]. Raises ValueError."""
    items = text.strip("[]() ,").replace(", ", " ").split()
    return [count(each) for item in items for each in ([item] if PADDED.fullmatch(item) else item.split(","))]


def means(typed: Any, saved: Any) -> bool:
    """Whether a setting, as it was typed, is the one that a host has saved."""
    from pydantic import TypeAdapter

    with suppress(ValueError):
        if isinstance(saved, list | tuple):
            return counts(str(typed).replace("'", "")) == list(saved)
        if isinstance(typed, str) and not isinstance(saved, str):
            with suppress(ValueError):
                return TypeAdapter(bool if isinstance(saved, bool) else float).validate_python(typed) == saved
            return count(typed) == saved
    return bool(typed == saved)
