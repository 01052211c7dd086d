"""One daemon for the learners of all runs. Separate processes take turns on a GPU, where those of one overlap."""

import os
import pkgutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from harness.experiments.compare.job import ONE_THREAD
from harness.running.processes import Pool


@contextmanager
def daemon(device: str, scratch: Path) -> Iterator[str]:
    """Gives its address at once, so that the workers start while it does."""
    # Only its owner can enter this folder, and its path is short enough for a socket.
    with tempfile.TemporaryDirectory() as private:
        address = f"unix:{private}/socket"
        flags = "--listen", address, "--store", str(scratch / "store"), "--device", device
        with Pool(_serve, flags, scratch / "daemon.log", grace=0) as pool:
            pool.hire()
            yield address


def _serve(pipe: Connection, flags: tuple[str, ...], log: Path) -> None:
    os.environ.update(ONE_THREAD)
    sys.argv, sys.stderr = ["agentd", "serve", *flags], log.open("w")
    pkgutil.resolve_name("agentd.cli:main")()
