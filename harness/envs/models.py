"""The transition probabilities of tasks that publish them: the paper's, and Gymnasium's toy-text."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy import sparse

from agentd.common.environments import masks
from agentd.common.environments.layers import Spectator
from harness.envs.tabular import ModelEnv

# Any other wrapper might change the observations, actions or rewards that the model speaks of.
_HARMLESS = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, Spectator)
_MOST_PAIRS, _MOST_ACTIONS = 100_000, 256

Branch = tuple[float, int, float, bool]
"""Chance, next state, reward, and whether it terminates."""


class KnownModel(NamedTuple):
    transitions: sparse.csr_array  # [states * actions, states]; a row lacks its chance of terminating
    rewards: np.ndarray  # [states, actions], expected
    legal: np.ndarray  # [states, actions]
    start: np.ndarray  # [states]

    def reachable(self) -> np.ndarray:
        """The states in which some policy may have to act."""
        seen, before = self.start > 0, 0
        while (count := int(seen.sum())) > before:
            seen, before = seen | (self.transitions.T @ (seen[:, None] & self.legal).ravel() > 0), count
        return seen


def known_model(env: gym.Env, clipped: bool) -> KnownModel | None:
    """`clipped` rewards are clipped to [-1, 1]."""
    core: Any = env
    while isinstance(core, _HARMLESS):
        core = core.env
    spaces: Any = core.observation_space, core.action_space
    if isinstance(core, gym.Wrapper) or not all(type(one) is gym.spaces.Discrete and not one.start for one in spaces):
        return None
    # Such a mask is known only for the state that the environment is in.
    if hasattr(core, masks.METHOD):
        return None
    states, actions = (int(space.n) for space in spaces)
    if states * actions > _MOST_PAIRS or actions > _MOST_ACTIONS:
        return None
    pairs = list(np.ndindex(states, actions))
    if isinstance(core, ModelEnv):
        outcomes, start = [_outcomes(core, pair) for pair in pairs], np.eye(1, states)[0]
    # Taxi's fickle passenger moves in a way that its table leaves out.
    elif hasattr(core, "P") and hasattr(core, "initial_state_distrib") and not getattr(core, "fickle_passenger", False):
        outcomes, start = [core.P[state][action] for state, action in pairs], np.array(core.initial_state_distrib)
    else:
        return None

    rows = np.repeat(np.arange(len(pairs)), [len(listed) for listed in outcomes])
    chance, following, reward, ends = np.array([one for listed in outcomes for one in listed], float).T
    transitions = sparse.csr_array((chance * (1 - ends), (rows, following.astype(int))), (len(pairs), states))
    rewards = np.bincount(rows, chance * (reward.clip(-1, 1) if clipped else reward)).reshape(states, actions)
    mask = getattr(core, "action_mask", lambda state: np.ones(actions))
    return KnownModel(transitions, rewards, np.array([mask(state) for state in range(states)], bool), start)


def _outcomes(env: ModelEnv, pair: tuple[int, ...]) -> list[Branch]:
    model = env.model
    rewards, chance = (0, 0) if model.is_noisy else model.rewards[pair], model.chance[pair]
    return [
        (share, model.next_state[pair], reward, model.ends[pair])
        for share, reward in zip((1 - chance, chance), rewards, strict=True)
    ]
