"""Networks, encoders and target rules that users bring. docs/extending.md shows one of each.

Only whoever starts a process loads plug-ins. A name from a client or a stored file is only ever looked up here.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

VARIABLE, ENTRY_POINTS = "AGENTD_PLUGINS", "agentd.plugins"


def _refusal(message: str) -> Exception:
    # Late, since `import agentd` and `--help` should not wait for the client.
    from agentd_client import InvalidInput

    return InvalidInput(message)


class Shelf:
    """The registered functions of one kind."""

    def __init__(self, kind: str, built_in: tuple[str, ...]) -> None:
        self.kind, self.built_in = kind, built_in
        self.registered: dict[str, Callable[..., Any]] = {}

    def add(self, name: str, function: Callable[..., Any]) -> None:
        """A later function replaces an earlier one of the same name, so that a notebook's cell can be run twice."""
        if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_-]{0,47}", name)):
            raise _refusal(f"{name!r:.60} cannot name a {self.kind}; use lower-case letters, digits, '_' and '-'")
        if name in self.built_in:
            raise _refusal(f"{name!r} is a built-in {self.kind}; choose another name")
        if not callable(function):
            raise _refusal(f"the {self.kind} {name!r} must be a function or a class")
        self.registered[name] = function

    def find(self, name: str) -> Callable[..., Any]:
        if name not in self.registered:
            known = ", ".join([*self.built_in, *self.registered])
            raise _refusal(
                f"the {self.kind} {name!r:.60} needs the plug-in that registers it; load that with --plugin FILE "
                f"where the agent is hosted (this process has {known})"
            )
        return self.registered[name]


NETWORKS, ENCODERS = Shelf("network", ("dense",)), Shelf("encoder", ("parts", "flat"))
_ENSEMBLE_RULES = "averaged", "maxmin", "weighted-double", "redq", "ebql", "adaeq", "order", "aeq"
RULES = Shelf("rule", ("steered", "self-correcting", "softmax", "balanced", *_ENSEMBLE_RULES))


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


def is_used_by(algorithm: str, settings: Mapping[str, Any]) -> bool:
    named = any(settings.get(shelf.kind) in shelf.registered for shelf in (NETWORKS, ENCODERS))
    return named or algorithm.rpartition("-")[0] in RULES.registered


def sources() -> list[str]:
    """The files and modules that the variable names."""
    return [name.strip() for name in re.split(f"[,{os.pathsep}]", os.getenv(VARIABLE, "")) if name.strip()]


def add_sources(names: Iterable[str]) -> None:
    """To the variable, so that the processes which this one starts load them too."""
    whole = [os.path.abspath(Path(name).expanduser()) if name.endswith(".py") else name for name in names]  # noqa: PTH100
    for name in whole:
        if re.search(f"[,{os.pathsep}]", name):
            raise _refusal(f"a plug-in's path cannot hold ',' or '{os.pathsep}'; give --plugin once for each: {name}")
    if whole:
        os.environ[VARIABLE] = os.pathsep.join(dict.fromkeys([*sources(), *whole]))


def are_wanted() -> bool:
    return bool(sources() or _installed())


def load() -> None:
    """Imports the installed plug-ins, and those of the variable. Each runs once in a process."""
    from agentd.common.importing import import_source
    from agentd_client import AgentError

    for name in [*_installed(), *sources()]:
        try:
            with redirect_stdout(sys.stderr):
                import_source(name)
        except (Exception, SystemExit) as error:
            reason = error if isinstance(error, AgentError) else f"{type(error).__name__}: {error}"
            raise _refusal(f"cannot load the plug-in {name}: {reason}") from error


@cache
def _installed() -> list[str]:
    from importlib.metadata import entry_points

    return [point.module for point in entry_points(group=ENTRY_POINTS)]
