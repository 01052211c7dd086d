"""The table of algorithms. Each is a learner with a target rule plugged in."""

import difflib
from collections.abc import Collection
from typing import Any

from agentd import targets
from agentd.algorithms.families import ACTOR_CRITIC, DQN, TABULAR, Algorithm
from agentd.algorithms.rules import Mix, NextValues, Rule, on_tensors
from agentd.common import plugins
from agentd.common.suggestions import nearest
from agentd_client.errors import InvalidInput


def _max(values: NextValues) -> Any:
    return targets.maximum(values.target[values.member])


def _worst(values: NextValues) -> Any:
    return targets.minimum(values.target[0])


def _double(values: NextValues) -> Any:
    """A second network evaluates if there is one, as in the tabular method. Else the target network stands in."""
    return _others(values) if len(values.target) > 1 else targets.double(values.online[0], values.target[0])


def _mean(values: NextValues) -> Any:
    return targets.averaged(values.target)


def _min(values: NextValues) -> Any:
    return targets.maxmin(values.target)


def _highest(values: NextValues) -> Any:
    return targets.order(values.target, len(values.target))


def _order(values: NextValues) -> Any:
    return targets.order(values.target, values.settings.rank)


def _deviation_below(values: NextValues) -> Any:
    return targets.deviation_below(values.target)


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
# Its actor's own noise does the work of smoothing, and a sum of rewards would leave out the entropy between them.
_SOFT = {"actor": "gaussian", "n_step": 1, "policy_delay": 1, "target_actor": False, "imitation": 0}
_FIXED, _ADAPTIVE = "m optimistic targets, then n pessimistic", "optimistic or pessimistic, by TD error"
_STEERED, _ACC = "optimistic or pessimistic, by its bias", "after Dorka et al. 2022"
_BALANCED = "a blend of the best and worst action", "Karimpanal et al. 2023", ("eta",)

# fmt: off
_ROWS = [
    # The paper's own Q-learning has two independent tables.
    Algorithm("q", TABULAR, Rule("maximum"), 1, "max of the updated table", "Watkins 1989", ("members",),
              paper_defaults={"members": 2}),
    Algorithm("double-q", TABULAR, Rule("double"), 2, "one table selects, the other evaluates",
              "van Hasselt 2010"),
    Algorithm("aq", TABULAR, Rule("maximum", "double", Mix.TURNS), 2, _FIXED, _PAPER, ("m", "n", "clock")),
    Algorithm("adaaq", TABULAR, Rule("maximum", "double", Mix.ADAPTIVE), 2, _ADAPTIVE, _PAPER, ("tau",)),
    Algorithm("steered-q", TABULAR, Rule("maximum", "double", Mix.STEERED), 2, _STEERED, _ACC),

    Algorithm("dqn", DQN, Rule(_max), 1, "max of the target network", "Mnih et al. 2015"),
    Algorithm("ddqn", DQN, Rule(_double), 1, "online network selects, target evaluates",
              "van Hasselt et al. 2016"),
    Algorithm("adqn", DQN, Rule(_max, _double, Mix.TURNS), 1, _FIXED, _PAPER, ("m", "n", "members")),
    Algorithm("adaadqn", DQN, Rule(_max, _double, Mix.ADAPTIVE), 1, _ADAPTIVE, _PAPER, ("tau", "members")),
    Algorithm("steered-dqn", DQN, Rule(_max, _double, Mix.STEERED), 2, _STEERED, _ACC, ("members",)),

    Algorithm("ddpg", ACTOR_CRITIC, Rule(_mean), 1, "one critic, no smoothing or delay",
              "Lillicrap et al. 2016", defaults={"policy_delay": 1, "target_noise": 0.0, "final_target_noise": 0.0}),
    Algorithm("td3", ACTOR_CRITIC, Rule(_min, climbs="first"), 2, "min of twin critics",
              "Fujimoto et al. 2018"),
    Algorithm("sac", ACTOR_CRITIC, Rule(_min, climbs="min", is_soft=True), 2, "min of twin critics, plus entropy",
              "Haarnoja et al. 2018", defaults=_SOFT, paper_defaults={"temperature": 1.0}),
    Algorithm("addpg", ACTOR_CRITIC, Rule(_mean, _min, Mix.TURNS), 2, _FIXED, _PAPER, ("m", "n")),
    Algorithm("adaaddpg", ACTOR_CRITIC, Rule(_mean, _min, Mix.ADAPTIVE), 2, _ADAPTIVE, _PAPER, ("tau",)),
    # The mean itself may be too low, so steering needs room above it.
    Algorithm("steered-ddpg", ACTOR_CRITIC, Rule(_highest, _min, Mix.STEERED), 2, _STEERED, _ACC),

    *_baseline("averaged", ("averaged", _mean, _mean), 2, "max of the members' mean",
               "Anschel et al. 2017", ("members",)),
    *_baseline("maxmin", ("maxmin", _min, None), 2, "max of the members' min", "Lan et al. 2020", ("members",)),
    *_baseline("self-correcting", ("self_correcting", _corrected, None), 1, "selects by earlier estimates",
               "Zhu and Rigotti 2021", ("beta",)),
    *_baseline("softmax", ("softmax", _softmax, None), 1, "softmax-weighted mean of the actions",
               "Song et al. 2019", ("tau",)),
    *_baseline("weighted-double", ("weighted_double", _weighted, None), 2, "a blend of max and double",
               "Zhang et al. 2017", ("c",)),
    *_baseline("redq", ("subset_maxmin", _subset_min, _subset_min), 10, "min of a random pair of members",
               "Chen et al. 2021", ("members", "subset")),
    *_baseline("ebql", ("ensemble_bootstrapped", _others, None), 10, "one member selects, the rest evaluate",
               "Peer et al. 2021", ("members",), fewest_members=2),
    *_baseline("adaeq", ("subset_maxmin", _subset_min, _subset_min), 10, "min of a subset sized by the error",
               "Wang et al. 2021", ("members", "subset", "c"), defaults={"c": 0.3}, adapts_subset=True),
    *_baseline("order", ("order", _order, None), 4, "max of the members' rank-th smallest",
               "Tan et al. 2024", ("members", "rank")),
    Algorithm("balanced-q", TABULAR, Rule("maximum", "minimum", Mix.BALANCED), 1, *_BALANCED),
    Algorithm("balanced-dqn", DQN, Rule(_max, _worst, Mix.BALANCED), 1, *_BALANCED),
    Algorithm("aeq-ddpg", ACTOR_CRITIC, Rule(_mean, _deviation_below, Mix.USAGE), 10, "mean less a share of the spread",
              "Gong et al. 2023", ("members",), fewest_members=2),
]
# fmt: on
ALGORITHMS = {row.name: row for row in _ROWS}


def rows() -> list[Algorithm]:
    """With those of plug-ins."""
    return [*_ROWS, *(_plugged_in(rule, suffix) for rule in plugins.RULES.registered for suffix in ("dqn", "ddpg"))]


def _plugged_in(rule: str, suffix: str) -> Algorithm:
    value, members = on_tensors(rule, plugins.RULES.find(rule)), 1 if suffix == "dqn" else 2
    knobs = "members", "tau", "beta", "c"
    return Algorithm(f"{rule}-{suffix}", _SUFFIXES[suffix], Rule(value), members, "a plug-in's rule", "", knobs)


def _is_near_a_row(name: str) -> bool:
    """Whether it is more likely a slip than a plug-in that has not been loaded."""
    rule = name.rpartition("-")[0]
    return rule not in plugins.RULES.registered and bool(difflib.get_close_matches(name[:64], ALGORITHMS, 1, 0.9))


def find(name: str) -> Algorithm:
    name = name.lower()
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    rule, _, suffix = name.rpartition("-")
    if suffix in ("dqn", "ddpg") and rule not in plugins.RULES.built_in and not _is_near_a_row(name):
        return _plugged_in(rule, suffix)
    if suffix == "q" and rule in plugins.RULES.registered:
        raise InvalidInput(f"tables run compiled rules only; use {rule}-dqn or {rule}-ddpg")
    if name == "maxmin-ddpg":
        raise InvalidInput("there is no maxmin-ddpg: the min over critics is td3, or redq-ddpg with subset=members")
    if name == "order-ddpg":
        raise InvalidInput("there is no order-ddpg; redq-ddpg and aeq-ddpg lie between the critics' min and mean")
    if rule == "aeq":
        raise InvalidInput(f"there is no {name}: aeq is for actor-critics, as aeq-ddpg")
    if suffix == "ddpg" and f"{rule}-dqn" in ALGORITHMS:
        raise InvalidInput(
            f"{name} means nothing: {rule} compares discrete actions, and an actor-critic has one target action; "
            f"use {rule}-q or {rule}-dqn"
        )
    raise InvalidInput(f"unknown algorithm {name!r}; {suggest(name, ALGORITHMS)}")


def suggest(word: str, names: Collection[str]) -> str:
    return f"the nearest is {nearest(word, names)!r}, and `harness algos` lists them all"
