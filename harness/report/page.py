"""A report as one HTML page that needs no other file, with its figures and numbers also in files of their own."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from agentd.common.terminal import printable
from harness import files
from harness.envs.task import slug
from harness.report.content import Panel, Section
from harness.report.figures import draw_band
from harness.running.recording import Row

PAGE = "index.html"
_ACROSS = 3
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness", "report"),
    autoescape=True,
    finalize=printable,
    trim_blocks=True,
    lstrip_blocks=True,
)
_STYLE = {
    # Otherwise a name with dollar signs would be read as mathematics.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


def write(folder: Path, title: str, sections: Sequence[Section], sheets: Mapping[str, list[Row]]) -> list[Path]:
    """Returns the files, the page first."""
    files.make_folder(folder)
    for stale in [*folder.glob("figure-*.png"), *folder.glob("figure-*.pdf"), *(folder / name for name in sheets)]:
        stale.unlink(missing_ok=True)
    written, images = [], {}
    for place, section in enumerate(sections):
        if section.panels:
            name = f"figure-{place + 1}-{slug(section.title.partition(': ')[0])}"
            written += _save(section, [folder / f"{name}.png", folder / f"{name}.pdf"])
            images[place] = base64.b64encode(written[-2].read_bytes()).decode()
    for name, rows in sheets.items():
        if rows:
            written.append(files.write_csv(folder / name, rows[0], (row.values() for row in rows)))
    page = _TEMPLATES.get_template("page.html").render(title=title, sections=sections, images=images)
    return [files.replace(folder / PAGE, page.encode()), *written]


def fragment(sections: Sequence[Section]) -> str:
    """For a page that is not ours, such as a notebook."""
    images = {}
    for place, section in enumerate(sections):
        if section.panels:
            with _drawn(section) as figure:
                figure.savefig(picture := io.BytesIO(), format="png", dpi=90)
            images[place] = base64.b64encode(picture.getvalue()).decode()
    return _TEMPLATES.get_template("fragment.html").render(sections=sections, images=images)


def _save(section: Section, paths: list[Path]) -> list[Path]:
    with _drawn(section) as figure:
        for path in paths:
            with files.writing(path):
                figure.savefig(path, dpi=130)
    return paths


@contextmanager
def _drawn(section: Section) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield _figure(section.title, section.panels, shares_legend=section.shares_legend)


def _figure(title: str, panels: Sequence[Panel], shares_legend: bool) -> Figure:
    down = math.ceil(len(panels) / _ACROSS)
    across = math.ceil(len(panels) / down)
    labels = {line.label for panel in panels for line in panel.lines}
    legend_across = max(1, min(len(labels), across * 40 // (8 + max(map(len, labels)))))
    legend_height = 0.25 * math.ceil(len(labels) / legend_across) * shares_legend
    figure = Figure(figsize=(0.4 + 3.6 * across, 0.4 + 2.7 * down + legend_height), layout="constrained")
    figure.suptitle(textwrap.fill(printable(title), 35 * across), fontweight="bold")
    # The darker half of this palette is matplotlib's usual ten colours.
    palette = [matplotlib.colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    handles = {}
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, place)
        for line in panel.lines:
            values, errors = np.array(line.values), np.array(line.errors or 0)
            style = {
                "color": palette[line.colour % len(palette)],
                "linestyle": "--" if line.dashed else "-",
                "marker": "o" if len(values) == 1 else "",
            }
            draw_band(axes, printable(line.label), line.steps, values, values - errors, values + errors, **style)
            if not line.dashed:
                handles[line.colour] = axes.lines[-1]
        axes.set(title=panel.title, xlabel="steps", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if len(panel.lines) > 1 and not shares_legend:
            axes.legend()
    if shares_legend:
        figure.legend(
            handles=[handles[key] for key in sorted(handles)], loc="outside lower center", ncols=legend_across
        )
    return figure
