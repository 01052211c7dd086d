"""A live view of one agent: a screen on a terminal, and a line for each change in a pipe."""

import contextlib
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Group
from rich.live import Live
from rich.text import Text

from agentd.common.terminal import output, printable, say
from agentd_client import Agent, Stats, Unreachable
from harness.analysis.bias import streamed
from harness.report import curves, judgements
from harness.report.amounts import amount
from harness.running.training import impossible_values

_HISTORY, _CURVE_HEIGHT = 1000, 4


@dataclass(frozen=True)
class Look:
    agent: str
    stats: Stats
    greedy: streamed.Streamed | None


def look(agent: Agent) -> Look:
    return Look(agent.reference, agent.stats(), streamed.judge(agent, agent.recent_episodes()))


def print_once(agent: Agent) -> None:
    output.print(_screen([(0.0, look(agent))]))


def follow(agent: Agent, every: float) -> None:
    """Until Ctrl-C."""
    history = deque([(0.0, look(agent))], maxlen=_HISTORY)
    started, shown = time.monotonic(), None
    live = Live(console=output, auto_refresh=False) if output.is_terminal else None
    with contextlib.suppress(KeyboardInterrupt), live or contextlib.nullcontext():
        while True:
            if live:
                live.update(_screen(history), refresh=True)
            elif (line := _line(history[-1][1])) != shown:
                say(f"{time.strftime('%H:%M:%S')}  {line}", output)
                shown = line
            time.sleep(every)
            try:
                history.append((time.monotonic() - started, look(agent)))
            except Unreachable as error:
                say(f"waiting: {error}", output)


def _learning(stats: Stats) -> str:
    return f"{stats.steps:,} steps  return {amount(stats.recent_return)}  Q {amount(stats.mean_q)}"


def _playing(greedy: streamed.Streamed) -> str:
    bias = greedy.bias
    figures = f"{bias.estimate} {amount(bias.mean_estimate)}  discounted {amount(bias.mean_discounted_return)}"
    return f"return {amount(greedy.mean_return)}  {figures}  bias {amount(bias.mean, signed=True)}"


def _line(seen: Look) -> str:
    greedy = seen.greedy
    played = "none"
    if greedy:
        weights = "unsaved weights" if greedy.version is None else f"version {greedy.version}"
        played = f"{greedy.episodes:,} episodes  {_playing(greedy)}  {greedy.bias.verdict}  ({weights})"
    return f"learning: {_learning(seen.stats)}  |  greedy: {played}"


def _screen(history: Sequence[tuple[float, Look]]) -> Group:
    seen = history[-1][1]
    stats, greedy = seen.stats, seen.greedy
    lines = [f"Learning: {_learning(stats)}"]
    if stats.optimistic_share is not None:
        lines.append(f"Share of optimistic targets: {stats.optimistic_share:.0%}")
    if warning := impossible_values(stats.steps, stats.mean_q, stats.value_bound):
        lines.append(f"Warning: {warning}.")
    if greedy:
        lines += [judgements.provenance(greedy), f"Greedy: {_playing(greedy)}", judgements.verdict(greedy.bias)]
    else:
        lines.append("Bias needs greedy episodes, and no client has lately streamed one.")

    played = [(moment, each.greedy) for moment, each in history if each.greedy]
    returns = {
        "training": [(moment, each.stats.recent_return) for moment, each in history],
        "greedy": [(moment, each.mean_return) for moment, each in played],
    }
    values = {
        "training Q": [(moment, each.stats.mean_q) for moment, each in history],
        "greedy Q": [(moment, each.bias.mean_estimate) for moment, each in played],
        "greedy discounted return": [(moment, each.bias.mean_discounted_return) for moment, each in played],
    }
    charts = (
        curves.chart(title, drawn, "s", _CURVE_HEIGHT) for title, drawn in (("Return", returns), ("Value", values))
    )
    return Group(Text(printable(seen.agent), "bold"), *map(Text, lines), *filter(None, charts))
