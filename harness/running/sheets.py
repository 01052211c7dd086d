"""CSV files of numbers that the harness adds to, and that people open and save again in other programs."""

import csv
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentd.common.terminal import say
from agentd_client import Damaged
from harness import files
from harness.logs import spreadsheets

# A thousand in some countries, and one in others.
_GROUPED = re.compile(r"\d{1,3}\.\d{3}")


class Log:
    """Starts the file afresh with `rows`. If it held anything else, that is first kept under another name."""

    def __init__(self, path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
        self._path, self._columns, self._left_as = path, columns, (0, 0)
        self._lines = [",".join(columns).encode() + b"\n", *map(self._line, rows)]
        self._rewrite()

    def append(self, row: Mapping[str, Any]) -> None:
        with files.writing(self._path):
            # Someone has saved it meanwhile, perhaps in a form that our rows would not fit.
            if not self._path.exists() or self._stamp() != self._left_as:
                self._rewrite()
            self._lines.append(self._line(row))
            with self._path.open("ab") as file:
                file.write(self._lines[-1])
            self._left_as = self._stamp()

    def _rewrite(self) -> None:
        path, content = self._path, b"".join(self._lines)
        with files.writing(path):
            if path.exists() and not content.startswith(old := path.read_bytes()):
                copy = files.replace(path.with_name(f"{path.name}.{files.digest(old.hex())}.bak"), old)
                say(f"note: {path} is written afresh; what it held is kept as {copy.name}")
            files.replace(path, content)
            self._left_as = self._stamp()

    def _line(self, row: Mapping[str, Any]) -> bytes:
        return ",".join("" if row[column] is None else str(row[column]) for column in self._columns).encode() + b"\n"

    def _stamp(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns


def read(
    path: Path, columns: Sequence[str], counts: Collection[str], required: Collection[str]
) -> list[dict[str, Any]]:
    """The numbers under `columns`, wherever those are in the file. An empty cell is None."""
    try:
        # Only the numbers and their headings are read, and those are ASCII.
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        separator, records = _records(lines, columns)
        # Where commas do not separate cells, they may mark decimals. Then a point could only mark thousands.
        has_commas = separator != "," and any("," in text for record in records.values() for text in record.values())
        rows: list[dict[str, Any]] = []
        for line, record in records.items():
            rows.append({})
            for column, text in record.items():
                try:
                    rows[-1][column] = _number(text, column in counts, column in required, has_commas)
                except ValueError:
                    kind = "a whole number such as 12500" if column in counts else "a number such as 1234.5"
                    raise ValueError(f"line {line} has {text!r:.40} for {column}; it must be {kind}") from None
        return rows
    except (OSError, ValueError, csv.Error) as error:
        raise Damaged(f"cannot read {path}: {error}") from None


def _records(lines: list[str], columns: Sequence[str]) -> tuple[str, dict[int, dict[str, str]]]:
    """The separator, and the text in `columns` by line number."""
    start, separator, header = _header(lines, columns)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows = {}
    for cells in reader:
        if "".join(cells).strip():
            rows[start + reader.line_num] = [cell.strip() for cell in cells]
    # A last line with no end, and with fewer cells than any other, was cut short by a crash.
    last = len(lines)
    others = [header, *(cells for line, cells in rows.items() if line != last)]
    if last in rows and len(rows[last]) < min(map(len, others)):
        del rows[last]
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, under {len(header)} headings")
        cells += [""] * (len(header) - len(cells))
    places = {column: header.index(column) for column in columns}
    return separator, {line: {name: cells[at] for name, at in places.items()} for line, cells in rows.items()}


def _header(lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names the first column: its number, its separator and its headings."""
    for number, line in enumerate(lines, 1):
        separator, cells = spreadsheets.split(line)
        header = ["_".join(cell.lower().split()) for cell in cells]
        if columns[0] in header:
            for column in columns:
                if header.count(column) != 1:
                    raise ValueError(
                        f"it needs one column named {column}, and line {number} has {header.count(column)}"
                    )
            return number, separator, header
    raise ValueError(f"no line has the headings {','.join(columns)}; keep them, and save it as CSV in UTF-8")


def _number(text: str, is_count: bool, is_required: bool, has_decimal_commas: bool) -> float | None:
    if text.lower() in spreadsheets.EMPTY:
        if is_required:
            raise ValueError(text)
        return None
    if has_decimal_commas and "." in text:
        raise ValueError(text)
    text = text.replace(",", ".") if has_decimal_commas else text
    value = float(text.replace("\N{MINUS SIGN}", "-"))
    if is_count and (value < 0 or not value.is_integer() or _GROUPED.fullmatch(text)):
        raise ValueError(text)
    return int(value) if is_count else value
