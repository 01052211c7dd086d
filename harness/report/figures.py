"""The curves of `harness reproduce`, as images and CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from harness.experiments.reproduce.propagation import Propagation
from harness.experiments.reproduce.published import EXPERIMENTS
from harness.experiments.reproduce.table1 import Curve, TableCell
from harness.files import write_csv

# Q-learning and Double Q appear in every panel, for comparison.
_REFERENCES = {"q": {"color": "black", "linestyle": "--"}, "double-q": {"color": "grey", "linestyle": ":"}}
_PANELS = {
    "AQ, varying m": lambda cell: cell.algo == "aq" and cell.settings["n"] == 4,
    "AQ, varying n": lambda cell: cell.algo == "aq" and cell.settings["m"] == 4,
    "AdaAQ, varying tau": lambda cell: cell.algo == "adaaq",
    "Baselines": lambda cell: cell.published is None,
}


def write_table1(folder: Path, results: Sequence[tuple[TableCell, Curve]], runs: int) -> list[Path]:
    """The paper's Figure 2: each task's measure as the runs go on."""
    rows = [(cell.task, cell.label, *point) for cell, curve in results for point in zip(*curve, strict=True)]
    paths = [write_csv(folder / "figure2.csv", ["task", "algorithm", "step", "value", "stderr"], rows)]
    for task in dict.fromkeys(cell.task for cell, _ in results):
        own = [(cell, curve) for cell, curve in results if cell.task == task]
        panels = {title: shows for title, shows in _PANELS.items() if any(shows(cell) for cell, _ in own)}
        figure = Figure(figsize=(1 + 4 * max(1, len(panels)), 5), layout="constrained")
        figure.suptitle(f"{task}: mean and standard error of {runs:,} runs")
        row = figure.subplots(1, max(1, len(panels)), sharey=True, squeeze=False)[0]
        row[0].set_ylabel(EXPERIMENTS[task].measure)
        for axes, title in zip(row, panels or [""], strict=True):
            for cell, curve in own:
                if cell.algo in _REFERENCES or panels[title](cell):
                    _draw(axes, cell.label, curve, **_REFERENCES.get(cell.algo, {}))
            axes.set(title=title, xlabel="steps")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False)
        paths.append(folder / f"figure2-{task}.png")
        figure.savefig(paths[-1], dpi=120)
    return paths


def write_propagation(folder: Path, result: Propagation) -> list[Path]:
    table = write_csv(folder / "propagation.csv", list(result.steps[0]), (step.values() for step in result.steps))
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for part in ("total", "propagated", "current"):
        columns: Any = ([step[key] for step in result.steps] for key in ("t", part, f"{part}_stderr"))
        _draw(axes, part, Curve(*columns))
    axes.set(title=f"{result.algo} on the bandit, {result.runs:,} runs", xlabel="updates", ylabel="bias")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    figure.savefig(folder / "propagation.png", dpi=120)
    return [table, folder / "propagation.png"]


def _draw(axes: Axes, label: str, curve: Curve, **style: Any) -> None:
    steps, values, errors = map(np.array, curve)
    draw_band(axes, label, steps, values, values - errors, values + errors, **style)


def draw_band(axes: Axes, label: str, steps: Any, values: Any, lows: Any, highs: Any, **style: Any) -> None:
    (line,) = axes.plot(steps, values, label=label, **style)
    axes.fill_between(steps, lows, highs, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.grid(True, alpha=0.3)
