"""Reading a log of any kind."""

import csv
import zipfile
import zlib
from pathlib import Path

from agentd_client import InvalidInput
from harness.logs import from_arrays, from_minari, from_table, tables
from harness.logs.columns import Columns
from harness.logs.log import Log, Target


def read(path: Path, columns: Columns | None = None, target: Target | None = None) -> Log:
    """The whole log, checked. `columns` gives roles that the headings do not. No `target` means assumed spaces."""
    try:
        return _read(path.expanduser(), columns or {}, target)
    except (InvalidInput, OSError, ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidInput(f"cannot use {path}: {getattr(error, 'strerror', None) or error}") from None


def _read(path: Path, columns: Columns, target: Target | None) -> Log:
    suffix, dataset = path.suffix.lower(), from_minari.find(path)
    if columns and (dataset or suffix == ".npz"):
        raise InvalidInput("--column is for CSV and Parquet files")
    if dataset:
        return from_minari.read(dataset, target)
    if not path.exists():
        raise InvalidInput("there is no such file, and no Minari dataset on this machine has that id")
    if suffix == ".npz":
        return from_arrays.read(path, target)
    if suffix in (".parquet", ".pq"):
        return from_table.read(tables.read_parquet(path), columns, target)
    named = {name for names in columns.values() for name in names}
    return from_table.read(tables.read_csv(path, named), columns, target)
