"""Learning from a log, and going online from it, in all three families."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd_client import Episode, InvalidInput, LimitExceeded, WrongState
from onnx_support import run_onnx
from support import LINE, PUSH, SMALL

THREE, STATES = spaces.Discrete(3), spaces.Discrete(2)
NETWORK = SMALL | {"learning_starts": 1000, "learning_rate": 0.01, "gamma": 0.5}
FAMILIES = {
    "table": (STATES, THREE, {"gamma": 0.5}),
    "dqn": (LINE, THREE, NETWORK),
    "actor-critic": (LINE, PUSH, NETWORK | {"actor_learning_rate": 0.01}),
}
UPDATES = 160


class Plant:
    """Its two states take turns. In each, one action is right, and every step costs, so untried actions look best."""

    def __init__(self, family):
        self.observations, self.actions, self.settings = FAMILIES[family]
        self.states = np.array([0, 1]) if self.observations is STATES else np.float32([[0], [1]])
        self.right, self.wrong = np.array([1, 2]), np.array([2, 1])
        if self.actions is PUSH:
            self.right, self.wrong = np.float32([[0.5], [-0.5]]), np.float32([[-0.5], [0.5]])

    def create(self, host, name, algorithm=None, **settings):
        return host.create(name, algorithm, self.observations, self.actions, settings=self.settings | settings)

    def episode(self, actions, reward):
        turns = np.arange(21) % 2
        return Episode(self.states[turns], actions[turns[:-1]], [reward] * 20, False)

    def log(self, right=5, wrong=0):
        return [self.episode(self.right, -1.0)] * right + [self.episode(self.wrong, -2.0)] * wrong

    def is_near(self, chosen, wanted, within=0.25):
        return np.abs(np.ravel(chosen) - np.ravel(wanted)) < within

    def play(self, agent, steps):
        """Whether each of a learning stream's actions was about right."""
        with agent.stream(learn=True) as stream:
            marks = [self.is_near(stream.start(self.states[0]), self.right[0], 0.4)]
            for step in range(1, steps):
                action = stream.step(self.states[step % 2], marks[-1].item() - 2.0)
                marks.append(self.is_near(action, self.right[step % 2], 0.4))
        return np.concatenate(marks)


@pytest.fixture(params=FAMILIES)
def plant(request):
    return Plant(request.param)


@pytest.fixture
def embedded(tmp_path):
    with agentd.embedded(tmp_path / "store", device="cpu") as opened:
        yield opened


def test_it_acts_as_the_log_did_and_goes_online_so_even_from_an_export(host, name, plant):
    agent, reports = plant.create(host, name), []
    version = agent.pretrain(plant.log(), UPDATES, lambda *report: reports.append(report))
    stats = host.agent(f"{name}@{version}").stats()
    assert (stats.steps, stats.episodes, stats.updates, reports[-1]) == (100, 5, UPDATES, (UPDATES, UPDATES))
    chosen = agent.act(plant.states)
    assert plant.is_near(chosen, plant.right).all()
    assert agent.values(plant.states, chosen) == pytest.approx([-2, -2], abs=0.3)

    imported = host.import_(f"{name}-imported", host.export(name))
    assert np.array_equal(imported.act(plant.states), chosen)
    for each in (agent, imported):
        # Random actions would be right 40% of the time at most.
        assert plant.play(each, 40).mean() > 0.7
    assert agent.stats().updates > UPDATES and imported.stats().updates > UPDATES


def test_it_takes_the_better_of_the_logged_actions_though_that_was_the_rarer(embedded, plant):
    agent = plant.create(embedded, "picky")
    agent.pretrain(plant.log(right=2, wrong=3), 2 * UPDATES)
    assert plant.is_near(agent.act(plant.states), plant.right).all()


def test_a_table_has_a_long_horizons_values_and_trusts_neither_one_try_nor_a_new_state(embedded):
    agent = embedded.create("far", None, spaces.Discrete(4), THREE, settings={"gamma": 0.99})
    usual = Episode([0] * 101, [1] * 100, [-1.0] * 100, False)
    agent.pretrain([usual, Episode([0, 0], [2], [5.0], False)], 300)
    assert agent.act([0]) == 1 and agent.values([0], [1]) == pytest.approx(-100, rel=0.01)
    agent.upload([Episode([2, 3], [0], [-1.0], False)])
    assert agent.values([2], [0]) == pytest.approx(-100, rel=0.02)


def test_a_resumed_agent_learns_on_as_an_unbroken_one(tmp_path, plant):
    with agentd.embedded(tmp_path, device="cpu") as host:
        for name in ("unbroken", "resumed"):
            plant.create(host, name).pretrain(plant.log(), 20)
        plant.play(unbroken := host.agent("unbroken"), 20)
        expected = unbroken.values(plant.states, plant.right)
    with agentd.embedded(tmp_path, device="cpu") as host:
        plant.play(resumed := host.agent("resumed"), 20)
        assert np.array_equal(resumed.values(plant.states, plant.right), expected)


def test_ctrl_c_saves_what_was_learned(host, name):
    def interrupt(done, total):
        reports.append(done)
        raise KeyboardInterrupt

    plant, reports = Plant("dqn"), []
    agent = plant.create(host, name)
    with pytest.raises(KeyboardInterrupt):
        agent.pretrain(plant.log(), 10**9, interrupt)
    assert host.agent(f"{name}@1").stats().updates == reports[0]
    assert host.agent(f"{name}@{agent.pretrain([], 5)}").stats().updates == reports[0] + 5


def test_a_refused_log_stores_nothing(host, name, plant):
    agent, good = plant.create(host, name), plant.log()
    for bad in (good[0]._replace(rewards=[np.nan] * 20), good[0]._replace(actions=good[0].actions[1:])):
        with pytest.raises(InvalidInput, match="episode 6 of the log"):
            agent.pretrain([*good, bad])
    with pytest.raises(InvalidInput, match="updates must be"):
        agent.pretrain(good, updates=0)
    with pytest.raises(WrongState, match="no log"):
        agent.pretrain([])
    if "replay_size" in plant.settings:
        with pytest.raises(LimitExceeded, match="replay_size=2020"):
            agent.pretrain(itertools.repeat(good[0], 101))
    assert (agent.stats().steps, agent.info().version) == (0, 0)


@pytest.mark.parametrize("family", ["table", "dqn"])
def test_onnx_keeps_to_the_logged_choices_too(embedded, family):
    plant = Plant(family)
    (agent := plant.create(embedded, "exported")).pretrain(plant.log(), 40)
    outputs = run_onnx(embedded.export_onnx("exported"), agent, list(plant.states))
    assert outputs["action"].tolist() == plant.right.tolist()


@pytest.mark.parametrize(("family", "algorithms"), [("dqn", ("dqn", "adaadqn")), ("actor-critic", ("td3", "adaaddpg"))])
def test_the_target_rule_stays_plugged_in(embedded, family, algorithms):
    plant = Plant(family)
    plain, adaptive = (plant.create(embedded, algorithm, algorithm) for algorithm in algorithms)
    for agent in (plain, adaptive):
        agent.pretrain(plant.log(3, 2), 24)
    assert 0 < adaptive.stats().optimistic_share < 1 and plain.stats().optimistic_share is None


def test_values_end_at_gamma_though_a_short_log_teaches_the_actor_over_a_shorter_horizon(embedded):
    plant = Plant("actor-critic")
    agent = plant.create(embedded, "patient", gamma=0.95)
    agent.pretrain(plant.log(), 4 * UPDATES)
    assert plant.is_near(chosen := agent.act(plant.states), plant.right).all()
    assert agent.values(plant.states, chosen) == pytest.approx([-20, -20], abs=2)
