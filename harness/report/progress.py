"""Progress on standard error: live on a terminal, and a line now and then in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress import Progress
from rich.progress_bar import ProgressBar
from rich.text import Text

from agentd.common.terminal import messages, say
from agentd_client import Agent, Stats
from harness.report.amounts import amount
from harness.running.training import Checkup, Watcher

_LOG_SECONDS = 10


@contextmanager
def counting(description: str, total: int) -> Iterator[Callable[..., None]]:
    """A bar that goes away afterwards. Call what it gives with each amount done, 1 by default."""
    with Progress(console=messages, transient=True, disable=not messages.is_terminal) as progress:
        bar = progress.add_task(description, total=total)
        yield lambda amount=1: progress.advance(bar, amount)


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
        learning = f"return {amount(stats.recent_return)}  Q {amount(stats.mean_q)}"
        if stats.optimistic_share is not None:
            learning += f"  optimistic {stats.optimistic_share:.0%}"
        if stats.choice_run_length is not None:
            learning += f"  in runs of {stats.choice_run_length:,.1f}"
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
            line += f", Q {amount(checkup.mean_estimate)} for {amount(checkup.mean_discounted_return)} measured"
        say(f"{line}, saved as version {checkup.version}")

    def masked(self, source: str) -> None:
        say(mask_note(source))

    def noted(self, note: str) -> None:
        say(f"note: {note}")

    def warned(self, warning: str) -> None:
        say(f"warning: {warning}")
