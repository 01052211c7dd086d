"""Worker processes, each with a pipe to this one. None outlives its pool, or this process."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any, Self

# A forked copy of a process that has used gRPC or OpenMP may hang.
_SPAWN = multiprocessing.get_context("spawn")


class Pool:
    """Each worker runs `work(pipe, *arguments)`. At the end, it has `grace` seconds to clean up."""

    def __init__(self, work: Callable[..., None], *arguments: Any, grace: float) -> None:
        self.workers: dict[Any, Any] = {}
        """Each process, by our end of its pipe."""
        self._work, self._arguments, self._grace = work, arguments, grace

    def hire(self) -> Connection:
        ours, theirs = _SPAWN.Pipe()
        process = _SPAWN.Process(target=_main, args=(self._grace, self._work, theirs, *self._arguments))
        # Ctrl-C reaches every process of the terminal. Workers inherit this mask, and so leave it to us.
        # The tracker would lift the mask as it starts.
        resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
            self.workers[ours] = process
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        return ours

    def bury(self, pipe: Connection) -> int:
        """Forgets a worker whose pipe has broken, and gives its exit code."""
        process = self.workers.pop(pipe)
        process.join()
        pipe.close()
        return process.exitcode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.workers.values():
            process.terminate()
        deadline = time.monotonic() + self._grace
        for pipe, process in list(self.workers.items()):
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            self.bury(pipe)


def _main(grace: float, work: Callable[..., None], *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if grace:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_parent, args=(grace,), daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        work(*arguments)


def _end_with_parent(grace: float) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        # The broken pipe stops any work that is not stuck.
        time.sleep(grace)
        os._exit(1)
