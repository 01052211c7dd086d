"""A figure belongs to what earned it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd_client import Episode, NotFound
from support import PUSH, TWO

LOG = [Episode([[0], [1]], [0], [100], True)] * 30


def play(agent, reward, taken=lambda action: None, episodes=20):
    with agent.stream(learn=True) as stream:
        for _ in range(episodes):
            stream.step([1], reward, True, taken=taken(stream.start([0])))


@pytest.mark.parametrize("teach", [lambda agent: agent.upload(LOG), lambda agent: play(agent, 100, lambda a: 1 - a)])
def test_a_controllers_return_is_never_the_agents(host, create, name, teach):
    agent = create()
    teach(agent)
    agent.save()
    assert agent.stats().recent_return is None
    with pytest.raises(NotFound, match="no best version"):
        host.publish(f"{agent.name}@best")

    play(agent, 5, taken=lambda action: action)
    earned = agent.save()
    teach(agent)
    assert (agent.stats().recent_return, agent.info().stats.recent_return) == (5, None)
    agent.save()
    assert (agent.stats().recent_return, agent.info().stats.recent_return, agent.info().best) == (5, None, earned)
    assert host.import_(name, host.export(agent.name)).stats().recent_return is None


def test_a_resume_remembers_which_returns_were_earned(tmp_path):
    with agentd.embedded(tmp_path) as host:
        agent = host.create("a", "q", spaces.Discrete(2), TWO)
        with agent.stream(learn=True) as stream:
            stream.start(0)
            stream.step(1, 9, True)
        agent.upload([Episode([0, 1], [0], [100], True)])
    with agentd.embedded(tmp_path) as host, host.agent("a").stream(learn=True) as stream:
        stream.start(0)
        stream.step(1, 1, True)
        agent = host.agent("a")
        assert (agent.stats().recent_return, agent.info().stats.recent_return) == (5, 1)


def test_random_actions_do_not_make_untrained_weights_best(create):
    agent = create(learning_starts=30)
    play(agent, 9)
    agent.save()
    play(agent, 1)
    assert agent.save() == agent.info().best


def test_untrained_weights_of_format_1_claim_no_return(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "format-1" / "store", tmp_path / "store")
    record = tmp_path / "store" / "agents" / "adaadqn" / "000001" / "version.json"
    document = json.loads(record.read_text())
    document["stats"] |= {"updates": 0, "recent_return": 500}
    record.write_text(json.dumps(document))
    with agentd.embedded(tmp_path / "store") as host:
        assert host.agent("adaadqn@1").stats().recent_return is None


@pytest.mark.parametrize(
    ("shape", "given", "words"),
    [
        ((6, 7, 20), {}, "6x7 grid with 20 channels on the last axis (the `channels` setting"),
        ((6, 7, 20), {"channels": "first"}, "7x20 grid with 6 channels on the first axis"),
        ((3,), {"normalise_observations": False}, "3 numbers; numbers are not rescaled"),
    ],
)
def test_the_description_follows_the_settings(create, shape, given, words):
    description = create("td3", spaces.Box(0, 1, shape, np.float32), PUSH, **given).info().description
    assert words in description["observation"]
    assert "2 critics" in description["network"] and "a dense layer of 16 units" in description["network"]
