"""Each estimator's own values, and the record of recent greedy episodes."""

from dataclasses import astuple

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import agentd
from agentd.hosting import journal
from agentd_client import Ending, Episode, Event, InvalidInput
from harness.analysis.bias import streamed
from support import LINE, PUSH, SMALL, TWO, feed, saved_arrays


def appraise(agent, observations, masks=None):
    rows = len(observations)
    with agent.lane_stream(rows, with_values=True, hold=True, with_estimators=True) as stream:
        return astuple(stream.exchange(range(rows), [Event.START] * rows, observations, [0] * rows, masks=masks))


def play(stream, steps, terminated=False, truncated=False):
    """Observes and pays 1, 2, 3, ... Returns the actions."""
    actions = [stream.start([0])]
    for step in range(1, steps + 1):
        actions.append(stream.step([step], step, terminated and step == steps, truncated and step == steps))
    return actions[:steps]


def test_twin_critics(create):
    agent, observations = create("adaaddpg", actions=PUSH, reward_scale=0.1), [[-1], [0.5], [2]]
    actions, values, estimators, gaps = appraise(agent, observations)
    first, second = estimators["critic 1"], estimators["critic 2"]
    assert values.tolist() == agent.values(observations, actions).tolist()
    assert values == pytest.approx((first + second) / 2, abs=1e-5)
    assert gaps == pytest.approx(abs(first - second) / 2, abs=1e-5) and gaps.min() > 0
    assert appraise(create("ddpg", actions=PUSH), observations)[2:] == (None, None)
    with pytest.raises(InvalidInput, match="needs with_values and hold"):
        agent.lane_stream(1, with_estimators=True)


def test_the_target_network_is_the_second_estimator_and_survives_export(host, create, name):
    agent = create(actions=Discrete(4), target_period=10**6, normalise_observations=False, reward_scale=1)
    observations = np.linspace(-3, 3, 40)[:, None]
    feed(agent, 10)
    target = np.stack([host.agent(f"{agent.name}@0").values(observations, [action] * 40) for action in range(4)], 1)
    for each in (agent, host.import_(name, host.export(agent.name))):
        actions, _, estimators, gaps = appraise(each, observations)
        assert estimators["target network"].tolist() == target[range(40), actions].tolist()
        assert gaps == pytest.approx(target.max(1) - target[range(40), actions]) and gaps.max() > 0
    assert not appraise(agent, observations, np.eye(4)[target.argmin(1)])[3].any()


def test_the_second_estimator_follows_the_target_copies(create):
    agent = create(target_period=1)
    feed(agent, 3)
    _, _, estimators, _ = appraise(agent, [[0], [1]])
    assert estimators["target network"].tolist() == estimators["online network"].tolist()


def test_two_tables(host, store, name):
    agent, random = host.create(name, "adaaq", Discrete(1), Discrete(5)), np.random.default_rng(1)
    agent.upload([Episode([0] * 41, random.integers(5, size=40), random.normal(size=40), False)])
    first, second = saved_arrays(store, agent)["tables.values"][0]
    (action,), _, estimators, (gap,) = appraise(agent, [0])
    assert [estimators["table 1"][0], estimators["table 2"][0]] == pytest.approx([first[action], second[action]])
    assert gap == pytest.approx((first.max() - second[first.argmax()] + second.max() - first[second.argmax()]) / 2)


def test_the_record_holds_how_each_greedy_episode_ended(create):
    agent = create()
    with agent.lane_stream(1, hold=True) as held:
        held.exchange([0], [Event.START], [[0]], [0])
    with agent.stream() as stream:
        actions = play(stream, 3, terminated=True)
        play(stream, 2, truncated=True)
        play(stream, 1)
        stream.step([1], 1, taken=1 - stream.start([0]))
        play(stream, 4)
        assert agent.recent_episodes()[-1].ending == Ending.RUNNING
        stream.step([5], 5)
    recent = agent.recent_episodes()
    assert [(Ending(each.ending).name, each.length, each.total_reward) for each in recent] == [
        ("TERMINATED", 3, 6),
        ("TRUNCATED", 2, 3),
        ("ABANDONED", 1, 1),
        ("ABANDONED", 0, 0),
        ("ABANDONED", 5, 15),
    ]
    assert recent[0].rewards.tolist() == [1, 2, 3] and len(recent[-1].values) == 5
    assert recent[0].values.tolist() == agent.values([[0], [1], [2]], actions).tolist()
    assert agent.stats().steps == 0


def test_values_are_those_of_the_weights_that_played(host, create):
    agent = create()
    with agent.stream() as stream:
        actions = play(stream, 2, terminated=True)
        feed(agent, 4)
        version = agent.save()
        play(stream, 3, terminated=True)
    old, new = agent.recent_episodes()
    first = host.agent(f"{agent.name}@0")
    assert (old.version, old.trained_steps, new.version, new.trained_steps) == (0, 0, version, 40)
    assert old.values.tolist() == first.values([[0], [1]], actions).tolist() != new.values[:2].tolist()
    assert [each.length for each in first.recent_episodes()] == [2]
    judged = streamed.judge(agent, [old, new])
    assert (judged.version, judged.returns, judged.other_episodes, judged.bias.steps) == (version, [6], 1, 3)
    host.delete(agent.name)
    assert not host.create(agent.name, "dqn", LINE, TWO, settings=SMALL).recent_episodes()


@pytest.mark.parametrize("truncated", [False, True])
def test_a_clients_own_time_limit_means_that_it_cannot_tell(create, truncated):
    agent = create()
    with agent.stream() as stream:
        for _ in range(3):
            play(stream, 2, terminated=True)
            play(stream, 4, truncated=truncated)
    assert streamed.judge(agent, agent.recent_episodes()).bias.verdict == "cannot tell"


def test_the_record_is_bounded_and_a_busy_agent_pays(monkeypatch):
    monkeypatch.setattr(journal, "_BYTES", 2**18)
    with agentd.embedded(device="cpu") as host:
        wide = Box(-1, 1, (1000,))
        quiet, busy = (host.create(name, "dqn", wide, TWO, settings=SMALL | {"hidden": [1]}) for name in "ab")
        for agent, episodes in ((quiet, 1), (busy, 10)):
            with agent.stream() as stream:
                for _ in range(episodes):
                    stream.start(np.zeros(1000))
                    for step in range(20):
                        stream.step(np.zeros(1000), 1, step == 19)
                    assert host._transport.journal.size <= 2**18
        assert [(each.length, len(each.values)) for each in quiet.recent_episodes()] == [(20, 16)]
        assert 0 < len(busy.recent_episodes()) < 4
        monkeypatch.setattr(journal, "_BYTES", 2**20)
        with quiet.lane_stream(100) as stream:
            stream.exchange(range(100), [Event.START] * 100, np.zeros((100, 1000)), [0] * 100)
            assert sum(each.ending == Ending.RUNNING for each in quiet.recent_episodes()) == 32
        host.delete("a")
        host.delete("b")
        assert host._transport.journal.size == 0
