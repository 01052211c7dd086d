"""The paper's tabular tasks. Each is a `Model`, which the compiled runs of `harness reproduce` play too."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np


class Model(NamedTuple):
    """What each action does in each state, as [states, actions] arrays. Episodes start in state 0."""

    next_state: np.ndarray
    ends: np.ndarray
    chance: np.ndarray
    """Of the second of the two `rewards`."""
    rewards: np.ndarray
    is_noisy: bool = False
    """Rewards are N(0, 1) instead."""


class ModelEnv(gym.Env):
    def __init__(self, model: Model) -> None:
        self.model, self._state = model, 0
        self.observation_space, self.action_space = map(gym.spaces.Discrete, model.ends.shape)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state = 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        if not 0 <= action < self.model.ends.shape[1]:
            raise ValueError(f"action {action} is not in {self.action_space}")
        model, pair = self.model, (self._state, int(action))
        if model.is_noisy:
            reward = self.np_random.standard_normal()
        else:
            reward = model.rewards[pair][int(self.np_random.random() < model.chance[pair])]
        self._state = int(model.next_state[pair])
        return self._state, float(reward), bool(model.ends[pair]), False, {}


def _endless(chances: Sequence[float], wins: Sequence[float]) -> Model:
    """One state, with bets that otherwise lose 1."""
    shape = (1, len(chances))
    rewards = np.array([[(-1, win) for win in wins]], float)
    return Model(np.zeros(shape, np.int64), np.zeros(shape, bool), np.array([chances]), rewards)


class Bandit(ModelEnv):
    """Every action pays N(0, 1) for ever, so every true value is 0."""

    def __init__(self, actions: int = 10) -> None:
        if actions < 1:
            raise ValueError("actions must be at least 1")
        super().__init__(_endless([0.5] * actions, [1] * actions)._replace(is_noisy=True))


class Roulette(ModelEnv):
    """Action 0, "leave", pays +1 or -1 evenly. The twelve bets each lose 1/19 on average. It never ends."""

    def __init__(self) -> None:
        super().__init__(_endless([0.5] + [18 / 38] * 6 + [12 / 38] * 6, [1] * 7 + [2] * 6))


class Gridworld(ModelEnv):
    """From the south-west corner, state 0, to the north-east one. The actions are north, east, south and west.

    Any action at the goal ends the episode. Each pair of rewards is paid evenly.
    """

    def __init__(
        self, size: int = 3, step_rewards: Sequence[float] = (-12, 10), goal_rewards: Sequence[float] = (-30, 40)
    ) -> None:
        if size < 2 or np.shape(step_rewards) != (2,) or np.shape(goal_rewards) != (2,):
            raise ValueError("size must be at least 2, and step_rewards and goal_rewards each a pair such as -6,4")
        north, east = np.divmod(np.arange(size * size)[:, None], size)
        north, east = (north + np.array([1, 0, -1, 0])), (east + np.array([0, 1, 0, -1]))
        next_state = north.clip(0, size - 1) * size + east.clip(0, size - 1)
        ends = np.zeros(next_state.shape, bool)
        ends[-1] = True
        rewards = np.where(ends[..., None], goal_rewards, step_rewards).astype(float)
        super().__init__(Model(next_state, ends, np.full(ends.shape, 0.5), rewards))
