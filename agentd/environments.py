"""An environment's spaces, for the command line. A daemon never makes an environment."""

import runpy
import sys
import warnings
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym

from agentd_client.errors import InvalidInput


class Described(NamedTuple):
    name: str
    observation_space: gym.Space
    action_space: gym.Space


def describe(name: str) -> Described:
    """Takes a Gymnasium id, module:Id or file.py:factory."""
    source, _, attribute = name.rpartition(":")
    is_file = source.endswith(".py")
    # As when it runs as a script or with `python -m`, the environment's code may import its neighbours.
    sys.path.append(str(Path(source).parent) if is_file else "")
    known = {spec.name.lower(): spec.name for spec in gym.registry.values() if not spec.namespace}
    try:
        with warnings.catch_warnings(action="ignore"):
            env = runpy.run_path(source)[attribute]() if is_file else gym.make(known.get(name.lower(), name))
        with closing(env):
            return Described(env.spec.id if env.spec and not source else name, env.observation_space, env.action_space)
    except Exception as error:
        raise InvalidInput(
            f"cannot make {name} ({type(error).__name__}: {error}); "
            "--env takes a Gymnasium id, module:Id or file.py:factory"
        ) from None
