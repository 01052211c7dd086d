"""How people and their programs write the lines and numbers of a CSV file."""

import csv
import re

# As R, pandas and people write an empty cell.
EMPTY = ("", "na", "n/a", "nan")
_SEPARATORS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\u2019 \xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")


class Ambiguous(ValueError):
    """A number such as 1,234, which is a thousand in some countries and one in others."""


def split(line: str, separator: str | None = None) -> tuple[str, list[str]]:
    """A line's separator, which is by default its most frequent one, and its cells."""
    separator = separator or max(_SEPARATORS, key=re.sub(r'"[^"]*"', "", line).count)
    return separator, [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def shows_decimal_comma(text: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(text)) and not _ONE_GROUP.fullmatch(text)


def number(text: str, decimal: str) -> float:
    """Raises ValueError for anything else. `decimal` is the mark that the file is known to use."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if one := _ONE_GROUP.fullmatch(text):
        if one[1] != decimal:
            raise Ambiguous(text)
    elif groups := _GROUPS.fullmatch(text):
        text = text.replace(groups[1], "")
    if "_" in text:
        raise ValueError(text)
    return float(text.replace(",", "."))
