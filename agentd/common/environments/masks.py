"""Finds the action masks that an environment offers outside `info`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from agentd.common.environments.layers import Spectator, layers

KEY, METHOD = "action_mask", "action_masks"
IN_INFO = f'info["{KEY}"]'


class MaskSource(NamedTuple):
    name: str
    read: Callable[[Any], Any]
    """From the latest observation to its mask."""


def find(env: gym.Env) -> MaskSource | None:
    """sb3-contrib's method, or else a part of a Dict observation. Either may be under wrappers."""
    stack = list(layers(env))
    if (owner := next((layer for layer in stack if hasattr(layer, METHOD)), None)) is not None:
        if callable(method := getattr(owner, METHOD)):
            return MaskSource(f"{METHOD}()", lambda _: method())
        return MaskSource(METHOD, lambda _: getattr(owner, METHOD))
    parts = {depth: space[KEY] for depth, layer in enumerate(stack) if (space := _masked_space(layer))}
    if not parts:
        return None
    # An outer wrapper may narrow the mask. One that changes its shape, such as by stacking, no longer has a mask.
    depth = min(depth for depth, part in parts.items() if part.shape == parts[max(parts)].shape)
    name = f'observation["{KEY}"]'
    if not depth:
        return MaskSource(name, lambda observation: observation[KEY])
    stack[depth - 1].env = tap = _Tap(stack[depth])  # type: ignore[attr-defined]
    return MaskSource(name, lambda _: tap.observed[KEY])


def _masked_space(env: gym.Env) -> gym.spaces.Dict | None:
    space = getattr(env, "observation_space", None)
    return space if isinstance(space, gym.spaces.Dict) and KEY in space.spaces else None


class _Tap(Spectator):
    """Sees the observation before the next wrapper flattens, filters or stacks it."""

    observed: Any = None

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self.observed = result[0]
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.observed = result[0]
        return result

    def __getattr__(self, name: str) -> Any:
        """That wrapper may use any attribute of what it was given to wrap."""
        return getattr(object.__getattribute__(self, "env"), name)
