"""What the recorded runs of a comparison support. Nothing here runs or draws anything."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from harness import files
from harness.analysis.statistics import (
    Estimate,
    Strata,
    interquartile_mean,
    probability_of_improvement,
    stratified_mean,
)
from harness.experiments.compare import published, records
from harness.experiments.compare.published import Published
from harness.experiments.compare.records import Cell, Comparison, Result

# Two runs that agree by chance have an interval of no width, and would win against anything.
FEWEST_SEEDS = 3


@dataclass(frozen=True)
class Attempt:
    cell: Cell
    seed: int
    folder: Path
    result: Result | None

    @property
    def status(self) -> Literal["done", "failed", "pending"]:
        return "pending" if self.result is None else "failed" if self.result.error else "done"

    def describe(self) -> dict[str, Any]:
        about = {"env": self.cell.env, "algo": self.cell.algo, "seed": self.seed, "status": self.status}
        return about | (self.result or Result()).model_dump(exclude={"format"}) | {"folder": str(self.folder)}


@dataclass(frozen=True)
class Standing:
    """One algorithm's figures, over the runs that are done."""

    algo: str
    done: int
    failed: int
    pending: int
    mean: Estimate | None = None
    iqm: Estimate | None = None
    improvement: Estimate | None = None
    """The probability of beating the first algorithm."""
    bias: Estimate | None = None
    recent_return: float | None = None
    wall_seconds: float | None = None


@dataclass(frozen=True)
class Ranking:
    env: str | None
    """None for all the environments together."""
    algos: list[Standing]
    winner: str | None
    verdict: str
    published: Published | None = None


@dataclass(frozen=True)
class Summary:
    comparison: Comparison
    attempts: list[Attempt]
    envs: list[Ranking]
    overall: Ranking | None
    left_out: int

    def describe(self) -> dict[str, Any]:
        return {
            "seeds": self.comparison.seeds,
            "envs": [asdict(ranking) for ranking in self.envs],
            "overall": self.overall and asdict(self.overall),
            "runs": [attempt.describe() for attempt in self.attempts],
            "left_out": self.left_out,
        }


def summarise(folder: Path) -> Summary:
    comparison = files.read_document(folder / records.COMPARISON, Comparison)
    attempts: list[Attempt] = []
    grid: dict[str, dict[str, list[Attempt]]] = {}
    for cell in comparison.cells:
        places = {seed: folder / cell.place(seed) for seed in comparison.seeds}
        own = [Attempt(cell, seed, place, records.result_in(place)) for seed, place in places.items()]
        grid.setdefault(cell.env, {})[cell.algo] = own
        attempts += own
    envs = [_rank_one(env, by_algo) for env, by_algo in grid.items()]
    overall = _rank_all(list(grid.values())) if len(grid) > 1 else None
    return Summary(comparison, attempts, envs, overall, records.left_out(folder, comparison))


def decide(standings: Sequence[Standing], seeds: int) -> tuple[str | None, str]:
    """The winner, if the intervals support one, and a sentence that says why."""
    if len(standings) < 2:
        return None, "There is only one algorithm."
    # Figures from only the runs that survived, or that ended first, would flatter.
    if missing := sum(standing.failed + standing.pending for standing in standings):
        return None, f"No winner: {missing} of the runs failed or did not finish."
    intervals = {each.algo: (each.mean.value, each.mean.ci) for each in standings if each.mean and each.mean.ci}
    if seeds < FEWEST_SEEDS:
        return None, f"No winner: that takes at least {FEWEST_SEEDS} seeds."
    leader = max(intervals, key=lambda algo: intervals[algo][0])
    floor = intervals.pop(leader)[1][0]
    if close := [algo for algo, (_, (_, ceiling)) in intervals.items() if ceiling >= floor]:
        others = f"that of {close[0]}" if len(close) == 1 else f"{len(close)} others"
        return None, f"No winner: {leader} has the highest mean, but its interval overlaps {others}."
    return leader, f"Winner: {leader}. The interval of its mean lies above all the others."


def _rank_one(env: str, by_algo: dict[str, list[Attempt]]) -> Ranking:
    first = next(iter(by_algo.values()))
    standings = []
    for algo, own in by_algo.items():
        baseline = None if own is first else [_measured(first, "score")]
        biases, recent, seconds = (_measured(own, key) for key in ("bias", "recent_return", "wall_seconds"))
        standings.append(
            Standing(
                **_scores(algo, own, [_measured(own, "score")], baseline),
                bias=stratified_mean([biases]) if biases else None,
                recent_return=statistics.fmean(recent) if recent else None,
                wall_seconds=statistics.fmean(seconds) if seconds else None,
            )
        )
    setup = first[0].cell.setup
    paper = None if setup.env_args or setup.max_steps else published.SCORES.get(setup.env)
    return Ranking(env, standings, *decide(standings, len(first)), paper)


def _rank_all(grid: list[dict[str, list[Attempt]]]) -> Ranking:
    """On each environment, the lowest score of any run counts as 0, and the highest as 1."""
    strata: dict[str, list[list[float]]] = {}
    for by_algo in grid:
        scores = {algo: _measured(own, "score") for algo, own in by_algo.items()}
        every = [score for own in scores.values() for score in own] or [0.0]
        low, span = min(every), max(every) - min(every)
        for algo, own in scores.items():
            strata.setdefault(algo, []).append([(score - low) / span if span else 0.5 for score in own])
    first = next(iter(strata))
    standings = [
        Standing(**_scores(algo, attempts, scaled, None if algo == first else strata[first]))
        for algo, scaled in strata.items()
        for attempts in [[attempt for by_algo in grid for attempt in by_algo[algo]]]
    ]
    return Ranking(None, standings, *decide(standings, len(grid[0][first])))


def _scores(algo: str, attempts: list[Attempt], strata: Strata, baseline: Strata | None) -> dict[str, Any]:
    statuses = [attempt.status for attempt in attempts]
    figures: dict[str, Any] = {status: statuses.count(status) for status in ("done", "failed", "pending")}
    if all(strata):
        figures |= {"mean": stratified_mean(strata), "iqm": interquartile_mean(strata)}
        if baseline and all(baseline):
            figures["improvement"] = probability_of_improvement(strata, baseline)
    return {"algo": algo, **figures}


def _measured(attempts: list[Attempt], key: str) -> list[float]:
    return [value for attempt in attempts if attempt.result and (value := getattr(attempt.result, key)) is not None]
