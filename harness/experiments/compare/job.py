"""One run of a comparison. It takes and gives plain values, so it needs no disk in common with whoever asked."""

import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from agentd.common import plugins
from agentd.common.environments.failures import NotMade
from agentd.common.terminal import open_host
from agentd_client import AgentError, Host, connect
from harness import files
from harness.envs.task import Task
from harness.experiments.compare import records
from harness.experiments.compare.planning import file_in, sources_of
from harness.experiments.compare.records import Cell, Result
from harness.running import evaluation, recording, training

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# Seconds. A first step may wait while every learner's kernels compile.
_LONGEST_START, _LONGEST_CALL = 60, 3600

Made = dict[str, bytes]
"""The content of a run's files, by name."""
UNSEEDED = "unseeded"
"""No file, but a mark among them: the environment did not obey its seed."""


@dataclass(frozen=True)
class Job:
    cell: Cell
    seed: int
    sources: dict[str, str]
    """The files of its environment and wrappers, as `sources_of` gives them."""
    plugins: dict[str, str | None] = field(default_factory=dict)


def run(job: Job, scratch: Path | None = None, server: str | None = None) -> Made:
    """A run that fails gives its error, and its curves up to there. A network learns at the `server`, if given."""
    # The variables reach the libraries that are still to be loaded, and the limit those that already are.
    os.environ.update(ONE_THREAD)
    with tempfile.TemporaryDirectory(dir=scratch) as temporary, threadpool_limits(1):
        folder = Path(temporary)
        try:
            _bring_plugins(job, folder)
            with _hosting(job, folder, server) as (host, name):
                made = _train_and_score(job, host, name, folder)
        except NotMade as error:
            made = records.failure(f"{error}; if only one instance may run, pass --jobs 1")
        except AgentError as error:
            made = records.failure(str(error))
        except (Exception, SystemExit) as error:
            made = records.failure(f"{type(error).__name__}: {error}")
        return {name: (folder / name).read_bytes() for name in records.RUN_FILES if (folder / name).exists()} | made


@contextmanager
def _hosting(job: Job, folder: Path, server: str | None) -> Iterator[tuple[Host, str | None]]:
    """With a name for the agent, if the host is shared."""
    if not server or "batch_size" not in job.cell.setup.settings:
        with open_host(None, folder / "store", job.cell.setup.device) as host:
            yield host, None
        return
    name = f"run-{uuid.uuid4().hex}"
    # These are for the user's own daemon.
    for variable in ("AGENTD_TOKEN", "AGENTD_CA", "AGENTD_CERTIFICATE", "AGENTD_KEY"):
        os.environ.pop(variable, None)
    with connect(server, timeout=_LONGEST_CALL, patience=_LONGEST_START) as host:
        try:
            yield host, name
        finally:
            with suppress(AgentError):
                host.delete(name)


def _train_and_score(job: Job, host: Host, served_name: str | None, folder: Path) -> Made:
    setup, started = job.cell.setup, time.perf_counter()
    task = _task(job, folder)
    plan = training.Plan(
        task,
        served_name,
        is_served=bool(served_name),
        algorithm=setup.algorithm,
        recipe=setup.recipe,
        seed=job.seed,
        settings=setup.settings,
        steps=setup.steps,
        envs=setup.envs,
        evaluate_every=setup.eval_every,
        evaluation_episodes=setup.eval_episodes,
    )
    where = "a shared daemon" if served_name else "embedded"
    with recording.Recorder(folder, plan, f"{where}, device {setup.device}") as recorder:
        outcome = training.train(host, plan, [recorder], should_stop=lambda: False)
    # The last policy, not the best: picking the best would reward an algorithm for being unsteady.
    last = host.agent(f"{outcome.agent}@latest")
    with task.instances(min(setup.episodes, 16 if task.short else 1)) as envs:
        judged = evaluation.evaluate(last, task, envs, setup.episodes, job.seed, lambda: None)
    result = Result(
        score=judged.mean_return,
        returns=judged.returns,
        capped_episodes=judged.capped_episodes,
        bias=judged.bias.mean,
        recent_return=outcome.recent_return,
        wall_seconds=time.perf_counter() - started,
    )
    made = {records.POLICY: host.export(last.reference), records.RESULT: files.encode(result)}
    return made if outcome.repeatable else made | {UNSEEDED: b""}


def _bring_plugins(job: Job, folder: Path) -> None:
    """As for `_task`. The host that is opened next loads them."""
    names = []
    for name, text in job.plugins.items():
        path = Path(name).expanduser()
        is_here = text is None or (path.is_file() and path.read_bytes().decode("latin-1") == text)
        names.append(name if is_here else str(_copy(path, text or "", folder)))
    os.environ[plugins.VARIABLE] = os.pathsep.join(names)


def _copy(path: Path, text: str, folder: Path) -> Path:
    """Neighbours stay together, and files of one name stay apart."""
    copy = files.make_folder(folder / files.digest(str(path.parent))) / path.name
    copy.write_bytes(text.encode("latin-1"))
    return copy


def _task(job: Job, folder: Path) -> Task:
    """Where one of its files is missing, or has changed since the start, a copy takes its place."""
    task = job.cell.setup.task
    here = sources_of(task)

    def copied(name: str) -> str:
        if name not in job.sources or here.get(name) == job.sources[name]:
            return name
        return f"{_copy(file_in(name), job.sources[name], folder)}:{name.partition('.py:')[2]}"

    return replace(task, name=copied(task.name), wrappers=tuple(map(copied, task.wrappers)))
