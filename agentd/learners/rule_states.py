"""What a deep learner remembers for its target rule, from one update to the next."""

import numpy as np

from agentd import targets
from agentd.algorithms.rules import Mix
from agentd.kernels import HOST, Kernels
from agentd.learners.deep_policy import DeepPolicy
from agentd.replay.sampling import Batch, Sampler
from agentd.replay.storage import Replay
from agentd.replay.transitions import Transitions
from agentd.targets import Array

_LONGEST_RETURN, _NEWEST_STEPS, _STEERING_ROWS = 500, 4_000, 512


class RecentBias:
    """Q less the return that followed, on recent steps. Agents own no environment to play test episodes in."""

    def __init__(self, replay: Replay, gamma: float, rows: int, stops: np.ndarray | None = None) -> None:
        """A return stops before a row whose entry in `stops` is above 0, and the agent estimates the rest."""
        ends = None if stops is None else (stops, np.zeros(1, np.float32))
        self._sampler = Sampler(replay, HOST, rows, _LONGEST_RETURN, gamma, _NEWEST_STEPS, ends)

    def measure(self, policy: DeepPolicy, fence: float, generator: np.random.Generator) -> tuple[float, float]:
        """The mean error, and the mean size of the returns, in the environment's units."""
        self._sampler.set_units(1, fence)
        batch = self._sampler.sample(generator)
        masks = None if batch.next_illegal is None else ~batch.next_illegal
        rest = policy.values(batch.next_observations, policy.act(batch.next_observations, masks))
        returns = batch.rewards + batch.discounts * rest
        estimates = policy.values(batch.observations, policy.stored_actions(batch.actions))
        return float(np.mean(estimates - returns)), float(np.mean(abs(returns)))


class RuleState:
    """Most rules remember nothing."""

    def __init__(self, replay: Replay, kernels: Kernels, gamma: float) -> None:
        self._replay = replay

    def add(self, transitions: Transitions) -> None:
        """After the replay has taken them."""

    def revise(self, policy: DeepPolicy, fence: float, generator: np.random.Generator) -> None:
        """Between updates."""

    def reading(self, batch: Batch) -> Array:
        """The `state` of `Rule.targets`, within an update."""

    def named(self) -> dict[str, Array]:
        return {}

    def _newest_rows(self, count: int) -> np.ndarray:
        return self._replay.rows(np.arange(self._replay.added - count, self._replay.added))


class Steering(RuleState):
    def __init__(self, replay: Replay, kernels: Kernels, gamma: float) -> None:
        super().__init__(replay, kernels, gamma)
        self._share, self._steered_at = kernels.from_host(np.full(1, 0.5, np.float32)), np.zeros(1, np.int64)
        self._overruled = np.zeros(replay.shape.capacity, np.float32)
        self._bias = RecentBias(replay, gamma, _STEERING_ROWS, self._overruled)

    def add(self, transitions: Transitions) -> None:
        self._overruled[self._newest_rows(len(transitions.rewards))] = transitions.overruled or 0

    def revise(self, policy: DeepPolicy, fence: float, generator: np.random.Generator) -> None:
        if self._replay.added >= self._steered_at[0] + targets.STEERING_PERIOD:
            self._steered_at[0] = self._replay.added
            self._share[...] = targets.steered(self._share.item(), *self._bias.measure(policy, fence, generator))

    def reading(self, batch: Batch) -> Array:
        return self._share

    def named(self) -> dict[str, Array]:
        overruled = self._overruled[: self._replay.added]
        return {"rule.share": self._share, "rule.steered_at": self._steered_at, "rule.overruled": overruled}


class Balance(RuleState):
    def __init__(self, replay: Replay, kernels: Kernels, gamma: float) -> None:
        super().__init__(replay, kernels, gamma)
        self._sum_and_count = kernels.from_host(np.ones(2))

    def reading(self, batch: Batch) -> Array:
        return self._sum_and_count

    def named(self) -> dict[str, Array]:
        return {"rule.balance": self._sum_and_count}


class Usage(RuleState):
    """How many batches each row has been in."""

    def __init__(self, replay: Replay, kernels: Kernels, gamma: float) -> None:
        super().__init__(replay, kernels, gamma)
        self._counts, self._most = kernels.zeros((replay.shape.capacity,), np.float32), kernels.zeros((1,), np.float32)

    def add(self, transitions: Transitions) -> None:
        self._counts[self._newest_rows(len(transitions.rewards))] = 0

    def reading(self, batch: Batch) -> Array:
        self._counts[batch.rows] = counts = self._counts[batch.rows] + 1
        self._most[...] = self._most.clip(counts.max(), None)
        return (counts - 1) / self._most

    def named(self) -> dict[str, Array]:
        return {"rule.counts": self._counts[: self._replay.added], "rule.most": self._most}


RULE_STATES: dict[Mix, type[RuleState]] = {Mix.STEERED: Steering, Mix.BALANCED: Balance, Mix.USAGE: Usage}
