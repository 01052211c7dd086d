"""A table's columns as numbers, flags and times. A cell that is none of these is named by its row."""

import re
import warnings
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype, is_timedelta64_dtype
from pandas.tseries.api import guess_datetime_format

from agentd_client import InvalidInput
from agentd_client.layout import FLOAT32_MAX
from harness.logs import spreadsheets
from harness.logs.tables import Table

_WORDS = dict.fromkeys(("true", "yes", "on"), 1.0) | dict.fromkeys(("false", "no", "off"), 0.0)
_WORDS |= dict.fromkeys(spreadsheets.EMPTY, np.nan)
_UNIT = re.compile(r"(?<=\d)\s*([°$€£¥]|[^\W\d])[^\d%\]]*$|[$€£¥]")


def refuse(column: pd.Series, wrong: np.ndarray, problem: str) -> NoReturn:
    at = int(wrong.argmax())
    cell = column.iloc[at]
    found = "nothing" if np.ndim(cell) == 0 and pd.isna(cell) else f"{str(cell)!r:.60}"
    raise InvalidInput(f"row {column.index[at]} has {found} for {column.name}; {problem}")


def numbers(table: Table, names: Sequence[str], dtype: type = np.float32) -> np.ndarray:
    """[rows, width], with NaN for an empty cell. A column of lists gives several numbers a row."""
    blocks: list[np.ndarray] = []
    for name in names:
        column = table.frame[name]
        values = _floats(column, table.decimal)
        if (wild := np.abs(values) > FLOAT32_MAX).any():
            refuse(column, wild.any(axis=1), "it must be finite, and within float32's range")
        blocks.append(values.astype(dtype))
    return np.hstack(blocks)


def require_filled(table: Table, names: Sequence[str], values: np.ndarray, spared: np.ndarray | None = None) -> None:
    """`values` are the columns' `numbers`."""
    is_empty = np.isnan(values).any(axis=1) & (True if spared is None else ~spared)
    if is_empty.any():
        row = Table(table.frame.iloc[[int(is_empty.argmax())]], table.decimal)
        name = next(name for name in names if np.isnan(numbers(row, [name])).any())
        refuse(table.frame[name], is_empty, "it must be a number")


def flags(table: Table, name: str, spared: np.ndarray) -> np.ndarray:
    """An empty cell is false, in a column that marks only the true ones."""
    values = numbers(table, [name])[:, 0]
    may_be_empty = spared if (values == 0).any() else True
    if (wrong := (values != 0) & (values != 1) & ~(np.isnan(values) & may_be_empty)).any():
        refuse(table.frame[name], wrong, "it must be 0 or 1, or true or false")
    return values == 1


def labels(table: Table, names: Sequence[str]) -> np.ndarray:
    """The same number for the rows that have the same cells, counted from 0 in order of appearance."""
    for name in names:
        if (is_empty := table.frame[name].isna().to_numpy()).any():
            refuse(table.frame[name], is_empty, "every row must name its episode")
    keys = [table.frame[name] for name in names]
    # pandas reads a long file in pieces, and may take the same label for a number in one and for text in another.
    keys = [key if is_numeric_dtype(key) else key.astype(str).str.strip() for key in keys]
    return keys[0].groupby(keys, sort=False).ngroup().to_numpy()


def times(table: Table, names: Sequence[str]) -> np.ndarray:
    """Numbers as they are, and dates and times of day in seconds."""
    column = table.frame[names[0]]
    for name in names[1:]:
        column = (column.astype(str) + " " + table.frame[name].astype(str)).rename(" and ".join(names))
    if (is_empty := column.isna().to_numpy()).any():
        refuse(column, is_empty, "it must be a time")
    if not (is_datetime64_any_dtype(column) or is_timedelta64_dtype(column)):
        if is_numeric_dtype(column) or not re.search(r"\d[-/:]|[a-z]{3}|\..*\.", str(column.iloc[0]), re.IGNORECASE):
            return counts(table, names[0])
        column = _dates(column)
    return (column - column.iloc[0]).dt.total_seconds().to_numpy()


def counts(table: Table, name: str) -> np.ndarray:
    values = numbers(table, [name], np.float64)
    require_filled(table, [name], values)
    return values[:, 0]


def _dates(column: pd.Series) -> pd.Series:
    text = column.astype(str).str.strip()
    if re.match(r"\d\d?:", text.iloc[0]):
        text = "2000-01-01 " + text
    with warnings.catch_warnings(action="ignore"):
        if re.match(r"\d{4}-\d\d-\d\d($|[T ][\d:.+Z-]+$)", text.iloc[0]):
            formats = ["ISO8601"]
        else:
            guesses = (guess_datetime_format(text.iloc[0], dayfirst=first) for first in (False, True))
            formats = list(dict.fromkeys(guess or "mixed" for guess in guesses))
        readings = [pd.to_datetime(text, format=form, errors="coerce", utc=True) for form in formats]
        if formats == ["mixed"]:
            readings.append(pd.to_datetime(text, format="mixed", dayfirst=True, errors="coerce", utc=True))
    # Swapping days and months scatters the rows over the year. What is left must still pass the check for gaps.
    dates = min(readings, key=lambda dates: (dates.isna().sum(), dates.max() - dates.min()))
    if (wrong := dates.isna().to_numpy()).any():
        refuse(column, wrong, "write all times alike, such as 2024-01-31 23:45:00")
    return dates


def _floats(column: pd.Series, decimal: str) -> np.ndarray:
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)[:, None]
    rows: list[np.ndarray | float] = []
    for at, cell in enumerate(_without_unit(column)):
        try:
            rows.append(_cell(cell, decimal))
        except spreadsheets.Ambiguous:
            advice = "that could be a decimal or thousands, so save the file without thousands separators"
            refuse(column.iloc[at:], np.ones(1), advice)
        except (TypeError, ValueError):
            refuse(column.iloc[at:], np.ones(1), "it must be a number")
    width = next((row.size for row in rows if isinstance(row, np.ndarray)), None)
    if width is None:
        return np.array(rows, np.float64)[:, None]
    values = np.full((len(rows), width), np.nan)
    for at, row in enumerate(rows):
        if np.size(row) != width and not (isinstance(row, float) and np.isnan(row)):
            refuse(column.iloc[at:], np.ones(1), f"the first list there has {width} numbers")
        values[at] = row
    return values


def _without_unit(column: pd.Series) -> pd.Series:
    """Only one that every cell has. A percentage is none, since 45% may mean 45 or 0.45."""
    first = next(iter(column.dropna()), None)
    if not (isinstance(first, str) and (found := _UNIT.search(first))):
        return column
    unit = re.escape(found[0].strip())
    bare = column.str.replace(f"^(-?){unit}|{unit} *$", r"\1", regex=True)
    return bare if ((bare.notna() & (bare != column)) | column.isna()).all() else column


def _cell(cell: object, decimal: str) -> np.ndarray | float:
    if isinstance(cell, np.ndarray | list):
        return np.asarray(cell, np.float64).ravel()
    if cell is None or cell is pd.NA or isinstance(cell, float):
        return cell if isinstance(cell, float) else np.nan
    text = str(cell).strip().lower()
    # A list or an array, as Python prints it.
    if text.startswith("[") and text.endswith("]"):
        return np.array(re.findall(r"[^][,\s]+", text), np.float64)
    return _WORDS[text] if text in _WORDS else spreadsheets.number(text, decimal)
