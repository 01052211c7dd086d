"""Progress on standard error: live on a terminal, and a line now and then in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress import Progress
from rich.progress_bar import ProgressBar
from rich.text import Text

from agentd.common.terminal import messages, say
from agentd_client import Agent, Stats
from harness.report import notebook, single_run
from harness.report.amounts import amount
from harness.report.content import Section
from harness.running import recording
from harness.running.training import Checkup, Watcher

_LOG_SECONDS = 10
# Drawing takes a few tenths of a second from training.
_DRAW_SECONDS = 10


@contextmanager
def counting(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """A bar that goes away afterwards. Call what it gives with each amount done, 1 by default."""
    if messages.is_jupyter:
        yield from _counting_in_notebook(description, total)
        return
    with Progress(console=messages, transient=True, disable=not messages.is_terminal) as progress:
        bar = progress.add_task(description, total=total)
        yield lambda amount=1: progress.advance(bar, amount)


def _counting_in_notebook(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    done = 0

    def advance(amount: int = 1) -> None:
        nonlocal done
        done += amount
        if bar.is_due():
            bar.show(f"{description}: {done:,} done", done, total)

    with closing(notebook.Bar()) as bar:
        yield advance


def mask_note(source: str) -> str:
    return f"Action masks: from {source}."


class TrainingProgress(Watcher):
    def __init__(self) -> None:
        self._live = Live(console=messages, auto_refresh=False, transient=True)
        self._goal, self._logged = 0, -math.inf

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def begin(self, agent: Agent, steps: int, goal: int, envs: int) -> None:
        self._goal = goal
        if steps >= goal:
            return say(f"{agent.name} already has {steps:,} steps; raise --steps to train it further")
        verb = f"Resuming {agent.name} at step {steps:,}" if steps else f"Training {agent.name}"
        say(f"{verb} ({agent.spec.algorithm}, {agent.spec.recipe} recipe), up to {goal:,} steps. Ctrl-C saves.")
        for label, sentence in agent.info().description.items():
            say(f"{label.capitalize()}: {sentence}")
        if messages.is_terminal:
            self._live.start()

    def progress(self, stats: Stats, steps_per_second: float) -> None:
        left = (
            timedelta(seconds=round(max(0, self._goal - stats.steps) / steps_per_second)) if steps_per_second else "?"
        )
        pace = f"{stats.steps:,}/{self._goal:,} steps  {steps_per_second:,.0f} steps/s  {left} left"
        self._show(stats, pace, f"return {amount(stats.recent_return)}  Q {amount(stats.mean_q)}")

    def _show(self, stats: Stats, pace: str, learning: str) -> None:
        if messages.is_terminal:
            self._live.update(
                Group(ProgressBar(self._goal, stats.steps), Text(), Text(f"{pace}\n{learning}")), refresh=True
            )
        elif time.monotonic() - self._logged > _LOG_SECONDS or stats.steps >= self._goal:
            self._logged = time.monotonic()
            say(f"{pace}  {learning}")

    def evaluated(self, checkup: Checkup) -> None:
        line = f"step {checkup.steps:,}: evaluation {amount(checkup.mean_return)}"
        if checkup.bias is not None:
            line += f", Q estimate {amount(checkup.mean_estimate)}, measured {amount(checkup.mean_discounted_return)}"
        say(f"{line}, saved as version {checkup.version}")

    def masked(self, source: str) -> None:
        say(mask_note(source))

    def noted(self, note: str) -> None:
        say(f"note: {note}")

    def warned(self, warning: str) -> None:
        say(f"warning: {warning}")


class NotebookProgress(TrainingProgress):
    """A bar and the curves so far, until the report takes their place."""

    def __init__(self, recorder: recording.Recorder) -> None:
        super().__init__()
        self._recorder, self._bar = recorder, notebook.Bar()
        self._curves, self._drawn = "", time.monotonic() - _DRAW_SECONDS / 2

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def evaluated(self, checkup: Checkup) -> None:
        """The curves show it."""

    def _show(self, stats: Stats, pace: str, learning: str) -> None:
        if self._recorder.is_writing and time.monotonic() - self._drawn > _DRAW_SECONDS:
            panels = [panel for panel in single_run.panels(recording.read(self._recorder.folder)) if panel.in_terminal]
            self._curves, self._drawn = notebook.html([Section("", panels=panels)]), time.monotonic()
        self._bar.show(f"{pace}  {learning}", stats.steps, self._goal, self._curves)
