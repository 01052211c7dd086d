"""Playing on until the bias can be told."""

import dataclasses
import time
from collections.abc import Iterable

from agentd_client.records import AgentSpec
from harness.analysis.bias import Bias, measure_agent
from harness.analysis.bias.measurement import Verdict
from harness.analysis.episodes import Episode

SECONDS = 30
SIZES = [10 * 2**look for look in range(11)]
# Any look may end the run with a false verdict, so they share one interval's chance of missing (Bonferroni).
TAIL = 0.025 / len(SIZES)


def until_told(finishing: Iterable[Episode], spec: AgentSpec) -> tuple[list[Episode], Bias]:
    """Takes `SIZES[-1]` episodes in any order, and stops at a verdict, or where the next look would pass `SECONDS`.

    A look waits for the first episodes by index, since those that finish first are the short ones.
    """
    started, arrivals, finished = time.monotonic(), iter(finishing), dict[int, Episode]()
    for size in SIZES:
        for index in range(size):
            while index not in finished:
                episode = next(arrivals)
                finished[episode.index] = episode
        played = [finished[index] for index in range(size)]
        found = measure_agent(played, spec, tail=TAIL)
        if found.verdict is not Verdict.TOO_FEW or 2 * (time.monotonic() - started) > SECONDS:
            break
    note = "its interval is wider than usual, because the harness looked for a verdict as it played"
    return played, dataclasses.replace(found, note="; ".join(filter(None, [found.note, note * bool(found.steps)])))
