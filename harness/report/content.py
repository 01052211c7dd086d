"""What a report says, apart from how it is shown, and how the terminal shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.text import Text

from agentd.common.terminal import output, print_table, printable
from harness.report.curves import print_curves


class Table(NamedTuple):
    columns: Sequence[str]
    """A name that starts with '>' is aligned right."""
    rows: Sequence[Sequence[object]]


class Line(NamedTuple):
    label: str
    steps: list[int]
    values: list[float]
    errors: list[float] | None = None
    colour: int = 0
    dashed: bool = False


class Panel(NamedTuple):
    title: str
    lines: list[Line]
    in_terminal: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    verdict: str = ""
    tables: list[Table] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    caption: str = ""
    shares_legend: bool = False
    """Whether a colour means the same in every panel."""
    page_only: bool = False


def print_sections(sections: Sequence[Section]) -> None:
    for section in sections:
        if section.page_only:
            continue
        if section.title:
            output.print(printable(section.title), style="bold")
            output.print()
        print_panels(section.panels)
        for table in section.tables:
            print_table("", *table)
            output.print()
        if lines := [line for line in (*section.notes, section.verdict) if line]:
            output.print("\n".join(map(printable, lines)), end="\n\n")


def as_text(sections: Sequence[Section]) -> str:
    with output.capture() as captured:
        print_sections(sections)
    return Text.from_ansi(captured.get()).plain.rstrip()


def print_panels(panels: Sequence[Panel]) -> None:
    for panel in panels:
        if panel.in_terminal:
            print_curves(panel.title, {line.label: zip(line.steps, line.values, strict=True) for line in panel.lines})
