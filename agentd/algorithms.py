"""The table of algorithms. Each is a learner with a target rule plugged in."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space, spaces
from pydantic import ValidationError

from agentd import recipes, targets
from agentd.learners.actor_critic import ActorCriticLearner
from agentd.learners.base import Blueprint, Learner
from agentd.learners.dqn import DqnLearner
from agentd.learners.rules import NextValues, Rule
from agentd_client.defaults import default_algorithm
from agentd_client.errors import InvalidInput
from agentd_client.records import AgentSpec, AlgorithmInfo, SettingInfo


@dataclass(frozen=True)
class Family:
    name: str
    learner: type[Learner]
    recipe: Callable[[str, Space, Mapping[str, Any]], dict[str, Any]]
    needs: str
    suits: Callable[[Space, Space], bool]


DQN = Family(
    "dqn",
    DqnLearner,
    recipes.for_dqn,
    "Discrete, MultiDiscrete or MultiBinary actions",
    lambda observations, actions: not isinstance(actions, spaces.Box),
)
ACTOR_CRITIC = Family(
    "actor-critic",
    ActorCriticLearner,
    recipes.for_actor_critic,
    "Box actions",
    lambda observations, actions: isinstance(actions, spaces.Box),
)


@dataclass(frozen=True)
class Algorithm:
    name: str
    family: Family
    rule: Any
    members: int
    summary: str
    citation: str
    rule_settings: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def setting_names(self) -> list[str]:
        """Its family's settings, less those that only other rules read."""
        foreign = {name for row in ALGORITHMS.values() for name in row.rule_settings} - {*self.rule_settings}
        return [name for name in self.family.learner.settings_type.model_fields if name not in foreign]

    def describe(self) -> AlgorithmInfo:
        schema = self.family.learner.settings_type.model_json_schema()["properties"]
        settings = [
            SettingInfo(name, " | ".join(about.get("enum", [about["type"]])), about["description"])
            for name in self.setting_names
            for about in [schema[name]]
        ]
        return AlgorithmInfo(self.name, self.family.name, self.summary, self.citation, settings)


def _max(values: NextValues) -> Any:
    return targets.maximum(values.target[0])


def _double(values: NextValues) -> Any:
    return targets.double(values.online[0], values.target[0])


def _mean(values: NextValues) -> Any:
    return targets.averaged(values.target)


def _min(values: NextValues) -> Any:
    return targets.maxmin(values.target)


_PAPER = "Revisiting Overestimation Bias of Q-learning"
_FIXED, _ADAPTIVE = "m optimistic targets, then n pessimistic", "optimistic or pessimistic, by TD error"

# fmt: off
_ROWS = [
    Algorithm("dqn", DQN, Rule(_max), 1, "max of the target network", "Mnih et al. 2015"),
    Algorithm("ddqn", DQN, Rule(_double), 1, "online network selects, target evaluates",
              "van Hasselt et al. 2016"),
    Algorithm("adqn", DQN, Rule(_max, _double), 1, _FIXED, _PAPER, ("m", "n")),
    Algorithm("adaadqn", DQN, Rule(_max, _double, adaptive=True), 1, _ADAPTIVE, _PAPER, ("tau",)),

    Algorithm("ddpg", ACTOR_CRITIC, Rule(_mean), 1, "one critic, no smoothing or delay",
              "Lillicrap et al. 2016", defaults={"policy_delay": 1, "target_noise": 0.0}),
    Algorithm("td3", ACTOR_CRITIC, Rule(_min, climbs_first_critic=True), 2, "min of twin critics",
              "Fujimoto et al. 2018"),
    Algorithm("addpg", ACTOR_CRITIC, Rule(_mean, _min), 2, _FIXED, _PAPER, ("m", "n")),
    Algorithm("adaaddpg", ACTOR_CRITIC, Rule(_mean, _min, adaptive=True), 2, _ADAPTIVE, _PAPER, ("tau",)),
]
# fmt: on
ALGORITHMS = {row.name: row for row in _ROWS}


def resolve(spec: AgentSpec) -> tuple[AgentSpec, type[Learner], Blueprint]:
    """Checks a spec. Returns it with its algorithm and every setting filled in, and what it builds."""
    both = spec.observation_space, spec.action_space
    flagship = default_algorithm(*both)
    name, recipe = spec.algorithm.lower() or flagship, spec.recipe.lower() or recipes.NAMES[0]
    if name not in ALGORITHMS:
        raise InvalidInput(f"unknown algorithm {name!r}; {_suggest(name, ALGORITHMS)}")
    if recipe not in recipes.NAMES:
        raise InvalidInput(f"unknown recipe {recipe!r}; use {' or '.join(recipes.NAMES)}")
    algorithm = ALGORITHMS[name]
    family, known = algorithm.family, algorithm.setting_names
    if not family.suits(*both):
        raise InvalidInput(f"{name} needs {family.needs}; for these spaces, use {flagship}")
    for key in spec.settings:
        if key not in known:
            owners = [row.name for row in _ROWS if key in row.setting_names][:4]
            advice = f"it belongs to {', '.join(owners)}" if owners else _suggest(key, known)
            raise InvalidInput(f"{name} has no setting {key!r}; {advice}")

    def validate(given: Mapping[str, Any]) -> Any:
        values = {
            **family.recipe(recipe, spec.observation_space, given),
            **algorithm.defaults,
            **spec.settings,
        }
        try:
            return family.learner.settings_type.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            raise InvalidInput(f"setting {key}={values[key]!r:.80} is not valid: {problem['msg']}") from None

    # Some of a recipe's values follow from others, which must be checked first.
    settings = validate(validate({}).model_dump(include=set(spec.settings)))
    values = settings.model_dump(mode="json", include=set(known))
    resolved = AgentSpec(name, *both, spec.seed, recipe, values, spec.labels)
    return resolved, family.learner, Blueprint(*both, settings, algorithm.rule, algorithm.members, spec.seed)


def _suggest(word: str, names: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word[:64].lower(), names, n=1, cutoff=0)[0]
    return f"the nearest is {nearest!r}, and `harness algos` lists them all"
