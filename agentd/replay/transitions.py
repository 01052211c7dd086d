"""Steps, as a learner takes them in."""

from typing import NamedTuple

import numpy as np

from agentd_client.layout import Observations


class Trail:
    """Identifies one episode, and remembers where its last step went in the replay."""

    last = -1


class Transitions(NamedTuple):
    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Observations
    terminated: np.ndarray
    next_masks: np.ndarray | None
    trails: list[Trail]
    overruled: list[bool] | None = None
    """For each, whether someone else chose the action."""
