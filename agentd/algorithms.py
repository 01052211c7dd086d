"""The table of algorithms. Each is a learner with a target rule plugged in."""

import functools
import itertools
import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from pydantic import ValidationError

from agentd import recipes, targets
from agentd.common.suggestions import nearest
from agentd.learners.base import Blueprint, Learner
from agentd.learners.rules import NextValues, Rule
from agentd.learners.settings import ActorCriticSettings, DqnSettings, Settings
from agentd.learners.tabular import rules as tabular
from agentd.learners.tabular.settings import TabularSettings
from agentd.recipes.deep import for_actor_critic, for_dqn
from agentd.recipes.tabular import for_tabular
from agentd_client.defaults import default_algorithm
from agentd_client.errors import InvalidInput
from agentd_client.layout import Layout
from agentd_client.records import AgentSpec, AlgorithmInfo, SettingInfo


@dataclass(frozen=True)
class Family:
    name: str
    learner: str
    """Imported only when it is needed, since the deep ones bring torch."""
    settings_type: type[Settings]
    recipe: Callable[[str, Space, Space, Mapping[str, Any]], dict[str, Any]]
    needs: str
    suits: Callable[[Space, Space], bool]


TABULAR = Family(
    "tabular",
    "agentd.learners.tabular.learner:TabularLearner",
    TabularSettings,
    for_tabular,
    "Discrete observations (or a MultiDiscrete, Tuple or Dict of them) and discrete actions",
    lambda observations, actions: (
        all(part.is_categorical for part in Layout(observations).parts) and not isinstance(actions, spaces.Box)
    ),
)
DQN = Family(
    "dqn",
    "agentd.learners.dqn:DqnLearner",
    DqnSettings,
    for_dqn,
    "Discrete, MultiDiscrete or MultiBinary actions",
    lambda observations, actions: not isinstance(actions, spaces.Box),
)
ACTOR_CRITIC = Family(
    "actor-critic",
    "agentd.learners.actor_critic:ActorCriticLearner",
    ActorCriticSettings,
    for_actor_critic,
    "Box actions",
    lambda observations, actions: isinstance(actions, spaces.Box),
)


@dataclass(frozen=True)
class Algorithm:
    name: str
    family: Family
    rule: Rule
    members: int
    """The default, where `members` is one of its settings."""
    summary: str
    citation: str
    rule_settings: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    paper_defaults: Mapping[str, Any] = field(default_factory=dict)
    fewest_members: int = 1

    @property
    def setting_names(self) -> list[str]:
        """Its family's settings, less those that only other rules read."""
        foreign = {name for row in ALGORITHMS.values() for name in row.rule_settings} - {*self.rule_settings}
        return [name for name in self.family.settings_type.model_fields if name not in foreign]

    def settings(self, recipe: str, observations: Space, actions: Space, chosen: Mapping[str, Any]) -> Any:
        """Those `chosen`, checked, and the recipe's for the rest."""

        def validate(given: Mapping[str, Any]) -> Any:
            values = {
                **self.family.recipe(recipe, observations, actions, given),
                "members": self.members,
                **self.defaults,
                **(self.paper_defaults if recipe == "paper" else {}),
                **chosen,
            }
            try:
                return self.family.settings_type.model_validate(values)
            except ValidationError as error:
                problem = error.errors()[0]
                key, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
                raise InvalidInput(f"setting {key}={values[key]!r:.80} is not valid: {reason}") from None

        # Some of a recipe's values follow from others, which must be checked first.
        return validate(validate({}).model_dump(include=set(chosen)))

    def describe(self) -> AlgorithmInfo:
        schema = self.family.settings_type.model_json_schema()["properties"]
        small, *others = (
            self.settings(recipes.NAMES[0], observations, actions, chosen).model_dump()
            for observations, actions in _examples()
            if self.family.suits(observations, actions)
            for chosen in ({}, {"schedule_steps": 10_000})
        )
        settings = [
            SettingInfo(
                name,
                " | ".join(about.get("enum", [about["type"]])),
                about["description"],
                _as_typed(small[name]),
                any(other[name] != small[name] for other in others),
            )
            for name in self.setting_names
            for about in [schema[name]]
        ]
        return AlgorithmInfo(self.name, self.family.name, self.summary, self.citation, settings)


@functools.cache
def _examples() -> list[tuple[Space, Space]]:
    """Observations and actions of each kind that the recipes tell apart, the smallest first."""
    vector, frames = spaces.Box(-1, 1, (4,)), spaces.Box(0, 255, (4, 84, 84), np.uint8)
    observations = vector, spaces.Discrete(2), spaces.Box(0, 1, (10, 10, 4)), frames
    return list(itertools.product(observations, (spaces.Discrete(2), spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (9,)))))


def _as_typed(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _max(values: NextValues) -> Any:
    return targets.maximum(values.target[0])


def _double(values: NextValues) -> Any:
    return targets.double(values.online[0], values.target[0])


def _mean(values: NextValues) -> Any:
    return targets.averaged(values.target)


def _min(values: NextValues) -> Any:
    return targets.maxmin(values.target)


def _subset_min(values: NextValues) -> Any:
    return targets.maxmin(values.random_subset())


def _corrected(values: NextValues) -> Any:
    return targets.self_correcting(values.online[0], values.target[0], values.settings.beta)


def _softmax(values: NextValues) -> Any:
    return targets.softmax(values.target[0], values.settings.tau / values.unit)


def _weighted(values: NextValues) -> Any:
    own, other = values.target[values.member], values.target[1 - values.member]
    return targets.weighted_double(own, other, values.settings.c * values.unit)


def _others(values: NextValues) -> Any:
    return targets.ensemble_bootstrapped(values.target, values.member)


def _baseline(
    name: str, values: tuple[Any, Any, Any], *columns: Any, adapts_subset: bool = False, **options: Any
) -> list[Algorithm]:
    """RULE-FAMILY, for each family in which the rule has a value."""
    return [
        Algorithm(f"{name}-{suffix}", family, Rule(value, adapts_subset=adapts_subset), *columns, **options)
        for (suffix, family), value in zip(_SUFFIXES.items(), values, strict=True)
        if value is not None
    ]


_SUFFIXES = {"q": TABULAR, "dqn": DQN, "ddpg": ACTOR_CRITIC}
_PAPER = "Revisiting Overestimation Bias of Q-learning"
_FIXED, _ADAPTIVE = "m optimistic targets, then n pessimistic", "optimistic or pessimistic, by TD error"

# fmt: off
_ROWS = [
    # The paper's own Q-learning has two independent tables.
    Algorithm("q", TABULAR, Rule(tabular.maximum), 1, "max of the updated table", "Watkins 1989", ("members",),
              paper_defaults={"members": 2}),
    Algorithm("double-q", TABULAR, Rule(tabular.double), 2, "one table selects, the other evaluates",
              "van Hasselt 2010"),
    Algorithm("aq", TABULAR, Rule(tabular.maximum, tabular.double), 2, _FIXED, _PAPER, ("m", "n", "clock")),
    Algorithm("adaaq", TABULAR, Rule(tabular.maximum, tabular.double, adaptive=True), 2, _ADAPTIVE, _PAPER, ("tau",)),

    Algorithm("dqn", DQN, Rule(_max), 1, "max of the target network", "Mnih et al. 2015"),
    Algorithm("ddqn", DQN, Rule(_double), 1, "online network selects, target evaluates",
              "van Hasselt et al. 2016"),
    Algorithm("adqn", DQN, Rule(_max, _double), 1, _FIXED, _PAPER, ("m", "n")),
    Algorithm("adaadqn", DQN, Rule(_max, _double, adaptive=True), 1, _ADAPTIVE, _PAPER, ("tau",)),

    Algorithm("ddpg", ACTOR_CRITIC, Rule(_mean), 1, "one critic, no smoothing or delay",
              "Lillicrap et al. 2016", defaults={"policy_delay": 1, "target_noise": 0.0, "final_target_noise": 0.0}),
    Algorithm("td3", ACTOR_CRITIC, Rule(_min, climbs_first_critic=True), 2, "min of twin critics",
              "Fujimoto et al. 2018"),
    Algorithm("addpg", ACTOR_CRITIC, Rule(_mean, _min), 2, _FIXED, _PAPER, ("m", "n")),
    Algorithm("adaaddpg", ACTOR_CRITIC, Rule(_mean, _min, adaptive=True), 2, _ADAPTIVE, _PAPER, ("tau",)),

    *_baseline("averaged", (tabular.averaged, _mean, _mean), 2, "max of the members' mean",
               "Anschel et al. 2017", ("members",)),
    *_baseline("maxmin", (tabular.maxmin, _min, None), 2, "max of the members' min", "Lan et al. 2020", ("members",)),
    *_baseline("self-correcting", (tabular.self_correcting, _corrected, None), 1, "selects by earlier estimates",
               "Zhu and Rigotti 2021", ("beta",)),
    *_baseline("softmax", (tabular.softmax, _softmax, None), 1, "softmax-weighted mean of the actions",
               "Song et al. 2019", ("tau",)),
    *_baseline("weighted-double", (tabular.weighted_double, _weighted, None), 2, "a blend of max and double",
               "Zhang et al. 2017", ("c",)),
    *_baseline("redq", (tabular.subset_maxmin, _subset_min, _subset_min), 10, "min of a random pair of members",
               "Chen et al. 2021", ("members", "subset")),
    *_baseline("ebql", (tabular.ensemble_bootstrapped, _others, None), 10, "one member selects, the rest evaluate",
               "Peer et al. 2021", ("members",), fewest_members=2),
    *_baseline("adaeq", (tabular.subset_maxmin, _subset_min, _subset_min), 10, "min of a subset sized by the error",
               "Wang et al. 2021", ("members", "subset", "c"), defaults={"c": 0.3}, adapts_subset=True),
]
# fmt: on
ALGORITHMS = {row.name: row for row in _ROWS}


def find(name: str) -> Algorithm:
    name = name.lower()
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    rule = name.removesuffix("-ddpg")
    if name == "maxmin-ddpg":
        raise InvalidInput("there is no maxmin-ddpg: the min over critics is td3, or redq-ddpg with subset=members")
    if rule != name and f"{rule}-dqn" in ALGORITHMS:
        raise InvalidInput(
            f"{name} means nothing: {rule} compares discrete actions, and an actor-critic has one target action; "
            f"use {rule}-q or {rule}-dqn"
        )
    raise InvalidInput(f"unknown algorithm {name!r}; {_suggest(name, ALGORITHMS)}")


def resolve(spec: AgentSpec) -> tuple[AgentSpec, type[Learner], Blueprint]:
    """Checks a spec. Returns it with its algorithm and every setting filled in, and what it builds."""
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
            owners = [row.name for row in _ROWS if key in row.setting_names][:4]
            advice = f"it belongs to {', '.join(owners)}" if owners else _suggest(key, known)
            raise InvalidInput(f"{name} has no setting {key!r}; {advice}")
    settings = algorithm.settings(recipe, *both, spec.settings)
    fewest = settings.subset if "subset" in known else algorithm.fewest_members
    if settings.members < fewest:
        reason = " (its subset)" * ("subset" in known)
        raise InvalidInput(f"{name} needs at least {fewest} members{reason}, not {settings.members}")
    values = settings.model_dump(mode="json", include=set(known))
    resolved = AgentSpec(name, *both, spec.seed, recipe, values, spec.labels)
    blueprint = Blueprint(*both, settings, algorithm.rule, settings.members, spec.seed)
    return resolved, pkgutil.resolve_name(family.learner), blueprint


def _suggest(word: str, names: Collection[str]) -> str:
    return f"the nearest is {nearest(word, names)!r}, and `harness algos` lists them all"
