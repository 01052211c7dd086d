"""Which training returns are an agent's to claim."""

import statistics
from collections import deque
from typing import Any, NamedTuple

from agentd.store.formats import Version

_WINDOW = 100


class Outcomes(NamedTuple):
    """What one step of a learning stream adds to the counts."""

    episodes: int
    returns: list[float]
    """Of the episodes that ended, those in which every action was the agent's."""
    has_others_actions: bool
    local: tuple[int, int] | None = None
    """A local stream's id, and the steps that it has given before these."""


class Returns:
    """Those of the last episodes that the agent played by itself."""

    def __init__(self, saved: Version) -> None:
        values = saved.learner or {}
        is_disowned = saved.format == 1 and saved.stats.recent_return is None
        self._recent = deque[float](() if is_disowned else values.get("returns", ()), maxlen=_WINDOW)
        self._earned: int = values.get("earned_returns", len(self._recent))

    def add(self, outcomes: Outcomes) -> None:
        self._recent.extend(outcomes.returns)
        self._earned = min(_WINDOW, len(outcomes.returns) + (0 if outcomes.has_others_actions else self._earned))

    @property
    def recent(self) -> float | None:
        return _mean(list(self._recent))

    @property
    def earned(self) -> float | None:
        """Leaves out those from before it last learned from others' actions, which moved its weights untried."""
        count = self._earned
        return _mean(list(self._recent)[-count:]) if count else None

    def state(self) -> dict[str, Any]:
        return {"returns": list(self._recent), "earned_returns": self._earned}


def _mean(returns: list[float]) -> float | None:
    return statistics.fmean(returns) if returns else None
