"""What `--env` names, as the harness makes, names and records it."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from agentd.common.environments import atari
from agentd.common.environments.failures import NotMade
from agentd.common.environments.loading import Source
from agentd_client import LimitExceeded, limits
from harness.envs.environment import Environment

_ADDRESS_PREFIXES = ("grpc://", "tls://", "unix:")
_WRAPPERS, _HISTORY = "--wrapper", "--history"


class Task(Source):
    """A source, which may also be a server's address."""

    @classmethod
    def from_record(cls, name: str, recorded: dict[str, Any], max_steps: int | None) -> Self:
        arguments = dict(recorded)
        wrappers, history = arguments.pop(_WRAPPERS, ()), arguments.pop(_HISTORY, 1)
        return cls(name, arguments, max_steps, tuple(wrappers), history)

    @property
    def recorded(self) -> dict[str, Any]:
        """The constructor's arguments, and any wrapping under the names of its flags."""
        wrapping = {_WRAPPERS: list(self.wrappers), _HISTORY: self.history if self.history > 1 else None}
        plain = json.loads(json.dumps(self.arguments, default=_kind))
        return plain | {flag: value for flag, value in wrapping.items() if value}

    @property
    def is_remote(self) -> bool:
        return self.name.lower().startswith(_ADDRESS_PREFIXES)

    @property
    def is_file(self) -> bool:
        return super().is_file and not self.is_remote

    @property
    def is_instance(self) -> bool:
        """Whether it is one environment that is already made, so that there can be no second."""
        return False

    def most_workers(self, asked: int | None, default: int) -> int:
        """How many other processes may make it."""
        return default if asked is None else asked

    @property
    def is_atari(self) -> bool:
        return atari.is_game(self.name)

    @property
    def settings(self) -> dict[str, Any]:
        """What a new agent for this task has by default, beyond its recipe."""
        return {"clip_rewards": True} if self.is_atari else {}

    def labels(self, env: Environment) -> dict[str, str]:
        """What an agent keeps of the task that it was made for."""
        arguments = json.dumps(self.arguments, sort_keys=True, default=_kind) if self.arguments else None
        labels = {"env": self.label, "env_args": arguments, "wrapping": self.wrapping, "served": env.served}
        return {key: text for key, text in labels.items() if text}

    @property
    def slug(self) -> str:
        return slug(Path(self.name).name.replace(".py:", ":") if self.is_file else self.label)

    def make(self) -> Environment:
        if self.is_remote:
            from harness.envs.remote.environment import RemoteEnvironment

            return RemoteEnvironment(self)
        return Environment(self.build(), self.max_steps)

    def other_lanes(self, first: Environment) -> list[Environment]:
        """The rest of a vector environment. They close with the first."""
        lanes = first.lane.others(limits.LANES - 1) if first.lane else []
        return [Environment(self.build(lane), self.max_steps) for lane in lanes]

    @contextmanager
    def instances(self, count: int, beside: int = 0) -> Iterator[list[Environment]]:
        """`beside` says how many are open already."""
        if count + beside > limits.LANES:
            raise LimitExceeded(f"--envs may be at most {limits.LANES:,}")
        if count + beside > 1 and count and self.is_instance:
            raise LimitExceeded("an instance plays one episode at a time; for more, pass a function that makes one")
        with ExitStack() as stack:
            made: list[Environment] = []
            try:
                while len(made) < count:
                    made.append(stack.enter_context(closing(self.make())))
            except NotMade as error:
                if made or beside:
                    raise NotMade(f"{error}; if only one instance may run, pass --envs 1") from None
                raise
            yield made


def _kind(value: Any) -> Any:
    """Python callers may pass any object to a constructor."""
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def slug(text: str) -> str:
    """Fit for an agent's name."""
    return re.sub(r"[^A-Za-z0-9._]+", "-", text)[-limits.NAME_LENGTH :].strip("-._")
