"""What `list` and `show` last found in a store. While its files stay as they were, neither needs to import torch."""

import contextlib
import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from agentd.common import plugins
from agentd.common.durable import replace_file
from agentd.common.folders import ZOO, default_root
from agentd.store.stamps import folder_stamp

_PACKAGE = Path(__file__).parent.parent
# Questions share this many files, so the cache cannot grow without end.
_FILES = 64


def agent_folders(store: Path | None) -> tuple[Path, dict[str, Path]]:
    """The store's root, and the folders by name of its own and the shipped agents."""
    root = (store or default_root()).expanduser().absolute()
    return root, {path.name: path for each in (root, ZOO) for path in sorted(each.glob("agents/*/"))}


def recall(question: str, folders: dict[str, Path], find: Callable[[list[str]], dict[str, Any]]) -> dict[str, Any]:
    """An answer about each folder. `find` is asked about those that have changed."""
    path = (
        platformdirs.user_cache_path("agentd")
        / f"{question.split()[0]}-{zlib.crc32(ascii(question).encode()) % _FILES}"
    )
    # Answers also depend on the code that gave them, and a plug-in's may be anywhere.
    code = None if plugins.are_wanted() else folder_stamp(_PACKAGE)
    stamps = {name: code and folder_stamp(folder) for name, folder in folders.items()}
    known = {}
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if (cached := json.loads(path.read_bytes()))["key"] == [question, code]:
            known = {name: answer for name, stamp, answer in cached["answers"] if stamp and stamp == stamps.get(name)}
    if changed := [name for name in folders if name not in known]:
        known |= find(changed)
        answers = [(name, stamps[name], answer) for name, answer in known.items()]
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(path, json.dumps({"key": [question, code], "answers": answers}).encode())
    return {name: known[name] for name in folders}
