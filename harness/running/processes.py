"""Worker processes, each with a pipe to this one. None outlives its pool, or this process."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import types
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any, Self

import cloudpickle

from agentd_client import InvalidInput

# A forked copy of a process that has used gRPC or OpenMP may hang.
_SPAWN = multiprocessing.get_context("spawn")
# A simulator may have a server to stop, or a licence to give back.
CLOSE_SECONDS = 30


class Pool:
    """Each worker runs `work(pipe, *arguments)`. At the end, it has `grace` seconds to clean up."""

    def __init__(self, work: Callable[..., None], *arguments: Any, grace: float) -> None:
        self.workers: dict[Any, Any] = {}
        """Each process, by our end of its pipe."""
        self._work, self._arguments, self._grace = work, arguments, grace

    def hire(self) -> Connection:
        try:
            job = cloudpickle.dumps((self._work, self._arguments))
        except (TypeError, pickle.PicklingError) as error:
            raise InvalidInput(f"the environment cannot be made, as it cannot be pickled: {error}") from None
        ours, theirs = _SPAWN.Pipe()
        process = _SPAWN.Process(target=_main, args=(self._grace, job, theirs))
        # Ctrl-C reaches every process of the terminal. Workers inherit this mask, and so leave it to us.
        # The tracker would lift the mask as it starts.
        resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        # A worker would run the user's script again. What it needs of that is in `job`.
        script, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            process.start()
            self.workers[ours] = process
        finally:
            sys.modules["__main__"] = script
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
        self.dismiss()

    def dismiss(self) -> None:
        for process in self.workers.values():
            process.terminate()
        deadline = time.monotonic() + self._grace
        for pipe, process in list(self.workers.items()):
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            self.bury(pipe)


def _main(grace: float, job: bytes, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if grace:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_parent, args=(grace,), daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        work, arguments = pickle.loads(job)
        work(pipe, *arguments)


def _end_with_parent(grace: float) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        # The broken pipe stops any work that is not stuck.
        time.sleep(grace)
        os._exit(1)
