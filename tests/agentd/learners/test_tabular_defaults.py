"""The `tuned` tables keep every mean, in any units."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from agentd.algorithms.families import TABULAR
from agentd.algorithms.table import ALGORITHMS
from agentd.simulation import Simulation
from agentd_client.records import Episode
from harness.envs.tabular import Bandit, Gridworld
from support import TWO

NAMES = [name for name, row in ALGORITHMS.items() if row.family is TABULAR]
pytestmark = pytest.mark.parametrize("transport", ["embedded"])


def train(agent, env, steps, seed=0, unit=1):
    """Returns the actions that it took."""
    actions = []
    with agent.stream(learn=True) as stream:
        action = stream.start(env.reset(seed=seed)[0])
        for _ in range(steps):
            actions.append(int(action))
            observation, reward, terminated, truncated, _ = env.step(action)
            action = stream.step(observation, reward * unit, terminated, truncated)
            action = stream.start(env.reset()[0]) if action is None else action
    return actions


def table(agent):
    states, actions = np.indices((agent.observation_space.n, agent.action_space.n))
    return agent.values(states.ravel(), actions.ravel()).reshape(states.shape)


def pay(agent, rewards, action=0):
    agent.upload([Episode([0, 1], [action], [reward], True) for reward in rewards])


@pytest.mark.parametrize(("ends", "truth"), [(True, 2), (False, 200)])
def test_a_rare_jackpot_keeps_its_mean_and_is_chosen(host, ends, truth):
    spec = host.create("a", "adaaq", Discrete(1), TWO).spec
    rewards, chance = np.array([[[0.5, 0.5], [0, 1000]]]), np.full((1, 2), 0.002)
    model = Bandit(2).model._replace(is_noisy=False, rewards=rewards, chance=chance, ends=np.full((1, 2), ends))
    runs = Simulation("adaaq", spec.settings, model).run([90_000, 100_000], [(run, run) for run in range(20)])
    # One run's standard error is about 8%.
    assert runs.highest_value[:, 1] == pytest.approx(truth, rel=0.3)
    assert runs.highest_value[:, 1].mean() == pytest.approx(truth, rel=0.06)
    assert np.diff(runs.first_actions).max() < 1000


def test_a_rare_transition_keeps_its_mean(host):
    agent = host.create("a", "adaaq", Discrete(3), TWO)
    lucky, unlucky = (Episode([0, state, 0], [1, 0], [0, reward], True) for state, reward in ((1, 100), (2, 0)))
    agent.upload(([lucky] + [unlucky] * 99) * 100)
    assert agent.values([0], [1]) == pytest.approx([0.99], abs=0.25)


@pytest.mark.parametrize("algorithm", NAMES)
def test_every_rule_learns_alike_in_any_units(host, algorithm):
    """Powers of two scale without rounding, so the runs are the same."""
    runs = []
    for number, unit in enumerate((1, 2.0**-20, 2.0**20)):
        agent = host.create(f"a{number}", algorithm, Discrete(9), Discrete(4), settings={"schedule_steps": 400})
        runs.append((train(agent, Gridworld(3), 400, unit=unit), (table(agent) / unit).tolist()))
        assert abs(agent.stats().mean_q) <= agent.stats().value_bound
    assert runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize("place", [0, 50])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_lone_huge_reward_is_fenced_until_another_like_it_comes(host, place, sign):
    agent, rewards = host.create("a", "q", TWO, TWO), [1.0] * 99
    rewards.insert(place, sign * 1e9)
    pay(agent, rewards)
    assert agent.values([0], [0]) == pytest.approx([(99 + sign * 100) / 100])
    pay(agent, [1e8], action=1)
    assert agent.values([0, 0], [0, 1]) == pytest.approx([(99 + sign * 1e9) / 100, 1e8])


def test_before_any_reward_values_are_zero_and_every_action_is_tried(host):
    agent = host.create("a", "adaaq", Discrete(9), Discrete(4), settings={"exploration_steps": 0})
    actions = train(agent, Gridworld(3), 1000, unit=0)
    assert (agent.stats().mean_q, agent.stats().value_bound) == (0, 0)
    assert np.bincount(actions).min() > 100


def test_a_step_size_that_is_asked_for_is_used(host):
    agent = host.create("a", "q", TWO, TWO, settings={"rate_exponent": 0})
    pay(agent, [1, 2, 6])
    assert agent.values([0], [0]) == [6]


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_an_imported_value_keeps_the_weight_of_its_tries(host, recipe):
    settings = {"members": 1, "rate_exponent": 1} if recipe == "paper" else {}
    agent = host.create("a", "q", TWO, TWO, recipe=recipe, settings=settings)
    pay(agent, [100, *[0] * 49] * 8)
    twin = host.import_("twin", host.export("a"))
    pay(twin, [0] * 40)
    pay(twin, [7], action=1)
    assert twin.values([0, 0], [0, 1]) == pytest.approx([800 / 440, 7], rel=0.01)


def test_an_imported_table_keeps_its_skill_as_it_learns_on(host):
    env = gym.make("FrozenLake-v1")
    agent = host.create("a", "adaaq", env.observation_space, env.action_space, settings={"schedule_steps": 30_000})
    train(agent, env, 30_000)
    twin, before = host.import_("twin", host.export("a")), table(agent).max(1)
    assert before[0] > 0.3
    for seed in range(1, 6):
        train(twin, env, 200, seed)
        assert table(twin).max(1) == pytest.approx(before, abs=0.1)


def test_an_imported_value_follows_those_that_it_rests_on(host):
    """A value that is out of date must not be kept as if it were a reward."""
    agent = host.create("a", "q", TWO, TWO)
    agent.upload([Episode([0, 1], [0], [-1], False)] * 100)
    twin = host.import_("twin", host.export("a"))
    twin.upload([Episode([0, 1, 0], [0, 0], [-1, 10], True)] * 50)
    assert twin.values([0], [0]) == pytest.approx([-1 + 0.99 * 10], abs=0.05)


def test_the_first_try_of_an_action_informs_every_table(host):
    agent = host.create("a", "adaaq", TWO, TWO)
    pay(agent, [-100])
    assert agent.values([0], [0]) == [-100]
