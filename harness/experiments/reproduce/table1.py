"""The cells of the paper's Table 1, and how each compares with its published figure."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agentd.simulation import Simulation
from agentd_client import InvalidInput
from harness.experiments.reproduce import published
from harness.experiments.reproduce.published import EXPERIMENTS, ROWS, TableRow
from harness.experiments.reproduce.runs import mean_and_error, run_seeds

AGREEMENT = 3
"""Standard errors of the difference."""
_MARKS = 100


class Curve(NamedTuple):
    steps: list[int]
    values: list[float]
    stderrs: list[float]


@dataclass(frozen=True)
class TableCell:
    task: str
    label: str
    algo: str
    settings: dict[str, Any]
    value: float
    stderr: float
    published: float | None
    agrees: bool | None
    reason: str | None


class PlannedCell(NamedTuple):
    task: str
    row: TableRow
    simulation: Simulation


def plan(
    tasks: Sequence[str], algos: Sequence[str], settings: dict[str, Any], arguments: dict[str, Any], baselines: bool
) -> list[PlannedCell]:
    """Checks every cell that is asked for. No tasks or algorithms means all of them."""
    _check_names("task", tasks, list(EXPERIMENTS))
    _check_names("algorithm", algos, list(dict.fromkeys(row.algo for row in ROWS)))
    rows = [row for row in ROWS if row.algo in algos or (not algos and (baselines or row.published))]
    jobs = []
    for task in dict.fromkeys(tasks or EXPERIMENTS):
        experiment = EXPERIMENTS[task]
        try:
            model = experiment.make(**experiment.arguments | arguments).model
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"--env-arg does not suit {task}: {error}") from None
        for row in rows:
            given = {"rate_exponent": experiment.rate_exponent, **row.settings, **settings}
            jobs.append(PlannedCell(task, row, Simulation(row.algo, given, model)))
    if named := sorted(settings.keys() & {"m", "n", "tau"} & {key for row in rows for key in row.settings}):
        raise InvalidInput(f"the table's rows are named by {named[0]}, so --set cannot change it")
    return sorted(jobs, key=lambda job: not job.row.published)


def _check_names(kind: str, names: Sequence[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InvalidInput(f"Table 1 has no {kind} {name!r}; use {', '.join(known)}")


def total_steps(jobs: Sequence[PlannedCell], runs: int) -> int:
    return runs * sum(EXPERIMENTS[job.task].steps for job in jobs)


def run(
    jobs: Sequence[PlannedCell], runs: int, seed: int, on_steps: Callable[[int], None]
) -> Iterator[tuple[TableCell, Curve]]:
    seeds = run_seeds(seed, runs)
    for task, row, simulation in jobs:
        experiment, figure = EXPERIMENTS[task], row.published.get(task)
        marks = np.arange(1, _MARKS + 1) * experiment.steps // _MARKS
        scores = experiment.score(simulation.run(marks.tolist(), seeds, on_steps), marks)
        curve = Curve(marks.tolist(), *mean_and_error(scores))
        value, stderr = curve.values[-1], curve.stderrs[-1]
        agrees = None if figure is None else agree(value, stderr, runs, figure)
        reason = published.known_reason(task, row.algo) if agrees is False else None
        yield (
            TableCell(task, row.label, row.algo, simulation.spec.settings, value, stderr, figure, agrees, reason),
            curve,
        )


def agree(value: float, stderr: float, runs: int, figure: float) -> bool:
    """The published figure is a mean of runs too. It has no stated error, so its runs are taken to vary as ours do."""
    return abs(value - figure) <= AGREEMENT * stderr * math.sqrt(1 + runs / published.RUNS)
