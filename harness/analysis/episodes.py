"""What is kept of an episode that was played to be judged."""

from array import array
from collections.abc import MutableSequence
from dataclasses import dataclass, field

from agentd_client.records import Reply


@dataclass
class Episode:
    """Rewards and estimates may run on past `limit`; the score stops there."""

    index: int
    limit: int
    # Arrays, since a list of floats takes four times the memory or more.
    rewards: MutableSequence[float] = field(default_factory=lambda: array("d"))
    estimates: MutableSequence[float] = field(default_factory=lambda: array("f"))
    terminated: bool = False
    estimators: dict[str, MutableSequence[float]] = field(default_factory=dict)
    gaps: MutableSequence[float] = field(default_factory=lambda: array("f"))

    def add(self, reward: float, reply: Reply, row: int) -> None:
        self.rewards.append(reward)
        if reply.values is not None:
            self.estimates.append(reply.values.item(row))
        for name, column in (reply.estimators or {}).items():
            self.estimators.setdefault(name, array("f")).append(column.item(row))
        if reply.gaps is not None:
            self.gaps.append(reply.gaps.item(row))

    @property
    def score(self) -> float:
        return float(sum(self.rewards[: self.limit]))

    @property
    def length(self) -> int:
        return min(len(self.rewards), self.limit)

    @property
    def hit_limit(self) -> bool:
        return len(self.rewards) >= self.limit + self.terminated
