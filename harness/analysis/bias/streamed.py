"""Bias from the greedy episodes that an agent's own clients have streamed."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from agentd_client import Agent, Ending, RecentEpisode
from harness.analysis.bias.advice import advised
from harness.analysis.bias.measurement import Bias, measure_agent
from harness.analysis.episodes import Episode

_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Streamed:
    """`version` is None for a learner's unsaved weights, which may differ from episode to episode."""

    version: int | None
    trained_steps: tuple[int, int]
    episodes: int
    other_episodes: int
    returns: list[float]
    mean_return: float | None
    bias: Bias


def judge(agent: Agent, recent: Sequence[RecentEpisode]) -> Streamed | None:
    """Takes the episodes of the version that played last, since a mix of versions would describe none of them."""
    begun = [episode for episode in recent if len(episode.rewards)]
    if not begun:
        return None
    version = begun[-1].version
    own = [episode for episode in begun if episode.version == version]
    returns = [episode.total_reward for episode in own if episode.ending in (Ending.TERMINATED, Ending.TRUNCATED)]
    trained = [episode.trained_steps for episode in own]
    episodes = [_as_played(index, episode) for index, episode in enumerate(own)]
    return Streamed(
        version=version,
        trained_steps=(min(trained), max(trained)),
        episodes=len(own),
        other_episodes=len(begun) - len(own),
        returns=returns,
        mean_return=statistics.fmean(returns) if returns else None,
        bias=advised(measure_agent(episodes, agent.spec), episodes, agent.info()),
    )


def _as_played(index: int, episode: RecentEpisode) -> Episode:
    """One that is running, abandoned, truncated or only partly recorded is cut where its record ends."""
    terminated = episode.ending == Ending.TERMINATED and len(episode.rewards) == episode.length
    return Episode(index, _NO_LIMIT, episode.rewards.tolist(), episode.values.tolist(), terminated)
