"""Jobs on a Ray cluster."""

import importlib.util
import logging
import os
import signal
import socket
from collections.abc import Generator, Sequence
from urllib.parse import urlsplit

from agentd_client import InvalidInput, Unreachable
from harness.experiments.compare import job, records
from harness.experiments.compare.job import Job, Made

# A job is repeated from its start when its worker or node is lost, which gives the same result.
_RETRIES = 3


def check(address: str, device: str) -> None:
    """Ray itself would keep trying a wrong address for minutes."""
    if not importlib.util.find_spec("ray"):
        raise InvalidInput("--ray needs the ray extra: pip install ray")
    if device not in ("cpu", "cuda"):
        raise InvalidInput("with --ray, --device is cpu or cuda, and the cluster chooses which GPU")
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port) or parts.path:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=5).close()
    except ValueError:
        raise InvalidInput(f"--ray takes the HOST:PORT of the cluster's head, or auto, not {address!r}") from None
    except OSError as error:
        raise Unreachable(f"no Ray cluster answers at {address}: {error.strerror or error}") from None


def connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise Unreachable(f"cannot join the Ray cluster at {address}: {error}") from None
    # Ray puts in a handler of its own.
    signal.signal(signal.SIGTERM, on_sigterm)


def run(jobs: Sequence[Job], most: int | None, device: str) -> Generator[tuple[Job, Made], None, None]:
    """Yields the jobs as they end, with up to `most` handed to the cluster at once."""
    import ray

    task = ray.remote(num_cpus=1, num_gpus=int(device == "cuda"), max_retries=_RETRIES)(job.run)
    waiting = list(reversed(jobs))
    running: dict[ray.ObjectRef, Job] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (most or len(jobs)):
                upcoming = waiting.pop()
                running[task.remote(upcoming)] = upcoming
            (ended,), _ = ray.wait(list(running))
            try:
                made = ray.get(ended)
            except ray.exceptions.RayError as error:
                made = records.failure(f"Ray: {str(error).strip().splitlines()[-1]}")
            yield running.pop(ended), made
    finally:
        # The cluster ends the tasks of a driver that has left.
        ray.shutdown()
