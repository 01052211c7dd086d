"""Networks, encoders and target rules that users bring. docs/extending.md shows one of each.

Only whoever starts a process loads plug-ins. A name from a client or a stored file is only ever looked up here.
"""

import re
from collections.abc import Callable
from typing import Any

from agentd_client.errors import InvalidInput


class Shelf:
    """The registered functions of one kind."""

    def __init__(self, kind: str, built_in: tuple[str, ...]) -> None:
        self.kind, self.built_in = kind, built_in
        self.registered: dict[str, Callable[..., Any]] = {}

    def add(self, name: str, function: Callable[..., Any]) -> None:
        """A later function replaces an earlier one of the same name, so that a notebook's cell can be run twice."""
        if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_-]{0,47}", name)):
            raise InvalidInput(f"{name!r:.60} cannot name a {self.kind}; use lower-case letters, digits, '_' and '-'")
        if name in self.built_in:
            raise InvalidInput(f"{name!r} is a built-in {self.kind}; choose another name")
        if not callable(function):
            raise InvalidInput(f"the {self.kind} {name!r} must be a function or a class")
        self.registered[name] = function

    def find(self, name: str) -> Callable[..., Any]:
        if name not in self.registered:
            known = ", ".join([*self.built_in, *self.registered])
            raise InvalidInput(
                f"the {self.kind} {name!r:.60} needs the plug-in that registers it; load that with --plugin FILE "
                f"where the agent is hosted (this process has {known})"
            )
        return self.registered[name]


NETWORKS, ENCODERS = Shelf("network", ("dense",)), Shelf("encoder", ("parts", "flat"))
RULES = Shelf("rule", ("averaged", "maxmin", "self-correcting", "softmax", "weighted-double", "redq", "ebql", "adaeq"))


def register_network(name: str, factory: Callable[[int, int], Any]) -> None:
    """`factory(inputs, outputs)` makes a torch module from [batch, inputs] to [batch, outputs], for `network=NAME`."""
    NETWORKS.add(name, factory)


def register_encoder(name: str, factory: Callable[[Any], Any]) -> None:
    """`factory(observation_space)` makes a torch module that gives [batch, features], for `encoder=NAME`."""
    ENCODERS.add(name, factory)


def register_rule(name: str, rule: Callable[[Any], Any]) -> None:
    """`rule(values)` gives V(s'), [batch], for the algorithms NAME-dqn and NAME-ddpg.

    `values.target` and `values.online` are tensors of [members, batch, actions].
    """
    RULES.add(name, rule)
