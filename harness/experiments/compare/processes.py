"""Jobs in processes on this machine. One that dies fails only the job that it had."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from harness.experiments.compare import job, records
from harness.experiments.compare.job import Job, Made

# A forked copy of a process that has used gRPC or OpenMP may hang.
_SPAWN = multiprocessing.get_context("spawn")


def run(jobs: Sequence[Job], workers: int, scratch: Path) -> Generator[tuple[Job, Made], None, None]:
    """Yields the jobs as they end. Workers are used again, since each takes seconds to import torch."""
    waiting = deque(jobs)
    processes: dict[Any, Any] = {}
    busy: dict[Any, Job] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                pipe = next((pipe for pipe in processes if pipe not in busy), None) or _start(processes, scratch)
                busy[pipe] = waiting.popleft()
                # A worker that has died shows when its answer is read.
                with contextlib.suppress(OSError):
                    pipe.send(busy[pipe])
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                try:
                    made = pipe.recv()
                except (EOFError, OSError):
                    made = records.failure(_cause_of_death(processes.pop(pipe)))
                yield busy.pop(pipe), made
    finally:
        for process in processes.values():
            process.kill()
            process.join()


def _start(processes: dict[Any, Any], scratch: Path) -> Connection:
    ours, theirs = _SPAWN.Pipe()
    process = _SPAWN.Process(target=_work, args=(theirs, scratch))
    # Ctrl-C reaches every process of the terminal. Workers inherit this, and leave it to us.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        process.start()
        processes[ours] = process
    finally:
        signal.signal(signal.SIGINT, handler)
    theirs.close()
    return ours


def _work(pipe: Connection, scratch: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send(job.run(pipe.recv(), scratch))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _cause_of_death(process: Any) -> str:
    process.join()
    if process.exitcode >= 0:
        return f"its process exited with status {process.exitcode}"
    advice = "; if memory ran out, lower --jobs" * (process.exitcode == -signal.SIGKILL)
    return f"its process was ended by signal {-process.exitcode} ({signal.strsignal(-process.exitcode)}){advice}"
