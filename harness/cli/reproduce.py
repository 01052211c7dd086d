"""`harness reproduce`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from agentd.common import terminal
from agentd.common.help import App
from agentd.common.options import EnvArgs, counted, pairs
from agentd.common.terminal import Json, print_json
from harness.cli import options
from harness.cli.options import Settings

app = App("Run the paper's tabular experiments again, on all cores.")

Runs = Annotated[int, counted("Independent runs to average.", least=2, most=100_000)]
RunSeed = Annotated[int, typer.Option(min=0, help="Chooses the runs.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the curves here, as images and CSV.")]


@app.command("table1")
def reproduce_table1(
    task: Annotated[str, typer.Option(metavar="T1,T2", help="bandit, roulette, gridworld-3 or gridworld-4.")] = "",
    algo: Annotated[str, typer.Option(metavar="A1,A2", help="Default: every tabular algorithm.")] = "",
    runs: Runs = 1_000,
    seed: RunSeed = 0,
    baselines: Annotated[bool, typer.Option(help="Run the baselines after the paper's rows.")] = True,
    settings: Settings = None,
    env_arg: EnvArgs = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Table 1 beside its published values, then the baselines on the same tasks."""
    from harness.experiments.reproduce import published, table1
    from harness.report import progress, reproduction

    given, arguments = options.settings(settings), pairs(env_arg, "--env-arg")
    jobs = table1.plan(_names(task), _names(algo), given, arguments, baselines)
    _prepare(out)
    results = []
    with progress.counting("Table 1", table1.total_steps(jobs, runs)) as advance:
        for cell, curve in table1.run(jobs, runs, seed, advance):
            results.append((cell, curve))
            if not terminal.messages.is_terminal:
                terminal.say(f"{len(results)}/{len(jobs)} {cell.task} {cell.label}")
    cells, changes = [cell for cell, _ in results], given | arguments
    if json:
        about = {"runs": runs, "seed": seed, "unstated": published.UNSTATED, "env_args": arguments}
        print_json(about | {"cells": [dataclasses.asdict(cell) for cell in cells]})
    else:
        reproduction.print_table1(cells, runs, seed, changes)
    if out:
        from harness.report import figures

        _announce(figures.write_table1(out, results, runs))


@app.command("propagation")
def reproduce_propagation(
    algo: Annotated[str, typer.Option(help="Any tabular algorithm.")] = "q",
    steps: Annotated[int, counted("Updates to follow.")] = 10,
    runs: Runs = 10_000,
    seed: RunSeed = 0,
    settings: Settings = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Current and propagated bias on the bandit, update by update (Theorem 1 and Figure 1)."""
    from harness.experiments.reproduce import propagation
    from harness.report import progress, reproduction

    _prepare(out)
    with progress.counting("Propagation", runs * steps) as advance:
        result = propagation.run(algo, options.settings(settings), steps, runs, seed, advance)
    if json:
        print_json(dataclasses.asdict(result))
    else:
        reproduction.print_propagation(result)
    if out:
        from harness.report import figures

        _announce(figures.write_propagation(out, result))


def _names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _prepare(out: Path | None) -> None:
    """Before the work, so that minutes of it are not lost to a bad folder."""
    from harness import files

    if out:
        files.make_folder(out)


def _announce(paths: list[Path]) -> None:
    terminal.say(f"Wrote {', '.join(path.name for path in paths)} in {paths[0].parent}")
