"""What is shown of one training run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from agentd.common.terminal import number, output, print_table, printable, say
from harness.report.amounts import amount
from harness.report.content import Line, Panel, Section, Table, print_panels
from harness.running import recording
from harness.running.recording import Row, Run
from harness.running.training import BetterVersion, Outcome, impossible_values

RETURN, VALUE = "Evaluation return", "Estimated and measured value"
SHARE, RUN_LENGTH = "Share of optimistic targets", "Targets in a row of the same kind"


def print_training(outcome: Outcome, folder: Path | None, eval_command: str) -> None:
    if folder:
        print_panels(panels(recording.read(folder)))
    rows = [("Steps", f"{outcome.steps:,}"), ("Updates", f"{outcome.updates:,}")]
    if outcome.new_steps:
        rows += [
            ("Seconds training", number(outcome.seconds, 1)),
            ("Steps a second", number(outcome.new_steps / outcome.seconds, 0)),
        ]
    rows += _measures(vars(outcome), [vars(checkup) for checkup in outcome.evaluations])
    version = "latest" if outcome.version is None else outcome.version
    print_table("", [f"{outcome.agent}@{version}", f">{outcome.algorithm}"], rows)
    output.print()
    if outcome.warning:
        output.print(printable(f"Warning: {outcome.warning}."))
    if outcome.interrupted:
        output.print("Stopped early, and saved. The same command resumes it.")
    if folder:
        output.print("For a page with its settings and curves:")
        say(f"  harness report {shlex.quote(str(folder))}", output)
    if better := outcome.better_version:
        output.print(better_version_note(better))
    output.print(f"To score {f'version {better.version}' if better else 'it'}:")
    say(f"  {eval_command}", output)


def better_version_note(better: BetterVersion) -> str:
    gain = better.mean_return - better.last_mean_return
    best, last = amount(better.mean_return, span=gain), amount(better.last_mean_return, span=gain)
    return f"Version {better.version} scored clearly better than the last on the same episodes: {best} against {last}."


def sections(run: Run) -> list[Section]:
    about = run.about
    rows = [("Algorithm", about.algorithm), ("Recipe", about.recipe), ("Seed", str(about.seed))]
    if run.progress:
        last = run.progress[-1]
        rows += [("Steps", f"{last['steps']:,}"), *_measures(last, run.evaluations)]
    warning = first_warning(run)
    results = Section(
        " on ".join([about.agent, *dict.fromkeys(stretch.env for stretch in about.stretches)]),
        verdict=f"Warning: {warning}." if warning else "",
        tables=[Table(["", ">at the end"], rows)],
        panels=panels(run),
        caption="Evaluations are greedy episodes. Value is the mean, over their steps, of the agent's Q estimate "
        "and of the discounted return that it then collected.",
    )
    stretches = [
        Section(
            f"From step {stretch.from_step:,}",
            tables=[Table(["", ""], [*stretch.model_dump(exclude={"versions"}).items(), *stretch.versions.items()])],
            page_only=True,
        )
        for stretch in about.stretches
    ]
    settings = Section(
        "Settings", tables=[Table(["setting", ">value"], sorted(about.settings.items()))], page_only=True
    )
    return [results, settings, *stretches]


def first_warning(run: Run) -> str | None:
    """Judged by all the rewards of the run, since a larger one may come late and show that a value was possible."""
    bound = max((row["value_bound"] or 0 for row in run.progress), default=0)
    warnings = (impossible_values(row["steps"], row["mean_q"], row["value_bound"] and bound) for row in run.progress)
    return next(filter(None, warnings), None)


def _measures(last: Row, evaluations: Sequence[Row]) -> list[tuple[str, str]]:
    rows = [("Return, last 100 episodes", amount(last["recent_return"]))]
    if evaluations:
        final, best = evaluations[-1], max(evaluations, key=lambda row: (row["mean_return"], row["version"]))
        rows.append(("Last evaluation", amount(final["mean_return"])))
        if final["bias"] is not None:
            rows.append(("  its Q estimate", amount(final["mean_estimate"])))
            rows.append(("  its discounted return", amount(final["mean_discounted_return"])))
        rows.append((f"Best evaluation (version {best['version']})", amount(best["mean_return"])))
    if last["optimistic_share"] is not None:
        rows.append((SHARE, f"{last['optimistic_share']:.0%}"))
    if last["choice_run_length"] is not None:
        rows.append((RUN_LENGTH, number(last["choice_run_length"], 1)))
    return rows


def panels(run: Run) -> list[Panel]:
    def lines(*curves: tuple[str, list[Row], str]) -> list[Line]:
        return [
            Line(label, [row["steps"] for row in known], [row[column] for row in known], colour=place)
            for place, (label, rows, column) in enumerate(curves)
            if (known := [row for row in rows if row[column] is not None])
        ]

    progress, evaluations = run.progress, run.evaluations
    returns = ("evaluation", evaluations, "mean_return"), ("last 100 in training", progress, "recent_return")
    values = ("Q estimate", evaluations, "mean_estimate"), ("discounted return", evaluations, "mean_discounted_return")
    every = [
        Panel("Return", lines(*returns), in_terminal=True),
        Panel(VALUE, lines(*values), in_terminal=True),
        Panel("Mean Q in training", lines(("mean Q", progress, "mean_q"))),
        Panel(SHARE, lines(("share", progress, "optimistic_share"))),
        Panel(RUN_LENGTH, lines(("length", progress, "choice_run_length"))),
    ]
    return [panel for panel in every if panel.lines]
