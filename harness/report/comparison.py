"""What is shown of a comparison."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from agentd.common.terminal import number
from harness.analysis.statistics import Estimate
from harness.experiments.compare.summary import Attempt, Ranking, Standing, Summary
from harness.experiments.reproduce.runs import mean_and_error
from harness.report import single_run
from harness.report.amounts import amount, column_exponent, exponent, plural
from harness.report.content import Line, Panel, Section, Table
from harness.running import recording
from harness.running.recording import Row, Run

Recorded = list[tuple[Attempt, Run]]

_METHOD = (
    "A run's score is the mean return of its last policy on {episodes:,} greedy episodes that played no part in "
    "training. Brackets are 95% intervals over runs. IQM is the mean of the middle half. Bias is the Q "
    "estimate less the discounted return. Training is the return of the last 100 training episodes."
)
_CAPTION = (
    "Means over the runs that are done, with bands of one standard error. Value is measured on greedy episodes: "
    "a solid line is the agent's Q estimate, and a dashed one the discounted return that it then collected."
)
_ESTIMATES = ("mean", "iqm", "improvement", "bias")


def sections(summary: Summary) -> list[Section]:
    recorded = _recorded(summary)
    parts = [_environment(ranking, summary, recorded) for ranking in summary.envs]
    if overall := summary.overall:
        note = "Scores are scaled so that each environment's worst run is 0 and its best is 1."
        parts.append(Section("All environments", overall.verdict, _tables(overall), notes=[note]))
    notes = [_METHOD.format(episodes=summary.comparison.cells[0].setup.episodes)]
    if summary.left_out:
        notes.append(f"Left out: {summary.left_out:,} runs in the folder that have other settings or seeds.")
    versions = defaultdict(set)
    for _, run in recorded:
        for stretch in run.about.stretches:
            for package, version in stretch.versions.items():
                versions[package].add(version)
    listed = [(package, " and ".join(sorted(found))) for package, found in versions.items()]
    notes += [f"The runs used different versions of {name}: {found}." for name, found in listed if " and " in found]
    return [
        *parts,
        Section("Notes", notes=notes),
        Section("Runs", tables=[_runs(summary.attempts)], page_only=True),
        *(_settings(ranking, summary) for ranking in summary.envs),
        Section("Versions", tables=[Table(["package", "version"], listed)], page_only=True),
    ]


def sheets(summary: Summary) -> dict[str, list[Row]]:
    """The numbers, by file name."""
    rankings = [*summary.envs, *filter(None, [summary.overall])]
    recorded = _recorded(summary)

    def curves(kind: str) -> list[Row]:
        return [
            {"env": attempt.cell.env, "algo": attempt.cell.algo, "seed": attempt.seed, **row}
            for attempt, run in recorded
            for row in getattr(run, kind)
        ]

    return {
        "summary.csv": [_flat(ranking, standing) for ranking in rankings for standing in ranking.algos],
        "runs.csv": [
            {key: value for key, value in attempt.describe().items() if key != "returns"}
            for attempt in summary.attempts
        ],
        recording.PROGRESS: curves("progress"),
        recording.EVALUATIONS: curves("evaluations"),
    }


def _recorded(summary: Summary) -> Recorded:
    kept = (attempt for attempt in summary.attempts if attempt.result and (attempt.folder / recording.RUN).exists())
    return [(attempt, recording.read(attempt.folder)) for attempt in kept]


def _environment(ranking: Ranking, summary: Summary, recorded: Recorded) -> Section:
    attempts = [attempt for attempt in summary.attempts if attempt.cell.env == ranking.env]
    runs = [(attempt, run) for attempt, run in recorded if attempt.cell.env == ranking.env]
    setup, seeds = attempts[0].cell.setup, len(summary.comparison.seeds)
    done = sum(standing.done for standing in ranking.algos)
    shortfall = f" (only {done:,} of {len(attempts):,} runs are done)" * (done < len(attempts))
    return Section(
        f"{ranking.env}: {setup.steps:,} steps, {plural(seeds, 'seed')}{shortfall}",
        ranking.verdict,
        _tables(ranking),
        _panels([standing.algo for standing in ranking.algos], runs),
        list(_notes(ranking, attempts, runs)),
        _CAPTION,
        shares_legend=True,
    )


def _tables(ranking: Ranking) -> list[Table]:
    """Two, so that each fits in 80 columns."""

    def column(title: str, key: str, **style: Any) -> dict[str, list[str]]:
        return _column(title, [getattr(standing, key) for standing in ranking.algos], **style)

    names = {"algorithm": [standing.algo for standing in ranking.algos]}
    scores = {">runs": list(map(_count, ranking.algos))} | column("mean", "mean") | column("IQM", "iqm")
    others = column("P(beats the first)", "improvement", digits=2)
    if ranking.env is not None:
        others |= column("bias", "bias", signed=True) | column("training", "recent_return")
        others |= column("seconds", "wall_seconds", digits=1)
    return [Table(list(table), list(zip(*table.values(), strict=True))) for table in (names | scores, names | others)]


def _count(standing: Standing) -> str:
    missing = (f"{count} {word}" for word in ("failed", "pending") if (count := getattr(standing, word)))
    return ", ".join([str(standing.done), *missing])


def _column(
    title: str, figures: Sequence[Estimate | float | None], digits: int | None = None, signed: bool = False
) -> dict[str, list[str]]:
    """With the same decimals all the way down: by default, three significant digits of the middle value.

    Very large or small figures share a power of ten, which the title gives.
    """
    estimates = [Estimate(figure, None) if isinstance(figure, float | int) else figure for figure in figures]
    power = 0
    if digits is None:
        typical = statistics.median_high([abs(each.value) for each in estimates if each and each.value] or [0])
        power = column_exponent(typical)
        digits = max(0, 2 - exponent(typical) + power)

    def text(value: float, sign: str = "") -> str:
        value /= 10.0**power
        return format(value, f"{sign}.2g" if abs(value) >= 1e9 else f"{sign}z.{digits}f")

    def cell(estimate: Estimate) -> str:
        interval = f" [{', '.join(map(text, estimate.ci))}]" if estimate.ci else ""
        return text(estimate.value, "+" * signed) + interval

    heading = f">{title} (x 1e{power})" if power else f">{title}"
    return {heading: [cell(estimate) if estimate else "-" for estimate in estimates]}


def _notes(ranking: Ranking, attempts: Sequence[Attempt], runs: Recorded) -> Iterator[str]:
    seeds_by_event = defaultdict(list)
    for attempt in attempts:
        if attempt.result and attempt.result.error:
            seeds_by_event["Failed", attempt.cell.algo, attempt.result.error].append(attempt.seed)
    for attempt, run in runs:
        if single_run.first_warning(run):
            event = "estimates passed what the rewards seen could ever add up to"
            seeds_by_event["Warning", attempt.cell.algo, event].append(attempt.seed)
    for (kind, algo, event), seeds in seeds_by_event.items():
        yield f"{kind}: {algo}, seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}: {event}."
    if capped := sum(attempt.result.capped_episodes for attempt in attempts if attempt.result):
        yield f"{capped:,} of the episodes scored were cut at the step cap."
    if paper := ranking.published:
        yield (
            f"The paper has {number(paper.score)} for {paper.algorithm} and {number(paper.best_baseline)} for its best "
            f"baseline, after {paper.steps:,} steps, on {paper.measure}."
        )


def _panels(algos: Sequence[str], runs: Recorded) -> list[Panel]:
    def lines(kind: str, column: str, dashed: bool = False) -> list[Line]:
        curves = defaultdict(list)
        for attempt, run in runs:
            if attempt.status == "done":
                curves[attempt.cell.algo].append({row["steps"]: row[column] for row in getattr(run, kind)})
        means = (_mean_line(algo, curves[algo], colour, dashed) for colour, algo in enumerate(algos) if algo in curves)
        return [line for line in means if line.steps]

    greedy = lines("evaluations", "mean_return")
    values = lines("evaluations", "mean_estimate") + lines("evaluations", "mean_discounted_return", dashed=True)
    panels = [
        Panel(single_run.RETURN, greedy, in_terminal=True),
        Panel("Value: estimated, and measured (dashed)", values),
        Panel("Bias (estimate less return)", lines("evaluations", "bias")),
        Panel("Return, last 100 training episodes", lines("progress", "recent_return"), in_terminal=not greedy),
        Panel(single_run.SHARE, lines("progress", "optimistic_share")),
        Panel(single_run.RUN_LENGTH, lines("progress", "choice_run_length")),
    ]
    return [panel for panel in panels if panel.lines]


def _mean_line(label: str, curves: list[dict[int, Any]], colour: int, dashed: bool) -> Line:
    """Only at the steps where every run has a value."""
    steps = [step for step in curves[0] if all(curve.get(step) is not None for curve in curves)]
    values = np.array([[curve[step] for step in steps] for curve in curves], float)
    means, errors = mean_and_error(values) if len(curves) > 1 else (values[0].tolist(), None)
    return Line(label, steps, means, errors, colour, dashed)


def _runs(attempts: Sequence[Attempt]) -> Table:
    rows = [
        [row["env"], row["algo"], row["seed"], row["status"], amount(row["score"]), amount(row["bias"], signed=True)]
        for row in map(Attempt.describe, attempts)
    ]
    return Table(["environment", "algorithm", ">seed", "status", ">score", ">bias"], rows)


def _settings(ranking: Ranking, summary: Summary) -> Section:
    cells = [cell for cell in summary.comparison.cells if cell.env == ranking.env]
    values = [cell.setup.model_dump(exclude={"settings"}, exclude_none=True) | cell.setup.settings for cell in cells]
    rows = [[key, *(own.get(key, "") for own in values)] for key in dict.fromkeys(key for own in values for key in own)]
    table = Table(["setting", *(f">{cell.algo}" for cell in cells)], rows)
    return Section(f"Settings on {ranking.env}", tables=[table], page_only=True)


def _flat(ranking: Ranking, standing: Standing) -> Row:
    row = {
        "env": ranking.env or "all",
        **{key: value for key, value in vars(standing).items() if key not in _ESTIMATES},
    }
    for key in _ESTIMATES:
        estimate = getattr(standing, key)
        low, high = estimate.ci if estimate and estimate.ci else (None, None)
        row |= {key: estimate and estimate.value, f"{key}_low": low, f"{key}_high": high}
    paper = ranking.published
    score = paper.score if paper and standing.algo.split()[0] == paper.algorithm else None
    return row | {"published": score, "winner": standing.algo == ranking.winner}
