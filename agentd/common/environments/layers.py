"""An environment's stack of wrappers, and the time limits in it."""

import math
from collections.abc import Iterator

import gymnasium as gym
from gymnasium import wrappers

# These hand `truncated` on without reading it, and take one step for each of theirs.
_BLIND_STEPS = {
    kind.step
    for kind in (
        gym.Wrapper,
        gym.ActionWrapper,
        gym.ObservationWrapper,
        gym.RewardWrapper,
        wrappers.FrameStackObservation,
        wrappers.OrderEnforcing,
        wrappers.PassiveEnvChecker,
        wrappers.TimeLimit,
    )
}


class Spectator(gym.Wrapper):
    """A wrapper that changes nothing about the task."""


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """From the outermost wrapper to the environment itself."""
    yield env
    while isinstance(env, gym.Wrapper):
        env = env.env
        yield env


def passes_actions_on(env: gym.Env) -> bool:
    """Whether each step reaches the environment itself, once and unchanged, and no wrapper ends an episode."""
    passive = Spectator, gym.ObservationWrapper, gym.RewardWrapper, wrappers.FrameStackObservation
    return all(isinstance(layer, passive) for layer in layers(env) if isinstance(layer, gym.Wrapper))


def time_limit(env: gym.Env) -> int | None:
    return min((layer._max_episode_steps for layer in _time_limits(env)), default=None)


def set_time_limit(env: gym.Env, steps: float) -> None:
    for layer in _time_limits(env):
        layer._max_episode_steps = steps  # type: ignore[assignment]


def lift_time_limit(env: gym.Env) -> int | None:
    """Lets episodes run on past the limit, and says what it was. None if a wrapper might notice, so it stays."""
    stack, limits = list(layers(env)), _time_limits(env)
    if not (limits and all(map(_is_blind, stack[: stack.index(limits[-1]) + 1]))):
        return None
    limit = time_limit(env)
    set_time_limit(env, math.inf)
    return limit


def _time_limits(env: gym.Env) -> list[wrappers.TimeLimit]:
    return [layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]


def _is_blind(wrapper: gym.Env) -> bool:
    # Running statistics would carry the extra steps into the next episode.
    keeps_statistics = isinstance(wrapper, wrappers.NormalizeObservation)
    return isinstance(wrapper, Spectator) or (type(wrapper).step in _BLIND_STEPS and not keeps_statistics)
