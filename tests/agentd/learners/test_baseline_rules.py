"""Each target rule, in both of its forms: known answers, reductions, and the sign of its bias."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numba import njit

from agentd import targets
from agentd.algorithms.blueprints import resolve
from agentd.algorithms.rules import NextValues
from agentd.learners.tabular import rules
from agentd.learners.tabular.draws import below_sigmoid
from agentd_client.records import AgentSpec

TWO_TABLES = [[1.0, 4.0, 2.0], [5.0, 0.0, 3.0]]
THREE_TABLES = [*TWO_TABLES, [3.0, 2.0, 7.0]]


def blueprint(name, **settings):
    space = spaces.Discrete(3)
    return resolve(AgentSpec(name, space, space, settings=settings))[2]


@njit
def _apply(number, values, previous, member, subset, random, tau, beta, c, rank):
    out, order = np.empty(len(values)), np.arange(values.shape[1])
    for i in range(len(values)):
        best = values[i, member].argmax()
        at = rules.Lookahead(values[i], previous[i], member, best, subset, order, random, tau, beta, c, rank)
        out[i] = rules.value_by(number, at)
    return out


def tabular(rule, values, previous=None, member=0, **given):
    """V for each of a batch of [members, actions] estimates."""
    built, values = blueprint({"max": "q", "double": "double-q"}.get(rule, f"{rule}-q"), **given), np.array(values)
    previous, settings = values if previous is None else np.array(previous), built.settings
    knobs = settings.subset, np.ones(1, np.uint64), settings.tau, settings.beta, settings.c, settings.rank
    return _apply(getattr(rules, built.rule.value), values, previous, member, *knobs)


def deep(rule, values, previous=None, member=0, library=np, **given):
    """The same, with networks in the tables' roles."""
    built = blueprint({"max": "dqn", "double": "ddqn"}.get(rule, f"{rule}-dqn"), **given)
    online = target = library.asarray(np.array(values)).swapaxes(0, 1)
    if rule == "double":
        target = online[1:]
    elif previous is not None:
        target = library.asarray(np.array(previous)).swapaxes(0, 1)
    settings = built.settings
    next_values = NextValues(
        target, lambda: online, settings, member, settings.subset, np.random.default_rng(0), lambda v: v
    )
    return np.asarray(built.rule.value(next_values))


@pytest.fixture(params=[tabular, deep, partial(deep, library=torch)], ids=["tabular", "numpy", "torch"])
def value(request):
    return request.param


def noise(members, rows=4000):
    """Estimates of eight actions whose true values are all 0."""
    return np.random.default_rng(members).normal(size=(rows, members, 8))


@pytest.mark.parametrize(
    ("rule", "values", "options", "expected"),
    [
        ("max", TWO_TABLES[:1], {}, 4),
        ("double", TWO_TABLES, {}, 0),
        ("averaged", TWO_TABLES, {}, 3),
        ("maxmin", TWO_TABLES, {}, 2),
        ("softmax", [[0.0, math.log(3)]], {}, 0.75 * math.log(3)),
        ("weighted-double", TWO_TABLES, {}, 5 / 6 * 4),
        ("weighted-double", TWO_TABLES, {"member": 1, "c": 3}, (5 + 1) / 2),
        ("ebql", THREE_TABLES, {}, 1),
        ("ebql", THREE_TABLES, {"member": 2}, 2.5),
        ("redq", THREE_TABLES, {"subset": 3}, 2),
        ("order", THREE_TABLES, {"members": 3}, 3),
        ("order", THREE_TABLES, {"members": 3, "rank": 3}, 7),
        ("order", [[1.0], [1.0], [4.0]], {"members": 3}, 1),
    ],
)
def test_known_answers(value, rule, values, options, expected):
    assert value(rule, [values], **options) == pytest.approx([expected])


@pytest.mark.parametrize(("settings", "choice"), [({"beta": 0}, 0), ({"beta": 1}, 1), ({}, 2), ({"beta": 3}, 3)])
def test_a_larger_beta_chooses_an_action_whose_estimate_fell_further(settings, choice):
    # At the default of 2, the corrected estimates are 43, 48, 52 and 48.
    now, before = [35.0, 32.0, 20.0, 0.0], [39.0, 40.0, 36.0, 24.0]
    assert tabular("self-correcting", [[now]], [[before]], **settings) == [now[choice]]
    assert deep("self-correcting", [[now]], [[before]], **settings) == [before[choice]]


@pytest.mark.parametrize(
    ("rule", "members", "settings", "simpler"),
    [
        ("maxmin", 1, {"members": 1}, "max"),
        ("averaged", 1, {"members": 1}, "max"),
        ("self-correcting", 1, {"beta": 0}, "max"),
        ("softmax", 1, {"tau": 1e9}, "max"),
        ("weighted-double", 2, {"c": 1e-9}, "max"),
        ("weighted-double", 2, {"c": 1e9}, "double"),
        ("ebql", 2, {"members": 2}, "double"),
        ("redq", 5, {"subset": 5}, "maxmin"),
        ("adaeq", 2, {"members": 2}, "maxmin"),
        ("order", 4, {"rank": 1}, "maxmin"),
    ],
)
def test_reductions(value, rule, members, settings, simpler):
    values = noise(members, 100)
    assert value(rule, values, **settings) == pytest.approx(value(simpler, values), abs=1e-4)


@pytest.mark.parametrize(
    ("rule", "members", "settings", "sign"),
    [
        ("max", 1, {}, +1),
        ("averaged", 2, {}, +1),
        ("softmax", 1, {}, +1),
        ("weighted-double", 2, {}, +1),
        ("maxmin", 2, {}, +1),
        ("redq", 10, {}, +1),
        ("maxmin", 20, {}, -1),
        ("adaeq", 20, {"members": 20, "subset": 19}, -1),
        ("double", 2, {}, 0),
        ("ebql", 10, {}, 0),
    ],
)
def test_bias_among_equal_actions(value, rule, members, settings, sign):
    bias = value(rule, noise(members), **settings).mean()
    assert np.sign(bias) * (abs(bias) > 0.06) == sign
    assert rule == "max" or bias < value("max", noise(1)).mean() - 0.2


@pytest.mark.parametrize(("rule", "members"), [("double", 2), ("ebql", 10)])
def test_independent_evaluation_underestimates_the_best_action(value, rule, members):
    assert value(rule, noise(members) - np.linspace(0, 1, 8)).mean() < -0.2


def test_self_correction_reverses_the_bias_of_the_estimate_that_it_leans_against():
    now, before = noise(1), noise(2)[:, :1].copy()
    assert tabular("self-correcting", now, before).mean() < -0.3
    assert 0 < deep("self-correcting", now, before).mean() < deep("max", now).mean() - 0.1


def test_tables_draw_every_pair_alike():
    lowest = tabular("redq", np.tile([[0.0], [1.0], [2.0], [3.0]], (300_000, 1, 1)))
    assert np.bincount(lowest.astype(int)) / 300_000 == pytest.approx([3 / 6, 2 / 6, 1 / 6], abs=0.004)


@pytest.mark.parametrize(
    ("rule", "members", "settings"),
    [
        *((rule, 2, {}) for rule in ("averaged", "maxmin", "weighted-double", "redq", "ebql", "adaeq", "order")),
        ("self-correcting", 1, {}),
        ("softmax", 1, {}),
        ("softmax", 1, {"tau": 0}),
    ],
)
def test_a_masked_action_is_as_good_as_absent(rule, members, settings):
    values = noise(members, 50).astype(np.float32)
    masked = np.insert(values, 3, targets.ILLEGAL, axis=2)
    assert deep(rule, masked, **settings) == pytest.approx(deep(rule, values, **settings), abs=1e-5)


@pytest.mark.parametrize("rule", ["softmax", "weighted-double"])
def test_settings_are_in_the_environments_units(rule):
    values = noise(2, 50)
    assert deep(rule, values / 10, reward_scale=0.1) == pytest.approx(deep(rule, values) / 10)


def test_adaeq_moves_its_subset_within_two_and_all():
    assert [targets.next_subsets(size, 10, True) for size in (2, 10)] == [(3, 10), (10, 10)]
    assert [targets.next_subsets(size, 10, False) for size in (2, 10)] == [(2, 2), (2, 9)]


def test_the_tables_choice_of_target_is_equation_6():
    generator, choose = np.random.default_rng(0), njit(lambda draw, x: below_sigmoid(draw, x))
    high, low = torch.tensor(generator.normal(0, 2, (2, 5000)))
    chances = targets.optimistic_probability(high, low, 1.0).numpy()
    # Half of the draws are close enough to need the exact route.
    draws = np.where(np.arange(5000) % 2, generator.random(5000), chances * generator.uniform(0.9999, 1.0001, 5000))
    chosen = [choose(draw, x) for draw, x in zip(draws, (low.abs() - high.abs()).tolist(), strict=True)]
    assert chosen == (draws < chances).tolist()
