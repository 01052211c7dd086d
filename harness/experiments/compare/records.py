"""A comparison's folder: comparison.json, which lists what was asked for, and a folder for each run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from agentd_client import Busy, InvalidInput
from harness import files
from harness.envs.task import Task, slug
from harness.running import recording

COMPARISON, RESULT, POLICY = "comparison.json", "result.json", "policy.safetensors"
RUN_FILES = (recording.RUN, recording.PROGRESS, recording.EVALUATIONS, POLICY, RESULT)
"""In the order of writing. A run is over once it has the last."""


class Setup(files.Record):
    """All that decides a run's result, but for its seed. `settings` has every one, defaults included."""

    env: str
    env_args: dict[str, Any]
    env_digest: str | None
    max_steps: int | None
    algorithm: str
    recipe: str
    settings: dict[str, Any]
    steps: int
    envs: int | None
    episodes: int
    eval_every: int | None
    eval_episodes: int
    device: str

    @property
    def task(self) -> Task:
        return Task.from_record(self.env, self.env_args, self.max_steps)


class Cell(files.Record):
    """One algorithm on one environment, with the labels that tables show."""

    env: str
    algo: str
    setup: Setup

    def place(self, seed: int) -> Path:
        """Named after the whole setup, so that a run with any other is never taken for this one."""
        setup = self.setup
        name = slug(f"{setup.task.slug}-{setup.algorithm}")
        return Path("runs", f"{name}-{files.digest(setup.model_dump())}", f"seed-{seed}")


class Comparison(files.Document):
    cells: list[Cell] = Field(min_length=1)
    seeds: list[int] = Field(min_length=1)

    @property
    def runs(self) -> list[tuple[Cell, int]]:
        """Seed by seed, so that a comparison that is cut short has about as many runs in every cell."""
        return [(cell, seed) for seed in self.seeds for cell in self.cells]


class Result(files.Document):
    """The last policy of a run, on episodes that it was neither trained nor chosen on. Or why there is none."""

    error: str | None = None
    score: float | None = None
    returns: list[float] = Field(default_factory=list)
    capped_episodes: int = 0
    bias: float | None = None
    recent_return: float | None = None
    wall_seconds: float | None = None


def result_in(folder: Path) -> Result | None:
    return files.read_document(folder / RESULT, Result) if (folder / RESULT).exists() else None


def failure(error: str) -> dict[str, bytes]:
    return {RESULT: files.encode(Result(error=" ".join(error.split())))}


def keep(folder: Path, made: dict[str, bytes]) -> None:
    """Replaces whatever a failed attempt left."""
    files.make_folder(folder)
    for name in reversed(RUN_FILES):
        (folder / name).unlink(missing_ok=True)
    for name in RUN_FILES:
        if name in made:
            files.replace(folder / name, made[name])


def left_out(folder: Path, comparison: Comparison) -> int:
    """Runs in the folder that belong to other settings or seeds."""
    ours = {folder / cell.place(seed) for cell, seed in comparison.runs}
    return sum(path.parent not in ours for path in folder.glob(f"runs/*/*/{RESULT}"))


def check(folder: Path) -> None:
    files.check_folder(folder)
    if (folder / COMPARISON).exists():
        files.read_document(folder / COMPARISON, Comparison)
    elif (folder / recording.RUN).exists():
        raise InvalidInput(f"{folder} holds a single training run; choose another --out")


@contextmanager
def claim(folder: Path, comparison: Comparison) -> Iterator[Path]:
    """Takes the folder for this comparison, and gives a place in it for unfinished work."""
    if not (lock := files.lock(folder)):
        raise Busy(f"another `harness compare` is working in {folder}")
    scratch = folder.absolute() / ".unfinished"
    try:
        files.replace(folder / COMPARISON, files.encode(comparison))
        shutil.rmtree(scratch, ignore_errors=True)
        yield files.make_folder(scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
