"""Finding the units of a task's rewards. The replay keeps them as they came, and they are scaled when sampled."""

import math
from dataclasses import dataclass

import numpy as np

from agentd.kernels import HOST
from agentd.replay.sampling import ignoring_regrets
from agentd.replay.storage import Replay

# A reward past this many times any other may be a glitch, and is cut down until a second one like it comes.
_LONE = 10
# The size of returns is measured this often, in steps: from this many rows, and this many rewards after each.
_PERIOD, _ROWS, _HORIZON = 2_000, 512, 200
# Rare rewards add little to that size, and must still be within a network's reach.
_LARGEST_SCALED = 5
_MOST_SCALE = 1e30


@dataclass
class Rewards:
    """What a learner knows of them. Each size is 0 until there is one."""

    largest: float = 0.0
    second_largest: float = 0.0
    fence: float = 0.0
    """The size that rewards are cut down to, as of the last `fit`."""
    fitted_at: int = 0

    def note(self, sizes: list[float]) -> None:
        if max(sizes) > self.second_largest:
            self.second_largest, self.largest = sorted([*sizes, self.second_largest, self.largest])[-2:]

    @property
    def believed(self) -> float:
        """The largest size that is not taken for a glitch."""
        return min(self.largest, _LONE * self.second_largest or math.inf)

    def needs_fit(self, replay: Replay) -> bool:
        return self.fence != self.believed or (self.fence > 0 and replay.added >= self.fitted_at + _PERIOD)

    def fit(self, replay: Replay, gamma: float) -> float:
        """The factor on rewards that makes the replay's discounted returns about 1 in size."""
        self.fence, self.fitted_at = self.believed, replay.added
        columns, count, rough = replay.columns, len(replay), min(1 / self.fence, _MOST_SCALE)
        rows = replay.rows(replay.added - count + np.arange(_ROWS) * count // _ROWS)
        returns, discounts = np.empty((2, _ROWS), np.float32)
        steps = columns["links"], columns["rewards"], columns["terminated"], *ignoring_regrets(columns, HOST)
        HOST.bind("follow", rows, returns, discounts, *steps, np.array([rough, self.fence]), _HORIZON, gamma)()
        size = max(math.sqrt(np.square(returns).mean()), 1 / _LARGEST_SCALED)
        return max(rough / size, 1 / _MOST_SCALE)
