"""From format 1 to the current one. Files are converted as they are read, and never rewritten."""

from dataclasses import replace
from typing import Any

from agentd.learners.base import Saved
from agentd.store.migrations import deep, tabular
from agentd_client.records import AgentSpec, Stats


def spec(old: AgentSpec) -> AgentSpec:
    if old.algorithm.startswith("sb3-"):
        return replace(old, settings=old.settings | {"channels": deep.channels(old)})
    return replace(old, settings=deep.settings(old) if _is_deep(old) else tabular.settings(old.settings, old.recipe))


def stats(old: Stats) -> Stats:
    """Format 1 did not note who played an episode. Weights that were never updated surely did not."""
    return old if old.updates else replace(old, recent_return=None)


def policy(arrays: Saved, new: AgentSpec, steps: int) -> Saved:
    if new.algorithm.startswith("sb3-"):
        return arrays
    return deep.policy(arrays, new) if _is_deep(new) else tabular.policy(dict(arrays), new.settings, steps)


def learner(arrays: Saved, values: dict[str, Any], new: AgentSpec) -> tuple[Saved, dict[str, Any]]:
    return (deep if _is_deep(new) else tabular).learner(dict(arrays), dict(values), new.settings)


def _is_deep(agent: AgentSpec) -> bool:
    return "hidden" in agent.settings
