"""CSV and Parquet files as tables whose index is each row's number."""

import itertools
import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from agentd_client import InvalidInput
from harness.logs import columns, spreadsheets

_FIRST_LINES = 200


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    decimal: str = "."

    @property
    def headings(self) -> list[str]:
        return [name for name in self.frame.columns if name]


def read_parquet(path: Path) -> Table:
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    frame.index += 1
    return Table(frame.rename(columns=lambda name: str(name).strip()))


def read_csv(path: Path, named: Collection[str]) -> Table:
    """Rows are numbered as a spreadsheet shows them. `named` are headings that it should have."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.rstrip("\n") for line in itertools.islice(file, _FIRST_LINES)]
        if not lines or "\0" in "".join(lines):
            raise InvalidInput("it is empty, or not text in UTF-8; a log is CSV in UTF-8, .parquet, .npz or Minari's")
        start = max(range(len(lines)), key=lambda at: _likeness_to_headings(lines[at], named))
        separator, headings = spreadsheets.split(lines[start])
        cells = (cell for line in lines[start + 1 :] for cell in spreadsheets.split(line, separator)[1])
        decimal = "," if any(map(spreadsheets.shows_decimal_comma, cells)) else "."
        # Loggers put a line of units under the headings.
        under = spreadsheets.split("".join(lines[start + 1 : start + 2]), separator)[1]
        above = start + 1 + (not any(re.match(r"\W*\d", cell) for cell in under))
        file.seek(0)
        for _ in range(above):
            file.readline()
        with warnings.catch_warnings(action="ignore"):
            try:
                frame = pd.read_csv(
                    file,
                    sep=separator,
                    decimal=decimal if separator != "," else ".",
                    # The spare column shows a row whose cells have slipped to the right.
                    names=range(len(headings) + 1),
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values=[""],
                )
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    raise _too_long(above + int(line[1])) from None
                raise InvalidInput(f"a quotation mark is never closed, or it is no CSV file ({error})") from None
    frame.index += above + 1
    is_long = frame.pop(len(headings)).notna()
    if is_long.any():
        raise _too_long(is_long.idxmax())
    frame.columns = pd.Index(headings)
    is_blank = frame.isna().all(axis="columns")
    return Table(frame[~is_blank] if is_blank.any() else frame, decimal)


def _too_long(row: int) -> InvalidInput:
    return InvalidInput(f"row {row} has more cells than there are headings; a cell with a separator needs quotes")


def _likeness_to_headings(line: str, named: Collection[str]) -> int:
    """A title has fewer cells than the headings, and a row of data fewer that are names."""
    names = {cell for cell in spreadsheets.split(line)[1] if cell[:1].isalpha()}
    return len(names) + sum(name in named or columns.role_of(name) is not None for name in names)
