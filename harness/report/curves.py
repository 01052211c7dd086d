"""Curves drawn in text. Each has its own marker as well as a colour, so that they can be told apart in a pipe."""

import itertools
import math
from collections.abc import Iterable, Mapping

import numpy as np
from rich.console import Console
from rich.text import Text

from agentd.common.terminal import output, printable
from harness.report.amounts import amount, column_exponent, exponent

Points = Iterable[tuple[float, float | None]]

_PENS = list(zip("●o+x#=%@", ("cyan", "yellow", "magenta", "green", "red", "blue", "", "dim"), strict=True))
_WIDEST = 100
_TO_ASCII = str.maketrans("●│┤└─", "*|++-")


def print_curves(title: str, curves: Mapping[str, Points], x_label: str = "steps", height: int = 9) -> None:
    """Prints nothing unless a curve has two points."""
    if drawn := chart(title, curves, x_label, height):
        output.print(drawn)
        output.print()


def chart(
    title: str, curves: Mapping[str, Points], x_label: str = "steps", height: int = 9, console: Console = output
) -> Text:
    """As wide as `console`, and empty unless a curve has two points. Points with no finite value are left out."""
    known = {
        name: np.array(kept, float).T
        for name, points in curves.items()
        if (kept := sorted((x, y) for x, y in points if y is not None and math.isfinite(y)))
    }
    if not any(xs[-1] > xs[0] for xs, _ in known.values()):
        return Text()
    (left, low), (right, high) = (extreme(np.hstack(list(known.values())), axis=1) for extreme in (np.min, np.max))
    if low == high:
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    levels = np.linspace(high, low, height)
    ticks = {row: _tick(levels[row], high - low, max(high, -low)) for row in (0, height // 2, height - 1)}
    margin = max(map(len, ticks.values()))
    width = max(2, min(console.width, _WIDEST) - margin - 2)

    cells, legend = [[(" ", "")] * width for _ in levels], []
    for place, ((name, (xs, ys)), pen) in enumerate(zip(known.items(), itertools.cycle(_PENS))):
        for column, value in _by_column((xs - left) / (right - left) * (width - 1), ys):
            row = cells[round((high - value) / (high - low) * (height - 1))]
            # Curves that overlap take turns, so that none hides another.
            if row[column][0] == " " or column % (place + 1) == 0:
                row[column] = pen
        legend.append(Text.assemble(pen, " ", printable(name)))

    lines = [Text(printable(title), "bold")] if title else []
    for level, row in enumerate(cells):
        lines.append(Text.assemble(f"{ticks.get(level, ''):>{margin}} {'┤' if level in ticks else '│'}", *row))
        lines[-1].rstrip()
    first, last = f"{left:z,.0f}", f"{right:z,.0f} {x_label}"
    lines.append(Text(f"{'':{margin}} └{'─' * width}"))
    lines.append(Text(f"{'':{margin + 2}}{first}{last:>{max(0, width - len(first))}}"))
    if len(curves) > 1:
        lines += _wrapped(legend, margin + 2, width)
    drawn = Text("\n").join(lines)
    if console.options.ascii_only:
        drawn.plain = drawn.plain.translate(_TO_ASCII)
    return drawn


def _by_column(places: np.ndarray, values: np.ndarray) -> Iterable[tuple[int, float]]:
    """The mean of the points in each column, and straight lines across the columns that have none."""
    filled, members = np.unique(places.round().astype(int), return_inverse=True)
    columns = np.arange(filled[0], filled[-1] + 1)
    means = np.bincount(members, values) / np.bincount(members)
    return zip(columns.tolist(), np.interp(columns, filled, means).clip(values.min(), values.max()), strict=True)


def _tick(value: float, span: float, size: float) -> str:
    """With enough digits to tell apart the ends of `span`, on an axis whose values reach `size`."""
    if column_exponent(size):
        # Between ends of opposite signs, rounding leaves the middle a little off zero.
        return amount(value, span=span / 10) if abs(value) > span / 1000 else "0"
    return f"{value:z,.{min(9, max(0, 2 - exponent(span)))}f}"


def _wrapped(entries: list[Text], indent: int, width: int) -> list[Text]:
    """Breaks lines between entries, never between a marker and its name."""
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + 3 + entry.cell_len <= indent + width:
            lines[-1].append("   ").append_text(entry)
        else:
            lines.append(Text.assemble(" " * indent, entry))
    return lines
