"""The one boundary that every call into a user's environment passes."""

import shlex
import weakref
from collections.abc import Mapping
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from agentd.common.environments import masks
from agentd.common.environments.failures import RESET_FORM, STEP_FORM, EnvironmentFailed, NotMade, describe, failure
from agentd.common.environments.layers import Spectator
from agentd.common.terminal import say
from agentd_client import InvalidInput
from agentd_client.layout import Layout

# By the id of the environment behind each.
_OPEN: weakref.WeakValueDictionary[int, "Door"] = weakref.WeakValueDictionary()


class Door(Spectator):
    """Gives what Gymnasium's contract promises, with any mask in `info`, or raises `EnvironmentFailed`."""

    mask_source: str | None = None
    """Where the latest mask came from."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = spaces_of(env)
        _check_observable(self.observation_space)
        self.takes_masks = not all(part.is_box for part in Layout(self.action_space).parts)
        self._other_masks = masks.find(env) if self.takes_masks else None
        _OPEN[id(self.unwrapped)] = self

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        try:
            result = self.env.reset(seed=seed) if options is None else self.env.reset(seed=seed, options=options)
        except BaseException as error:
            raise failure("reset", error) from None
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise EnvironmentFailed(f"the environment's reset returned no info dict; {RESET_FORM}")
        return result[0], self._with_mask(*result)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            result = self.env.step(action)
        except BaseException as error:
            raise failure("step", error) from None
        try:
            observation, reward, terminated, truncated, info = result
            terminated, truncated = bool(terminated), bool(truncated)
        except (TypeError, ValueError, RuntimeError):
            raise _bad_step(result) from None
        if type(info) is not dict and not isinstance(info, Mapping):
            raise EnvironmentFailed(f"the environment's step returned {info!r:.40} as its info; return a dict")
        # After the end there is no action to choose, and asking for a mask might fail.
        if self.takes_masks and not terminated:
            info = self._with_mask(observation, info)
        return observation, reward if type(reward) is float else reward_of(reward), terminated, truncated, info

    def render(self) -> Any:
        try:
            return self.env.render()
        except BaseException as error:
            raise failure("render", error) from None

    def close(self) -> None:
        _OPEN.pop(id(self.unwrapped), None)
        close(self.env)

    def _with_mask(self, observation: Any, info: Any) -> Any:
        if self.takes_masks and info.get(masks.KEY) is not None:
            self.mask_source = masks.IN_INFO
        elif source := self._other_masks:
            try:
                info = {**info, masks.KEY: source.read(observation)}
            except BaseException as error:
                raise failure(source.name, error) from None
            self.mask_source = source.name
        return info


def check_unused(env: gym.Env, name: str) -> None:
    """Two players of one instance would silently spoil each other's episodes."""
    if id(env.unwrapped) in _OPEN:
        raise NotMade(f"{name} gave an instance that is already in use")


def close(env: Any) -> None:
    """The work is done by now, so a failure is only a warning."""
    try:
        env.close()
    except (Exception, SystemExit) as error:
        _say_once(f"warning: the environment's close failed: {describe(error)}")


def spaces_of(env: gym.Env) -> tuple[gym.Space, gym.Space]:
    for name in ("observation_space", "action_space"):
        if not isinstance(space := getattr(env, name, None), gym.Space):
            problem = f"has no {name}" if space is None else f"has a {type(space).__name__} as its {name}"
            raise InvalidInput(f"the environment {problem}; set self.{name} to one of gymnasium.spaces in __init__")
    return env.observation_space, env.action_space


def reward_of(given: Any) -> float:
    """Takes a number, or any array, tensor or list of one."""
    try:
        return float(given.item() if hasattr(given, "item") else np.asarray(given).item())
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise EnvironmentFailed(
            f"the environment's step returned the reward {given!r:.60}; return one number, "
            "such as a weighted sum of several, or add a --wrapper that does"
        ) from None


@cache
def _say_once(line: str) -> None:
    say(line)


def _bad_step(result: Any) -> EnvironmentFailed:
    if not isinstance(result, tuple | list):
        return EnvironmentFailed(f"the environment's step returned {result!r:.40}; {STEP_FORM}")
    if len(result) != 5:
        return EnvironmentFailed(f"the environment's step returned {len(result)} values; {STEP_FORM}")
    flags = f"terminated={result[2]!r:.40} and truncated={result[3]!r:.40}"
    return EnvironmentFailed(f"the environment's step returned {flags}; return one bool for each")


def _check_observable(space: gym.Space) -> None:
    """Names the part of a Dict that no agent can read, such as MiniGrid's mission."""
    if not isinstance(space, gym.spaces.Dict):
        return
    problems = {}
    for key, part in space.spaces.items():
        try:
            Layout(part)
        except InvalidInput as error:
            problems[key] = error
    for key, problem in problems.items():
        kept = [other for other in space.spaces if other not in problems]
        wrapper = shlex.quote(f"gymnasium.wrappers:FilterObservation,filter_keys={kept}".replace("'", '"'))
        way_out = f"Leave it out with --wrapper {wrapper}" if kept else "Turn it into numbers with a --wrapper"
        raise InvalidInput(f"the observation's part {key!r} cannot be read: {problem}. {way_out}")
