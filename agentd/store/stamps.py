"""Tells whether anything in a folder has changed, without reading its files. Importing this takes no time."""

import hashlib
import os
import time

# File times tick coarsely: a path this fresh might change again without its time changing.
SETTLED_NS = 50_000_000


def folder_stamp(folder: str | os.PathLike[str]) -> str | None:
    """None means that it cannot tell."""
    marks, folders, now = [], [folder], time.time_ns()
    try:
        while folders:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.name == "__pycache__":
                        continue
                    status = entry.stat()
                    if abs(now - status.st_ctime_ns) <= SETTLED_NS:
                        return None
                    if entry.is_dir():
                        folders.append(entry.path)
                    marks.append((entry.name, status.st_ino, status.st_ctime_ns, status.st_size))
    except OSError:
        return None
    return hashlib.sha256(ascii(marks).encode()).hexdigest()
