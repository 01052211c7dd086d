"""The rules that remember something between updates: steering, balancing and AEQ."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

import agentd
from agentd import targets
from agentd.algorithms.rules import NextValues
from agentd.algorithms.table import ALGORITHMS
from agentd.learners.tabular import steps
from agentd.simulation import Simulation
from harness.envs.tabular import Bandit
from support import DEVICES, LINE, PUSH, SMALL, TWO, feed, fingerprint, saved_arrays


def target_of(algorithm, library, values, state, estimate=0.0):
    """With no reward or discount. `values` is [members, actions]."""
    given = library.asarray(np.array(values, np.float32)[:, None])
    ahead = NextValues(given, None, SimpleNamespace(eta=0.5), 0, 2, None, lambda values: values)
    columns = (library.asarray(np.float32([value])) for value in (0, 1, estimate))
    return ALGORITHMS[algorithm].rule.targets(ahead, *columns, False, state)[0].item()


@pytest.mark.parametrize(("estimate", "weight"), [(6, 0.5), (2, 0.75), (10, 0.25), (-100, 1), (100, 0)])
def test_a_td_error_moves_the_balance(estimate, weight):
    for library in (np, torch):
        state = library.asarray([1.0, 2.0])
        found = target_of("balanced-dqn", library, [[2, 10, targets.ILLEGAL]], state, estimate)
        assert (found, state.tolist()) == (2 + 8 * weight, [1 + weight, 3])
    assert steps._balance.py_func(np.array([0.0, 1.0]), 10 - estimate, 8, 0.5) == weight


@pytest.mark.parametrize("library", [np, torch])
def test_aeq_lowers_a_target_by_half_a_deviation_and_up_to_a_whole_one(library):
    found = [target_of("aeq-ddpg", library, [[1], [3], [5]], library.asarray([used])) for used in (0.0, 1.0)]
    assert found == [2, 1]


def test_steering_moves_against_the_error_by_a_tenth_at_most():
    found = [targets.steered(*given) for given in [(0.5, 1, 50), (0.5, -9, 10), (0.05, 9, 10), (0.5, 0, 0)]]
    assert found == pytest.approx([0.48, 0.6, 0, 0.5])


def test_steered_tables_are_nearer_the_truth_than_either_of_their_targets():
    def error(algorithm, **settings):
        curves = Simulation(algorithm, settings, Bandit().model).run([30_000], [(seed, seed) for seed in range(100)])
        return curves.highest_value.mean()

    assert error("double-q") < -1 < -0.4 < error("steered-q") < 0.4 < 1 < error("q")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("algorithm", "actions"), [("steered-dqn", TWO), ("steered-ddpg", PUSH)])
def test_steering_follows_the_returns_of_the_agents_own_steps(tmp_path, device, algorithm, actions):
    """The networks hardly learn, so they stay near 0. Only an episode's second step pays."""
    settings = SMALL | {"updates_per_step": 0.05, "learning_rate": 1e-9, "reward_scale": 1}

    def share(name, reward, overrules):
        agent = host.create(name, algorithm, LINE, actions, settings=settings)
        with agent.stream(learn=True) as stream:
            for _ in range(550):
                stream.start([0.0])
                chosen = stream.step([1.0], -reward / 2, False)
                stream.step([0.0], 2 * reward, True, taken=other(chosen) if overrules else None)
        arrays = saved_arrays(tmp_path, agent)
        assert arrays["rule.overruled"].tolist() == [0, overrules] * 550
        return arrays["rule.share"].item()

    def other(chosen):
        return 1 - chosen if actions is TWO else np.where(chosen > 0, -1.0, 1.0)

    with agentd.embedded(tmp_path, device=device) as host:
        assert share("low", 100, False) == pytest.approx(0.6)
        assert share("high", -100, False) == pytest.approx(0.4)
        share("overruled", 100, True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("algorithm", ["steered-dqn", "steered-ddpg", "balanced-dqn", "aeq-ddpg"])
def test_they_resume_exactly(tmp_path, device, algorithm):
    actions, settings = PUSH if algorithm.endswith("ddpg") else TWO, SMALL | {"updates_per_step": 0.1}
    with agentd.embedded(tmp_path, device=device) as host:
        whole, parts = (host.create(name, algorithm, LINE, actions, settings=settings) for name in ("whole", "parts"))
        feed(whole, 22, length=100), feed(parts, 15, length=100), parts.save()
        with agentd.embedded(tmp_path, device=device) as restarted:
            feed(restarted.agent("parts"), 7, first=15, length=100)
        assert fingerprint(parts) == fingerprint(whole)


def test_two_networks_that_alternate_each_learn_their_own_half_of_the_luck(tmp_path):
    """Forty states are each seen once, with a reward of 1 or -1."""
    settings = SMALL | {"members": 2, "hidden": [64], "updates_per_step": 60, "learning_starts": 39, "reward_scale": 1}
    settings |= {"learning_rate": 0.01, "batch_size": 64}
    rewards = np.random.default_rng(0).choice([-1.0, 1.0], 40)
    with agentd.embedded(tmp_path, device="cpu") as host:
        agent = host.create("a", "adaadqn", spaces.Discrete(40), spaces.Discrete(1), settings=settings)
        with agent.stream(learn=True) as stream:
            for state, reward in [*enumerate(rewards), *[(39, rewards[39])] * 6]:
                stream.start(state)
                stream.step(0, reward, True)
        agent.save()
        policy = host._transport.loaded["a"].training.learner.policy
        found = policy.appraise([np.arange(38)], np.zeros(38, int), None)
    knows = np.array([abs(each - rewards[:38]) < 0.1 for each in found.estimators.values()])
    assert knows.any(0).all() and knows.all(0).sum() < 6
