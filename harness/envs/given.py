"""An environment that Python code hands over: a function that makes one, or an instance."""

from dataclasses import dataclass, field
from typing import Any, Self

import gymnasium as gym

from agentd.common.environments import vectors
from agentd.common.environments.layers import Spectator, layers
from agentd.common.environments.loading import Source
from agentd_client import InvalidInput
from harness.envs.task import Task

_INSTANCES = gym.Env, gym.vector.VectorEnv


@dataclass(frozen=True)
class GivenTask(Task):
    """Its name is only shown and stored."""

    given: Any = None
    spare: list[Any] = field(default_factory=list)
    """An instance that was made to learn the name, until it is needed."""

    @classmethod
    def of(cls, given: Any, options: Source) -> Self:
        spare, name = [], getattr(given, "__name__", "")
        if isinstance(given, _INSTANCES):
            if options.arguments:
                raise InvalidInput("env_args cannot change an environment that is already made; pass its class")
            name = _name_of(given)
        elif not callable(given):
            kinds = "a name, a gymnasium.Env, or a function that makes one"
            raise InvalidInput(f"env must be {kinds}, not a {type(given).__name__}")
        elif not name.isidentifier():
            # Otherwise the agents of all lambdas would share one default name.
            spare = [given(**options.arguments)]
            name = _name_of(spare[0])
        fields: dict[str, Any] = {**vars(options), "name": name}
        return cls(**fields, given=given, spare=spare)

    @property
    def short(self) -> None:
        """It may differ in any way from the task whose id it has."""
        return None

    @property
    def is_instance(self) -> bool:
        return isinstance(self.given, _INSTANCES)

    def most_workers(self, asked: int | None, default: int) -> int:
        """None by default: whatever the caller's function records would stay in the worker."""
        return 0 if self.is_instance else asked or 0

    def _make(self) -> Any:
        if self.is_instance:
            return _Borrowed(self.given)
        return self.spare.pop() if self.spare else self.given(**self.arguments)


class _Borrowed(Spectator):
    """Leaves the user's instance open, and its wrappers as they were: the harness lifts limits and taps masks."""

    def __init__(self, env: Any) -> None:
        super().__init__(env if isinstance(env, gym.Env) else vectors.Lane(vectors.SharedVector(env)))
        self._before = [
            (layer, name, vars(layer)[name])
            for layer in layers(self.env)
            for name in ("env", "_max_episode_steps")
            if isinstance(layer, gym.Wrapper) and name in vars(layer)
        ]

    def close(self) -> None:
        for layer, name, value in self._before:
            setattr(layer, name, value)


def _name_of(env: Any) -> str:
    core = getattr(env, "unwrapped", env)
    return getattr(getattr(core, "spec", None), "id", None) or type(core).__name__
