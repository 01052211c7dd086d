"""The three kinds of learner, and what a row of the table holds."""

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from pydantic import ValidationError

from agentd.algorithms import recipes
from agentd.algorithms.recipes.deep import for_actor_critic, for_dqn
from agentd.algorithms.recipes.tabular import for_tabular
from agentd.algorithms.rules import Rule
from agentd.algorithms.settings import ActorCriticSettings, DqnSettings, Settings, TabularSettings
from agentd_client.errors import InvalidInput
from agentd_client.layout import ActionLayout, Layout
from agentd_client.records import AlgorithmInfo, SettingInfo

_RULE_SETTINGS = {"tau", "m", "n", "clock", "members", "subset", "rank", "eta", "beta", "c"}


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
    "Discrete observations (or a MultiDiscrete, Tuple or Dict of them) and at most 65,536 discrete actions",
    lambda observations, actions: (
        all(part.is_categorical for part in Layout(observations).parts)
        and not (ActionLayout(actions).controls or ActionLayout(actions).is_branched)
    ),
)
DQN = Family(
    "dqn",
    "agentd.learners.dqn:DqnLearner",
    DqnSettings,
    for_dqn,
    "Discrete, MultiDiscrete or MultiBinary actions, or a Dict or Tuple of them",
    lambda observations, actions: not ActionLayout(actions).controls,
)
ACTOR_CRITIC = Family(
    "actor-critic",
    "agentd.learners.actor_critic:ActorCriticLearner",
    ActorCriticSettings,
    for_actor_critic,
    "Box actions, or a Dict or Tuple that has some",
    lambda observations, actions: bool(ActionLayout(actions).controls),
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
        foreign = _RULE_SETTINGS.difference(self.rule_settings)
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
