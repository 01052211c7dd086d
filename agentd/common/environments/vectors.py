"""A vector environment as a single one, so that seeds, wrappers and limits mean what they always do."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from agentd.common.environments import masks
from agentd.common.environments.layers import Spectator
from agentd_client.layout import ActionLayout


def first_of(vector: VectorEnv) -> gym.Env:
    return _TakenOut(vector) if type(vector) is SyncVectorEnv else _FirstLane(vector)


class _TakenOut(Spectator):
    """Here the first environment can step without the others."""

    def __init__(self, vector: SyncVectorEnv) -> None:
        super().__init__(vector.envs[0])
        self._vector = vector

    def close(self) -> None:
        self._vector.close()


class _FirstLane(gym.Env):
    """The other lanes have to step too. They copy the first one's action, unless they have masks to obey."""

    def __init__(self, vector: VectorEnv) -> None:
        self._vector, core = vector, vector.unwrapped
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space
        self.metadata, self.render_mode = vector.metadata, vector.render_mode
        # Before Gymnasium 1.4, vectors of one class of environment share their metadata.
        mode = getattr(core, "autoreset_mode", None) or vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(mode)
        self._call: Any = getattr(core, "call", None)
        self._masks: Any = None
        if hasattr(core, masks.METHOD):
            self._all_masks = getattr(core, masks.METHOD)
        elif self._call and all(self._call("has_wrapper_attr", masks.METHOD)):
            self._all_masks = lambda: self._call(masks.METHOD)
        else:
            self._all_masks = lambda: None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self._observe(*self._vector.reset(seed=seed, options=options))

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        vector, space = self._vector, self.action_space
        actions = [action, *(self._filler(lane, action) for lane in range(1, vector.num_envs))]
        batch = concatenate(space, actions, create_empty_array(space, vector.num_envs))
        observations, rewards, terminated, truncated, info = vector.step(batch)
        outcome = copy.deepcopy((rewards[0], terminated[0], truncated[0]))
        ended = np.logical_or(terminated, truncated)
        if ended[0] and self._mode is AutoresetMode.SAME_STEP:
            return info["final_obs"][0], *outcome, _first_mask(info.get("final_info", {}).get(masks.KEY))
        observation, first_info = self._observe(observations, info)
        if self._mode is AutoresetMode.DISABLED and ended.any() and not ended[0]:
            self._observe(*vector.reset(options={"reset_mask": ended}))
        return observation, *outcome, first_info

    def render(self) -> Any:
        frames = self._vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._vector.close()

    def _observe(self, observations: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        found = info.get(masks.KEY)
        if found is None:
            found = self._all_masks()
        if found is None and isinstance(observations, dict):
            found = observations.get(masks.KEY)
        self._masks = None if isinstance(self.action_space, gym.spaces.Box) else found
        first = next(iter(iterate(self._vector.observation_space, observations)))
        return copy.deepcopy((first, _first_mask(self._masks)))

    def _filler(self, lane: int, action: Any) -> Any:
        if self._masks is None:
            return action
        layout = ActionLayout(self.action_space)
        legal: Any = layout.masks([self._masks[lane]], 1)
        digits = np.unravel_index(legal.argmax(), layout.part.counts.ravel())
        return np.reshape(digits, layout.part.shape) + layout.part.starts


def _first_mask(found: Any) -> dict[str, Any]:
    return {} if found is None else {masks.KEY: found[0]}
