"""The results of `harness reproduce`, on standard output."""

from collections.abc import Sequence
from typing import Any

from agentd.common.terminal import output, print_table
from harness.experiments.reproduce import published, table1
from harness.experiments.reproduce.propagation import Propagation
from harness.experiments.reproduce.table1 import TableCell


def print_table1(cells: Sequence[TableCell], runs: int, seed: int, changes: dict[str, Any]) -> None:
    output.print(f"{runs:,} runs a cell, seed {seed}. Three facts that the paper's text leaves out:")
    for place, fact in enumerate(published.UNSTATED, 1):
        output.print(f"{place}. {fact}")
    if changes:
        output.print(f"Changed for this run: {', '.join(f'{key}={value}' for key, value in changes.items())}.")

    compared, baselines = [cell for cell in cells if cell.agrees is not None], [c for c in cells if c.agrees is None]
    for task in dict.fromkeys(cell.task for cell in cells):
        experiment = published.EXPERIMENTS[task]
        output.print()
        rows = [_row(cell, experiment.digits) for cell in compared + baselines if cell.task == task]
        title = f"{task}: {experiment.measure}, after {experiment.steps:,} steps"
        print_table(title, ["algorithm", ">ours", ">stderr", ">published", "verdict"], rows)
    if compared:
        _print_verdict(compared)


def _row(cell: TableCell, digits: int) -> list[str]:
    ours = [cell.label, f"{cell.value:.{digits}f}", f"{cell.stderr:.{digits}f}"]
    if cell.published is None:
        return [*ours, "-", "baseline"]
    verdict = (
        "agrees" if cell.agrees else f"differs by {cell.value - cell.published:+.{digits}f}{' *' * bool(cell.reason)}"
    )
    return [*ours, f"{cell.published:g}", verdict]


def _print_verdict(cells: Sequence[TableCell]) -> None:
    agreeing = sum(bool(cell.agrees) for cell in cells)
    output.print(
        f"\n{agreeing} of {len(cells)} cells agree: they are within {table1.AGREEMENT} standard errors of the "
        f"difference, taking the paper's {published.RUNS:,} runs to vary as ours do."
    )
    reasons = [cell.reason for cell in cells if not cell.agrees]
    for reason in dict.fromkeys(filter(None, reasons)):
        output.print(f"* A known reason covers {reasons.count(reason)} of the rest. {reason}")
    if None in reasons:
        output.print(f"No reason is known for {reasons.count(None)} of the rest.")


def print_propagation(result: Propagation) -> None:
    parts = ("total", "propagated", "current")
    rows = [
        [
            step["t"],
            *(f"{step[part]:.3f} ± {step[f'{part}_stderr']:.3f}" for part in parts),
            f"{step['propagated'] / step['total']:.0%}" if step["total"] > 2 * step["total_stderr"] else "-",
        ]
        for step in result.steps
    ]
    title = f"Bias of {result.algo} on the bandit: mean ± standard error of {result.runs:,} runs"
    print_table(title, [">t", *(f">{part}" for part in parts), ">share propagated"], rows)
    settings = result.settings
    output.print(
        f"\nThe total is gamma * max Q after t updates, with gamma {settings['gamma']:g} and a step size of "
        f"{settings['learning_rate']:g}. The true values are 0, so all of it is bias."
    )
    if paper := result.published:
        output.print(
            f"At t = {paper['t']} the paper has {paper['total']} in all, and {paper['propagated']} propagated."
        )
