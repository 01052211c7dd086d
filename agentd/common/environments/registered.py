"""Environments that Gymnasium makes from an id. Importing this registers the project's own."""

import difflib
import warnings
from typing import Any

import gymnasium as gym

from agentd.common.environments import atari, minatar
from agentd.common.environments.names import SHORT_NAMES
from agentd.common.importing import import_module
from agentd_client import InvalidInput

gym.register("Bandit-v0", "harness.envs.tabular:Bandit")
gym.register("Roulette-v0", "harness.envs.tabular:Roulette")
gym.register("Gridworld3x3-v0", "harness.envs.tabular:Gridworld", kwargs={"size": 3})
gym.register("Gridworld4x4-v0", "harness.envs.tabular:Gridworld", kwargs={"size": 4})
gym.register("Pixelcopter-v0", "harness.envs.pixelcopter:Pixelcopter", max_episode_steps=500)


def make(name: str, arguments: dict[str, Any]) -> Any:
    """`name` is an id, module:Id, or module:factory."""
    source, _, identifier = name.rpartition(":")
    if is_atari := atari.is_game(name):
        atari.register()
    elif identifier.startswith("MinAtar/"):
        minatar.register()
    module = import_module(source) if source else None
    if not _is_registered(identifier) and callable(factory := getattr(module, identifier, None)):
        return factory(**arguments)
    if not _is_registered(identifier):
        spellings = {known.lower(): known for spec in gym.registry.values() for known in (spec.id, spec.name)}
        identifier = spellings.get(identifier.lower(), identifier)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(is out of date|Using the latest versioned)")
            # Gymnasium's checker only warns of most faults, and at length.
            maker: Any = atari.make if is_atari else gym.make
            env = maker(identifier, **{"disable_env_checker": True, **arguments})
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv):
        raise _unknown(name) from None
    except gym.error.Error as error:
        # Gymnasium's own advice fails in pip's isolated build.
        if isinstance(error, gym.error.DependencyNotInstalled) and "box2d" in str(error).lower():
            advice = "install swig and g++, then in agentd's source folder, pip install '.[box2d]'"
            raise InvalidInput(f"{name} needs the box2d extra: {advice}") from None
        if "Malformed" in str(error):
            raise _unknown(name) from None
        raise
    return minatar.FreshEpisodes(env) if identifier.startswith("MinAtar/") else env


def _is_registered(identifier: str) -> bool:
    return any(identifier in (spec.id, spec.name) for spec in gym.registry.values())


def _unknown(name: str) -> InvalidInput:
    known = {known.lower(): known for known in (*gym.registry, *SHORT_NAMES)}
    nearest = difflib.get_close_matches(name.lower()[:100], known, n=1)
    hint = f"did you mean {known[nearest[0]]}? " if nearest else ""
    return InvalidInput(f"unknown environment {name!r}; {hint}`harness envs` shows what --env takes")
