"""From what a user asks for to all that an agent is built from."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from gymnasium import Space

from agentd.algorithms import recipes
from agentd.algorithms.table import ALGORITHMS, find, suggest
from agentd_client.defaults import default_algorithm
from agentd_client.errors import InvalidInput
from agentd_client.records import AgentSpec


@dataclass(frozen=True)
class Blueprint:
    observation_space: Space
    action_space: Space
    settings: Any
    rule: Any
    members: int
    seed: int


def resolve(spec: AgentSpec) -> tuple[AgentSpec, Any, Blueprint]:
    """Checks a spec. Returns it with every setting filled in, its learner's class, and its blueprint."""
    both = spec.observation_space, spec.action_space
    flagship = default_algorithm(*both)
    name, recipe = spec.algorithm.lower() or flagship, spec.recipe.lower() or recipes.NAMES[0]
    algorithm = find(name)
    if recipe not in recipes.NAMES:
        raise InvalidInput(f"unknown recipe {recipe!r}; use {' or '.join(recipes.NAMES)}")
    family, known = algorithm.family, algorithm.setting_names
    if not family.suits(*both):
        raise InvalidInput(f"{name} needs {family.needs}; for these spaces, use {flagship}")
    for key in spec.settings:
        if key not in known:
            owners = [row.name for row in ALGORITHMS.values() if key in row.setting_names][:4]
            advice = f"it belongs to {', '.join(owners)}" if owners else suggest(key, known)
            raise InvalidInput(f"{name} has no setting {key!r}; {advice}")
    settings = algorithm.settings(recipe, *both, spec.settings)
    bound = next((key for key in ("subset", "rank") if key in known), None)
    fewest = getattr(settings, bound) if bound else algorithm.fewest_members
    if settings.members < fewest:
        reason = f" (its {bound})" if bound else ""
        raise InvalidInput(f"{name} needs at least {fewest} members{reason}, not {settings.members}")
    if algorithm.rule.is_soft and (settings.actor != "gaussian" or settings.n_step > 1):
        raise InvalidInput(f"{name} needs actor=gaussian and n_step=1, since its values include each step's entropy")
    values = settings.model_dump(mode="json", include=set(known))
    resolved = AgentSpec(name, *both, spec.seed, recipe, values, spec.labels)
    blueprint = Blueprint(*both, settings, algorithm.rule, settings.members, spec.seed)
    return resolved, pkgutil.resolve_name(family.learner), blueprint
