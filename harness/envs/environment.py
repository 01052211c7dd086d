"""An environment as the harness's loops use it."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from agentd.common.environments import masks
from agentd.common.environments.door import Door
from agentd.common.environments.layers import lift_time_limit, passes_actions_on, time_limit
from agentd.common.environments.vectors import Lane
from harness.envs.seeding import Opening

# Episodes of an environment that has no time limit are cut here.
STEP_CAP = 10_000


class Environment:
    """The loops cut its episodes at `limit`. It can run on past that, unless one of its wrappers might notice."""

    served: str | None = None
    """What a remote environment's server calls it. To be compared and shown, never made."""
    identity: str | None = None
    """All that a remote environment's server tells of it, since its address alone may come to mean another."""
    send_ahead: Callable[[Any], None] | None = None
    """Starts the next `step`, where steps of several environments can overlap."""

    def __init__(self, env: gym.Env, max_steps: int | None) -> None:
        self._door = env if isinstance(env, Door) else Door(env)
        self.env: gym.Env = self._door
        self._stand_in: Any = None
        self.observation_space, self.action_space = env.observation_space, env.action_space
        lifted = lift_time_limit(self._door)
        # A limit that stays in place ends episodes itself, and its wrappers may count steps differently.
        self.limit: int = max_steps or lifted or max(STEP_CAP, time_limit(env) or 0)
        self.is_capped = bool(max_steps or not lifted)
        self._takes_masks = self._door.takes_masks
        self._started: tuple[int, tuple[Any, Any]] | None = None
        self.opening = Opening(self.observation_space)
        self.lane = env.unwrapped if isinstance(env.unwrapped, Lane) and passes_actions_on(env) else None
        """Its place in a vector environment, if the other lanes can be played beside it."""
        if self.lane:
            self.send_ahead = self.lane.send_ahead

    @property
    def mask_source(self) -> str | None:
        """Where its action masks come from, once it has given one."""
        return self._door.mask_source

    @property
    def can_move(self) -> bool:
        """Not if its steps overlap already, or if something here watches them."""
        return self.env is self._door and not self.send_ahead

    def move_to(self, stand_in: Any, at_once: bool) -> None:
        """Hands over to an instance in a worker, now or at the next reset."""
        self._stand_in = stand_in
        if at_once:
            self.env.close()
            self.env, self.send_ahead = stand_in, stand_in.send_ahead

    def start_early(self, seed: int) -> None:
        """Makes the next `reset` with this seed now, which shows whether there are masks."""
        self._started = seed, self.reset(seed)

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        """The observation and its action mask, if it has one."""
        started, self._started = self._started, None
        if started and started[0] == seed:
            return started[1]
        if self._stand_in and self.env is self._door:
            self.move_to(self._stand_in, at_once=True)
        observation, info = self.env.reset(seed=seed)
        if self.opening.has_room:
            self.opening.add_reset(seed, observation)
        return observation, info.get(masks.KEY) if self._takes_masks else None

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Any]:
        outcome = self.opening.step(self.env, action) if self.opening.has_room else self.env.step(action)
        observation, reward, terminated, truncated, info = outcome
        return observation, reward, terminated, truncated, info.get(masks.KEY) if self._takes_masks else None

    def is_repeatable(self) -> bool:
        """Whether its first seed and actions give the same again. This abandons any running episode."""
        return self.opening.repeats_in(self._stand_in or self._door)

    def close(self) -> None:
        self.env.close()
