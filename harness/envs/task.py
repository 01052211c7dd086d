"""From `--env` and `--env-arg` to environments."""

import difflib
import importlib.util
import math
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from agentd_client import AgentError, InvalidInput, TimedOut, Unreachable, limits
from harness.envs import atari, minatar
from harness.envs.names import SHORT_NAMES, ShortName

# Episodes of an environment that has no time limit are cut here.
STEP_CAP = 10_000
_ADDRESS_PREFIXES = ("grpc://", "tls://", "unix:")
# A lost server is no fault of the episode, so no loop may take it for one.
_LOST = (Unreachable, TimedOut)


class EnvironmentFailed(AgentError):
    """The user's environment raised an exception."""

    def __init__(self, doing: str, error: Exception) -> None:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        traced = f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno})"
        super().__init__(f"{doing}: {error if isinstance(error, AgentError) else traced}")


class Spectator(gym.Wrapper):
    """A wrapper that changes nothing about the task."""


def reward_of(given: Any) -> float:
    return float(given.item() if hasattr(given, "item") else given)


def lift_time_limit(env: gym.Env) -> int | None:
    """Lets episodes run on past the limit, and says what it was."""
    lifted = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, TimeLimit):
            lifted.append(env._max_episode_steps)
            env._max_episode_steps = math.inf  # type: ignore[assignment]
        env = env.env
    return min(lifted, default=None)


class Environment:
    """An environment whose time limit the harness applies itself, so that it can run on past it."""

    is_repeatable = True
    served: str | None = None
    """What a remote environment's server calls it. To be compared and shown, never made."""
    identity: str | None = None
    """All that a remote environment's server tells of it, since its address alone may come to mean another."""
    send_ahead: Callable[[Any], None] | None = None
    """Starts the next `step`, where steps of several environments can overlap."""

    def __init__(self, env: gym.Env, max_steps: int | None) -> None:
        self.env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        own_limit = lift_time_limit(env)
        self.limit: int = max_steps or own_limit or STEP_CAP
        self.is_capped = bool(max_steps or not own_limit)
        self._takes_masks = not isinstance(env.action_space, gym.spaces.Box)

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        """The observation and its action mask, if it has one."""
        try:
            observation, info = self.env.reset(seed=seed)
            return observation, info.get("action_mask") if self._takes_masks else None
        except _LOST:
            raise
        except Exception as error:
            raise EnvironmentFailed("the environment's reset failed", error) from None

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
            mask = info.get("action_mask") if self._takes_masks else None
            return observation, reward_of(reward), bool(terminated), bool(truncated), mask
        except _LOST:
            raise
        except Exception as error:
            raise EnvironmentFailed("the environment's step failed", error) from None

    def close(self) -> None:
        self.env.close()


@dataclass(frozen=True)
class Task:
    """A short name, a Gymnasium id, module:Id, file.py:factory or a server's address, with its arguments."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None

    @classmethod
    def named(cls, text: str, arguments: dict[str, Any] | None = None, max_steps: int | None = None) -> "Task":
        text = text.strip()
        return cls(text.lower() if text.lower() in SHORT_NAMES else text, arguments or {}, max_steps)

    @property
    def label(self) -> str:
        """The same for a short name and its id."""
        identifier = self.name.removeprefix("harness.envs:")
        return next((name for name, short in SHORT_NAMES.items() if short.id == identifier), self.name)

    @property
    def is_remote(self) -> bool:
        return self.name.lower().startswith(_ADDRESS_PREFIXES)

    @property
    def is_file(self) -> bool:
        return ".py:" in self.name and not self.is_remote

    @property
    def is_atari(self) -> bool:
        return self.name.removeprefix("ale_py:").startswith(atari.PREFIX)

    @property
    def settings(self) -> dict[str, Any]:
        """What a new agent for this task has by default, beyond its recipe."""
        return {"clip_rewards": True} if self.is_atari else {}

    @property
    def short(self) -> ShortName | None:
        return SHORT_NAMES.get(self.label)

    @property
    def slug(self) -> str:
        return slug(Path(self.name).name.replace(".py:", ":") if self.is_file else self.label)

    def make(self) -> Environment:
        if self.is_remote:
            from harness.envs.remote.environment import RemoteEnvironment

            return RemoteEnvironment(self)
        return Environment(self.build(), self.max_steps)

    def build(self) -> gym.Env:
        """A local environment as its author made it, with its time limit in place."""
        try:
            env = self._factory()(**self.arguments)
        except AgentError:
            raise
        except Exception as error:
            raise EnvironmentFailed(f"cannot make {self.name}", error) from None
        if not isinstance(env, gym.Env):
            raise InvalidInput(f"{self.name} gave a {type(env).__name__}, not a gymnasium.Env")
        return env

    @contextmanager
    def instances(self, count: int) -> Iterator[list[Environment]]:
        with ExitStack() as stack:
            yield [stack.enter_context(closing(self.make())) for _ in range(count)]

    def _factory(self) -> Callable[..., Any]:
        source, _, attribute = self.name.rpartition(":")
        if not source.endswith(".py"):
            return self._make_registered
        factory = getattr(_load_file(Path(source).expanduser().resolve()), attribute, None)
        if not callable(factory):
            raise InvalidInput(f"{source} defines no function or class {attribute!r}")
        return factory

    def _make_registered(self, **arguments: Any) -> gym.Env:
        identifier = self.short.id if self.short else self.name
        if identifier.startswith("MinAtar/"):
            minatar.register()
        elif self.is_atari:
            atari.register()
        elif ":" in identifier and "" not in sys.path:
            # As `python -m` would, find a module in the current folder.
            sys.path.append("")
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*is out of date")
                make: Any = atari.make if self.is_atari else gym.make
                env = make(identifier, **{"disable_env_checker": True, **arguments})
        except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv):
            raise self._unknown() from None
        except gym.error.Error as error:
            # Gymnasium's own advice, on some of its versions, needs a compiler.
            if isinstance(error, gym.error.DependencyNotInstalled) and "box2d" in str(error).lower():
                advice = "in agentd's source folder, pip install '.[box2d]'"
                raise InvalidInput(f"{self.name} needs the box2d extra: {advice}") from None
            if "Malformed" in str(error):
                raise self._unknown() from None
            raise
        return minatar.FreshEpisodes(env) if identifier.startswith("MinAtar/") else env

    def _unknown(self) -> InvalidInput:
        known = {name.lower(): name for name in (*gym.registry, *SHORT_NAMES)}
        nearest = difflib.get_close_matches(self.name.lower()[:100], known, n=1)
        hint = f"did you mean {known[nearest[0]]}? " if nearest else ""
        return InvalidInput(f"unknown environment {self.name!r}; {hint}`harness envs` shows what --env takes")


def slug(text: str) -> str:
    """Fit for an agent's name."""
    return re.sub(r"[^A-Za-z0-9._]+", "-", text)[-limits.NAME_LENGTH :].strip("-._")


@cache
def _load_file(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"_environment_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InvalidInput(f"there is no file {path}")
    # As when it runs as a script, the file may import its neighbours.
    sys.path.append(str(path.parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
