"""The one loader: from `--env`, `--env-arg`, `--wrapper`, `--history` and `--max-steps` to an environment."""

import copy
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import gymnasium as gym
from gymnasium.wrappers import FrameStackObservation, TimeLimit, TransformObservation

from agentd.common.environments import door, registered, vectors
from agentd.common.environments.door import Door
from agentd.common.environments.failures import NotMade, describe
from agentd.common.environments.layers import set_time_limit, time_limit
from agentd.common.environments.names import SHORT_NAMES, ShortName
from agentd.common.importing import import_callable
from agentd.common.options import pairs
from agentd_client import AgentError, InvalidInput


@dataclass(frozen=True)
class Source:
    """A short name, a Gymnasium id, module:Id or file.py:factory, with all that changes the environment."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    wrappers: tuple[str, ...] = ()
    """Each is module:Class[,key=value]..., and the innermost is first."""
    history: int = 1

    @classmethod
    def named(
        cls,
        text: str,
        arguments: dict[str, Any] | None = None,
        max_steps: int | None = None,
        wrappers: Sequence[str] | None = None,
        history: int | None = None,
    ) -> Self:
        text = text.strip()
        name = text.lower() if text.lower() in SHORT_NAMES else text
        return cls(name, arguments or {}, max_steps, tuple(map(str.strip, wrappers or ())), history or 1)

    @property
    def label(self) -> str:
        """The same for a short name and its id."""
        identifier = self.name.removeprefix("harness.envs:")
        return next((name for name, short in SHORT_NAMES.items() if short.id == identifier), self.name)

    @property
    def short(self) -> ShortName | None:
        return SHORT_NAMES.get(self.label)

    @property
    def is_file(self) -> bool:
        return ".py:" in self.name

    @property
    def wrapping(self) -> str:
        """The flags that wrap it, as they would be typed."""
        flags = [word for wrapper in self.wrappers for word in ("--wrapper", wrapper)]
        return shlex.join(flags + ["--history", str(self.history)] * (self.history > 1))

    def build(self, given: gym.Env | None = None) -> Door:
        """With its time limit in place. An environment that is `given` stands in for the name."""
        env, doing = given, f"make {self.name}"
        try:
            # Wrappers are imported first, since their package may be what registers the id.
            wrappers = []
            for text in self.wrappers:
                doing = f"load --wrapper {text}"
                wrappers.append(_wrapper(text))
            doing = f"make {self.name}"
            made = _single(self._make() if given is None else given, self.name)
            door.check_unused(made, self.name)
            door.spaces_of(env := made)
            env = self._limited(env)
            for text, wrap in zip(self.wrappers, wrappers, strict=True):
                doing = f"apply --wrapper {text}"
                env = _single(wrap(env), f"--wrapper {text}")
            doing = f"make {self.name}"
            return Door(_with_history(env, self.history))
        except BaseException as error:
            if env is not None:
                door.close(env)
            if isinstance(error, AgentError | KeyboardInterrupt):
                raise
            raise NotMade(f"cannot {doing}: {describe(error)}") from None

    def _make(self) -> Any:
        if self.is_file:
            return import_callable(self.name)(**self.arguments)
        return registered.make(self.short.id if self.short else self.name, self.arguments)

    def _limited(self, env: gym.Env) -> gym.Env:
        """As with Gymnasium's `max_episode_steps`, wrappers see the new limit as `truncated`."""
        if self.max_steps and not time_limit(env):
            return TimeLimit(env, self.max_steps)
        if self.max_steps:
            set_time_limit(env, self.max_steps)
        return env


def _wrapper(text: str) -> Callable[[gym.Env], Any]:
    # A value may have commas of its own, as in shape=(84,84).
    name, *arguments = re.split(r",(?=\s*[\w-]+\s*=)", text)
    if not re.fullmatch(r"[^.].*:\w+|.+\.py:\w+", name.strip()):
        raise InvalidInput(
            f"--wrapper takes module:Class[,key=value], as in gymnasium.wrappers:FlattenObservation, not {text!r}"
        )
    return partial(import_callable(name.strip()), **pairs(arguments, "--wrapper"))


def _single(made: Any, maker: str) -> gym.Env:
    if isinstance(made, gym.vector.VectorEnv):
        return vectors.Lane(vectors.SharedVector(made))
    if not isinstance(made, gym.Env):
        kind = type(made).__name__
        raise InvalidInput(f"{maker} gave a {kind}, not a gymnasium.Env; return an instance of a subclass of that")
    return made


def _with_history(env: gym.Env, length: int) -> gym.Env:
    if length == 1:
        return env
    # The stack keeps what it is given, and an environment may write every observation into one buffer.
    return FrameStackObservation(TransformObservation(env, copy.deepcopy, env.observation_space), length)
