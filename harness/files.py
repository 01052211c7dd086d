"""The plain files in which results are kept: folders, JSON documents and CSV."""

import csv
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
from pydantic import BaseModel, ConfigDict, ValidationError

from agentd.common.durable import replace_file
from agentd_client import Damaged, InvalidInput, LimitExceeded

FORMAT = 1


class Record(BaseModel):
    # Written as null, an infinite argument of an environment would come back as another value.
    model_config = ConfigDict(ser_json_inf_nan="constants")


class Document(Record):
    format: int = FORMAT


def check_folder(folder: Path) -> None:
    """Refuses one that could not be made or written in. Changes nothing."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InvalidInput(f"cannot make the folder {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InvalidInput(f"cannot write in the folder {nearest}")


def make_folder(folder: Path) -> Path:
    check_folder(folder)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LimitExceeded(f"cannot write {path}: {error.strerror}") from None


def replace(path: Path, content: bytes) -> Path:
    """After a crash, the file has either its old content or its new."""
    with writing(path):
        replace_file(path, content)
    return path


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def encode(document: Document) -> bytes:
    return document.model_dump_json(indent=1).encode() + b"\n"


def read_document[Kind: Document](path: Path, kind: type[Kind]) -> Kind:
    try:
        content = json.loads(path.read_bytes())
        if (found := Document.model_validate(content).format) != FORMAT:
            raise Damaged(f"{path} has format {found}, and this harness reads format {FORMAT}; upgrade it")
        return kind.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise Damaged(f"{path} is damaged: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    except (OSError, ValueError) as error:
        raise Damaged(f"cannot read {path}: {error}") from None


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> Path:
    with writing(path), path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(_inert, row) for row in (header, *rows))
    return path


def _inert(cell: Any) -> Any:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def lock(folder: Path) -> filelock.BaseFileLock | None:
    """Makes the folder, and takes it for this process. None if another has it."""
    taken = filelock.FileLock(make_folder(folder) / ".lock")
    try:
        taken.acquire(blocking=False)
    except filelock.Timeout:
        return None
    return taken
