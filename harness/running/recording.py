"""A training run's own files: what it was, in run.json, and its curves, in two CSV files."""

import contextlib
import platform
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from agentd.common.terminal import say
from agentd_client import Agent, AgentError, InvalidInput, Stats
from harness import files
from harness.running import sheets
from harness.running.training import Checkup, Plan, Watcher

RUN, PROGRESS, EVALUATIONS = "run.json", "progress.csv", "evaluations.csv"
COLUMNS = {
    PROGRESS: [
        "steps",
        "updates",
        "episodes",
        "recent_return",
        "mean_q",
        "value_bound",
        "optimistic_share",
        "choice_run_length",
    ],
    EVALUATIONS: [column.name for column in fields(Checkup)],
}
_COUNTS = {"steps", "updates", "episodes", "version"}
_PACKAGES = ("agentd-rl", "gymnasium", "numpy", "numba", "torch", "mujoco", "minatar", "ale-py")

Row = dict[str, Any]


class Identity(files.Record):
    """What stays the same for the whole life of an agent."""

    agent: str
    algorithm: str
    recipe: str
    seed: int
    settings: dict[str, Any]


class Stretch(files.Record):
    """One `harness train` command. A resume adds another."""

    started: datetime
    from_step: int
    goal: int
    env: str
    env_args: dict[str, Any]
    max_steps: int | None
    envs: int
    eval_episodes: int
    host: str
    versions: dict[str, str]


class About(files.Document, Identity):
    stretches: list[Stretch]


@dataclass(frozen=True)
class Run:
    about: About
    progress: list[Row]
    evaluations: list[Row]


def read(folder: Path) -> Run:
    return Run(files.read_document(folder / RUN, About), _rows(folder / PROGRESS), _rows(folder / EVALUATIONS))


class Recorder(Watcher):
    """Writes in `folder` or, with `is_shared`, in a folder of the agent's own inside it."""

    def __init__(self, folder: Path, plan: Plan, host: str, is_shared: bool = False) -> None:
        self.folder, self._plan, self._host, self._is_shared = folder, plan, host, is_shared
        self._lock: filelock.BaseFileLock | None = None
        self._curves: dict[str, sheets.Log] = {}

    def __exit__(self, *exception: object) -> None:
        if self._lock:
            self._lock.release()

    @property
    def is_writing(self) -> bool:
        return self._lock is not None

    def check(self, existing: Agent | None) -> None:
        files.check_folder(self.folder)
        if self._is_shared:
            return
        if (self.folder / RUN).exists():
            about = read(self.folder).about
            if not (existing and _is_of(about, existing)):
                raise InvalidInput(f"{self.folder} holds another run, of {about.agent}; choose another --out")
        elif taken := [name for name in COLUMNS if (self.folder / name).exists()]:
            raise InvalidInput(f"{self.folder} already has a {taken[0]}; choose another --out")

    def begin(self, agent: Agent, steps: int, goal: int, envs: int) -> None:
        identity, task = _identity(agent), self._plan.task
        if self._is_shared:
            # As private as the store beside it. A name may be used again, for an agent with other settings.
            with files.writing(self.folder):
                for folder in (self.folder.parent, self.folder):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            own = self.folder / f"{agent.name}-{files.digest([identity, agent.spec.labels])}"
            self.folder = own if own.exists() or not steps else self._begun_before(agent) or own
        if steps >= goal:
            return
        self._lock = files.lock(self.folder)
        if not self._lock:
            return say(f"note: another `harness train` is keeping this agent's curves, in {self.folder}")

        before = read(self.folder) if (self.folder / RUN).exists() else Run(About(**identity, stretches=[]), [], [])
        stretch = Stretch(
            started=datetime.now(UTC).replace(microsecond=0),
            from_step=steps,
            goal=goal,
            env=task.name,
            env_args=task.recorded,
            max_steps=task.max_steps,
            envs=envs,
            eval_episodes=self._plan.evaluation_episodes,
            host=self._host,
            versions=_versions(),
        )
        # A crash loses the steps after the last save. They are about to be taken again, so their record goes.
        kept = [earlier for earlier in before.about.stretches if earlier.from_step < steps]
        files.replace(self.folder / RUN, files.encode(About(**identity, stretches=[*kept, stretch])))
        for name, rows in ((PROGRESS, before.progress), (EVALUATIONS, before.evaluations)):
            so_far = [row for row in rows if row["steps"] <= steps]
            self._curves[name] = sheets.Log(self.folder / name, COLUMNS[name], so_far)

    def _begun_before(self, agent: Agent) -> Path | None:
        """The folder that an earlier release named after the settings as they were then."""
        for path in sorted(self.folder.glob(f"{agent.name}-*/{RUN}")):
            with contextlib.suppress(AgentError):
                about = files.read_document(path, About)
                if _is_of(about, agent) and self._plan.task.name in (stretch.env for stretch in about.stretches):
                    return path.parent
        return None

    def sampled(self, stats: Stats) -> None:
        self._append(PROGRESS, vars(stats))

    def evaluated(self, checkup: Checkup) -> None:
        self._append(EVALUATIONS, vars(checkup))

    def _append(self, name: str, row: Row) -> None:
        if self.is_writing:
            self._curves[name].append(row)


def _is_of(about: About, agent: Agent) -> bool:
    recorded, now = about.model_dump(include=set(Identity.model_fields)), _identity(agent)
    if about.settings.keys() != agent.spec.settings.keys():
        # Another release wrote it, and a migration has changed the settings since.
        recorded["settings"], now["settings"] = (each["settings"].get("schedule_steps") for each in (recorded, now))
    return recorded == now


def _identity(agent: Agent) -> dict[str, Any]:
    return Identity(agent=agent.name, **vars(agent.spec)).model_dump()


def _versions() -> dict[str, str]:
    installed = {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}


def _rows(path: Path) -> list[Row]:
    """In the order in which they were written, however the file has been sorted since."""
    if not path.exists():
        return []
    columns = COLUMNS[path.name]
    rows = sheets.read(path, columns, counts=_COUNTS, required={*_COUNTS, "mean_return"})
    return sorted(rows, key=lambda row: [row[column] for column in columns if column in _COUNTS])
