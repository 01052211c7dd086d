"""Jobs in processes on this machine. One that dies fails only the job that it had."""

import contextlib
import signal
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from harness.experiments.compare import job, records, sharing
from harness.experiments.compare.job import Job, Made
from harness.running.processes import Pool


def run(
    jobs: Sequence[Job], workers: int, scratch: Path, shared_device: str | None
) -> Generator[tuple[Job, Made], None, None]:
    """Yields the jobs as they end. Workers are used again, since each takes seconds to import torch."""
    waiting = deque(jobs)
    busy: dict[Any, Job] = {}
    hosting = sharing.daemon(shared_device, scratch) if shared_device else contextlib.nullcontext()
    with hosting as server, Pool(_work, scratch, server, grace=0) as pool:
        while waiting or busy:
            while waiting and len(busy) < workers:
                pipe = next((pipe for pipe in pool.workers if pipe not in busy), None) or pool.hire()
                busy[pipe] = waiting.popleft()
                # A worker that has died shows when its answer is read.
                with contextlib.suppress(OSError):
                    pipe.send(busy[pipe])
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                try:
                    made = pipe.recv()
                except (EOFError, OSError):
                    made = records.failure(_cause_of_death(pool.bury(pipe)))
                yield busy.pop(pipe), made


def _work(pipe: Connection, scratch: Path, server: str | None) -> None:
    while True:
        pipe.send(job.run(pipe.recv(), scratch, server))


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code}"
    advice = "; if memory ran out, lower --jobs" * (code == -signal.SIGKILL)
    return f"its process was ended by signal {-code} ({signal.strsignal(-code)}){advice}"
