"""Reports and progress in a notebook. IPython is there whenever one is open, and matplotlib loads late."""

import importlib
import time
from collections.abc import Sequence
from html import escape
from typing import Any

from agentd.common.terminal import messages, printable
from harness.report.content import Section, as_text

_BAR_SECONDS = 0.5


def is_open() -> bool:
    return messages.is_jupyter


def html(sections: Sequence[Section]) -> str:
    from harness.report import page

    return page.fragment(sections)


def show(sections: Sequence[Section]) -> None:
    _display({"text/html": html(sections), "text/plain": as_text(sections)})


class Bar:
    """Progress in one output that is replaced each time. Rich's own would need ipywidgets."""

    def __init__(self) -> None:
        self._output: Any = None
        self._shown = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._shown > _BAR_SECONDS

    def show(self, line: str, done: int, total: int | None, below: str = "") -> None:
        """`below` is HTML."""
        bar = f'<progress value="{done}" max="{total}">' if total else "<progress>"
        shown = {"text/html": f"{bar}</progress> {escape(printable(line))}{below}", "text/plain": printable(line)}
        if self._output:
            self._output.update(shown, raw=True)
        else:
            self._output = _display(shown, display_id=True)
        self._shown = time.monotonic()

    def close(self) -> None:
        if self._output:
            self._output.update({"text/plain": ""}, raw=True)


def _display(shown: dict[str, str], **options: Any) -> Any:
    return importlib.import_module("IPython.display").display(shown, raw=True, **options)
