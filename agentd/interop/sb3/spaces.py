"""A model's spaces are pickled, so its environment's are used, once they match the text beside the pickle."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agentd_client.errors import InvalidInput
from agentd_client.layout import Layout

_FIELDS = {
    "Box": ("_shape", "low", "high"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start"),
    "MultiBinary": ("n",),
    "Dict": ("spaces",),
}
# A Dict's key or the name of a space, or else a number that is not the end of a word such as float32.
_TOKEN = re.compile(r"('[^']*'|Box|\w*Discrete|MultiBinary)|(?<![\w.])(-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?))")
# Environments state "unbounded" both as infinity and as float32's largest number.
_UNBOUNDED = 1e38


def is_picture(space: Space) -> bool:
    """By the rule of Stable-Baselines3, which scales these to [0, 1]."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return bool((space.low == 0).all() and (space.high == 255).all())


def check_spaces(data: Mapping[str, Any], observation_space: Space, action_space: Space) -> Space:
    """Returns the observation space as the model saw it, which may be with its pictures' channels moved first."""
    parts = [*Layout(observation_space).parts, *Layout(action_space).parts]
    if any(part.starts.any() for part in parts):
        raise InvalidInput("Stable-Baselines3 ignores a discrete space's `start`; use a wrapper that counts from 0")
    saved = _in_current_terms(data["observation_space"])
    _check(_in_current_terms(data["action_space"]), action_space, "action")
    if _matches(saved, transposed := _channels_first(observation_space)):
        return transposed
    if not _has_gained_bounds(saved, observation_space):
        _check(saved, observation_space, "observation")
    return observation_space


def _channels_first(space: Space) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _channels_first(child)) for key, child in space.spaces.items()])
    if is_picture(space) and np.argmin(shape := space.shape or ()):
        return spaces.Box(0, 255, (shape[2], *shape[:2]), np.uint8)
    return space


def _in_current_terms(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Early versions of Gym wrote `shape` for `_shape`."""
    return {"_shape" if key == "shape" else key: value for key, value in saved.items()}


def _has_gained_bounds(saved: Mapping[str, Any], space: Space) -> bool:
    """Gym left some vectors unbounded, such as LunarLander's, for which Gymnasium states bounds."""
    if not (saved[":type:"] == "<class 'gym.spaces.box.Box'>" and isinstance(space, spaces.Box)):
        return False
    return len(space.shape) == 1 and _matches(saved, spaces.Box(-np.inf, np.inf, space.shape))


def _check(saved: Mapping[str, Any], space: Space, role: str) -> None:
    if not _matches(saved, space):
        kind = _kind(saved)
        fields = ", ".join(f"{key.strip('_')} {saved[key]!s:.150}" for key in _FIELDS.get(kind, ()) if key in saved)
        raise InvalidInput(
            f"the model's {role} space is {kind}({fields}), but the environment's is {space!s:.300}; "
            "name the environment that it was trained on, with its wrappers, as in --env file.py:factory"
        )


def _kind(saved: Mapping[str, Any]) -> str:
    return saved[":type:"].removesuffix("'>").rpartition(".")[2]


def _matches(saved: Mapping[str, Any], space: Space) -> bool:
    kind = _kind(saved)
    if kind not in _FIELDS or not isinstance(space, getattr(spaces, kind)):
        return False
    # Older versions of the spaces have no `start`.
    fields = [key for key in _FIELDS[kind] if key in saved or key != "start"]
    return all(_same(_tokens(saved[key]), _tokens(getattr(space, key))) for key in fields)


def _tokens(value: object) -> list[str | float]:
    return [word or max(-_UNBOUNDED, min(_UNBOUNDED, float(number))) for word, number in _TOKEN.findall(str(value))]


def _same(ours: list[Any], theirs: list[Any]) -> bool:
    """To the digits that numpy prints."""
    return len(ours) == len(theirs) and all(
        math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-7) if type(one) is type(other) is float else one == other
        for one, other in zip(ours, theirs, strict=True)
    )
