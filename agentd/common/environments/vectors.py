"""A vector environment as single ones, so that seeds, masks and wrappers mean what they always do."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from agentd.common.environments import masks
from agentd_client.layout import ActionLayout
from agentd_client.masks import mask_of_row, read_masks, split_by_dimension

REPEATABLE_STEPS = 100
"""This many of a vector's first steps come out the same when its first lane plays them again alone."""


class SharedVector:
    """Steps every lane at once, and keeps what each of them has still to collect."""

    def __init__(self, vector: VectorEnv) -> None:
        self.vector, core = vector, vector.unwrapped
        self.is_shared = False
        self.actions: dict[int, Any] = {}
        self.outcomes: dict[int, Any] = {}
        self.shown: list[tuple[Any, dict[str, Any]]] = []
        self.restarting = np.zeros(vector.num_envs, bool)
        """The lanes that will spend the next step on their reset."""
        # Before Gymnasium 1.4, vectors of one class of environment share their metadata.
        mode = getattr(core, "autoreset_mode", None) or vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(mode)
        self._asked_masks = getattr(core, masks.METHOD, lambda: None)
        if (call := getattr(core, "call", None)) and all(call("has_wrapper_attr", masks.METHOD)):
            self._asked_masks = lambda: call(masks.METHOD)
        self._layout = ActionLayout(vector.single_action_space)
        self._first_seed: int | None = None
        self._first_actions: list[list[Any]] = []
        self._place = REPEATABLE_STEPS

    def reset(self, seed: int | None) -> None:
        if not self.shown:
            self._first_seed = seed
        self._place = 0 if seed is not None and seed == self._first_seed else REPEATABLE_STEPS
        self.actions, self.outcomes, self.restarting[:] = {}, {}, False
        self._show(*self.vector.reset(seed=seed))

    def step(self) -> None:
        space, asked, self.actions = self.vector.single_action_space, self.actions, {}
        actions = [asked[lane] if lane in asked else self._filler(lane) for lane in range(self.vector.num_envs)]
        if len(self._first_actions) == self._place < REPEATABLE_STEPS:
            self._first_actions.append(copy.deepcopy(actions))
        self._place += 1
        empty: Any = create_empty_array(space, len(actions))
        observations, rewards, terminated, truncated, info = self.vector.step(concatenate(space, actions, empty))
        ended = np.logical_or(terminated, truncated)
        self._show(observations, info)
        for lane in asked:
            observation, own_info = self.shown[lane]
            if ended[lane] and self._mode is AutoresetMode.SAME_STEP:
                final_masks = _masks_in(info.get("final_info", {}), len(actions))
                observation, own_info = info["final_obs"][lane], _info(final_masks, lane)
            outcome = copy.deepcopy((rewards[lane], terminated[lane], truncated[lane]))
            self.outcomes[lane] = observation, *outcome, own_info
        if self._mode is AutoresetMode.NEXT_STEP:
            self.restarting = ended
        elif self._mode is AutoresetMode.DISABLED and ended.any():
            before = self.shown
            self._show(*self.vector.reset(options={"reset_mask": ended}))
            self.shown = [new if over else old for old, new, over in zip(before, self.shown, ended, strict=True)]

    def _show(self, observations: Any, info: dict[str, Any]) -> None:
        found = _masks_in(info, self.vector.num_envs)
        if found is None:
            found = self._asked_masks()
        observations, found = copy.deepcopy((observations, found))
        each = list(iterate(self.vector.observation_space, observations))
        if found is None and isinstance(observations, dict) and masks.KEY in observations:
            found = [observation[masks.KEY] for observation in each]
        self.shown = [(observation, _info(found, lane)) for lane, observation in enumerate(each)]

    def _filler(self, lane: int) -> Any:
        """For a lane that nobody is playing: what it did the first time, or else a legal action."""
        if self._place < len(self._first_actions):
            return self._first_actions[self._place][lane]
        layout, mask = self._layout, None if self.restarting[lane] else self.shown[lane][1].get(masks.KEY)
        row = np.mean(layout.part.bounds, axis=0, dtype=float).ravel()
        if part := layout.discrete:
            legal: Any = read_masks(layout, [mask], 1)
            if layout.is_branched:
                digits: Any = [flags.argmax() for flags in split_by_dimension(part, legal[0])]
            else:
                digits = np.unravel_index(legal.argmax(), part.counts.ravel())
            row[~layout.is_control] = part.starts.ravel() + digits
        return layout.unpack(layout.rounded(row.reshape(1, *layout.part.shape)))[0]


class Lane(gym.Env):
    """One environment of a vector. The first can be played alone, and it resets and closes them all."""

    def __init__(self, shared: SharedVector, index: int = 0) -> None:
        self._shared, self._index, vector = shared, index, shared.vector
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space
        self.metadata, self.render_mode = vector.metadata, vector.render_mode

    def others(self, most: int) -> list["Lane"]:
        """To play them together, give each its action with `send_ahead` before any takes its step."""
        self._shared.is_shared = True
        return [Lane(self._shared, index) for index in range(1, min(most + 1, self._shared.vector.num_envs))]

    @property
    def is_restarting(self) -> bool:
        """Whether a reset now would take a step from the others."""
        return bool(self._shared.restarting[self._index])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if not self._index and (seed is not None or not self._shared.is_shared):
            self._shared.reset(seed)
        elif self.is_restarting:
            self._shared.step()
        return self._shared.shown[self._index]

    def send_ahead(self, action: Any) -> None:
        self._shared.actions[self._index] = action

    def step(self, action: Any) -> Any:
        if self._index not in self._shared.outcomes:
            self.send_ahead(action)
            self._shared.step()
        return self._shared.outcomes.pop(self._index)

    def render(self) -> Any:
        frames = self._shared.vector.render()
        return None if frames is None else frames[self._index]

    def close(self) -> None:
        if not self._index:
            self._shared.vector.close()


def _masks_in(info: dict[str, Any], lanes: int) -> list[Any] | None:
    """Gymnasium marks which lanes gave a key, and fills the others with zeros."""
    if (found := info.get(masks.KEY)) is None:
        return None
    given = info.get(f"_{masks.KEY}", [True] * lanes)
    if isinstance(found, dict):
        found = [mask_of_row(found, lane, lanes) for lane in range(lanes)]
    return [mask if has else None for mask, has in zip(found, given, strict=True)]


def _info(found: Any, lane: int) -> dict[str, Any]:
    return {} if found is None else {masks.KEY: found[lane]}
