import io
import math

import pytest
from rich.console import Console

from harness.report.curves import chart


def lines(curves, width=80, encoding="utf-8", **options):
    console = Console(width=width, file=io.TextIOWrapper(io.BytesIO(), encoding))
    return chart("", curves, console=console, **options).plain.splitlines()


def test_a_line_runs_from_corner_to_corner():
    assert lines({"up": [(0, 0), (4, 400)]}, width=10, height=5, x_label="s") == [
        "400 ┤    ●",
        "    │   ●",
        "200 ┤  ●",
        "    │ ●",
        "  0 ┤●",
        "    └─────",
        "     0 4 s",
    ]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e30])
def test_equal_curves_all_show_and_fit_the_width(scale):
    points = [(step * 1000, scale * math.sin(step / 50)) for step in range(1000)]
    drawn = lines({f"a rather long name, number {index}": points for index in range(3)})
    assert max(map(len, drawn)) == 80
    assert set("●o+") <= set("".join(drawn[:9]))


def test_missing_points_flat_curves_and_names_that_are_not_plain():
    assert lines({"one": [(0, 1), (1, None), (2, math.nan)], "none": []}) == []
    drawn = lines({"\x1b[31m[bold]": [(0, 2), (9, 2)], "none": []}, encoding="ascii")
    assert drawn[4] == "2.00 +" + "*" * 74
    assert drawn[-1].strip() == r"* \x1b[31m[bold]"
