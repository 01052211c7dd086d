"""Saving, choosing, publishing and deleting versions, also while they are being served."""

import pickle

import numpy as np
import pytest

from agentd_client import AgentError, Event, InvalidInput, NotFound, WrongState
from support import FAMILIES, LINE, PUSH, feed, fingerprint


@pytest.fixture
def history(create):
    """An agent with versions 1 to 3, of which 2 is the best, and each one's fingerprint."""
    agent, prints = create("td3", LINE, PUSH), {}
    for score in (1, 9, 5):
        feed(agent, 3)
        version = agent.save(score=score)
        prints[version] = fingerprint(agent)
    assert list(prints) == [1, 2, 3]
    return agent, prints


def test_references_choose_versions(host, history):
    agent, prints = history
    for suffix, version in [("", 3), ("@latest", 3), ("@best", 2), ("@1", 1)]:
        chosen = host.agent(agent.name + suffix)
        assert (fingerprint(chosen), chosen.info().version) == (prints[version], version)
        assert chosen.stats().steps == 30 * version
    with pytest.raises(NotFound, match="no version 7"):
        host.agent(f"{agent.name}@7")
    with pytest.raises(InvalidInput, match="names no version"):
        host.agent(f"{agent.name}@first")
    with pytest.raises(InvalidInput, match="frozen"):
        host.agent(f"{agent.name}@1").stream(learn=True)


def test_a_published_version_is_served_while_the_learner_goes_on(host, history):
    agent, prints = history
    host.publish(f"{agent.name}@1")
    host.publish(f"{agent.name}@3")
    feed(agent, 3)
    assert (fingerprint(agent), agent.stats().steps) == (prints[3], 120)
    assert host.roll_back(agent.name).version == 1
    assert fingerprint(agent) == prints[1]
    with pytest.raises(WrongState, match="no earlier publication"):
        host.roll_back(agent.name)
    host.publish(f"{agent.name}@latest")
    assert fingerprint(agent) not in prints.values()
    assert host.roll_back(agent.name).version == 1


@pytest.mark.parametrize("hold", [False, True])
def test_an_episode_keeps_the_version_that_it_began_with(host, history, hold):
    agent, _ = history
    first, third = (host.agent(f"{agent.name}@{version}").act([[1]])[0, 0] for version in (1, 3))
    assert first != third
    with agent.lane_stream(2, hold=hold) as stream:
        stream.exchange([1], [Event.START], [[0]], [0])
        host.publish(f"{agent.name}@1")
        actions, _ = stream.exchange([1, 0], [Event.STEP, Event.START], [[1], [1]], [0, 0])
    assert actions[:, 0].tolist() == [third, third if hold else first]


def test_an_episode_keeps_its_weights_while_others_train(create):
    agent = create("td3", LINE, PUSH)
    feed(agent, 3)
    with agent.stream() as stream:
        action = stream.start([1])
        feed(agent, 3)
        assert stream.step([1], 0) == action
        assert stream.start([1]) == agent.act([[1]])[0] != action


def test_deleting_while_serving(host, history):
    agent, _ = history
    with agent.stream() as playing, agent.stream(learn=True) as learning:
        action = playing.start([1])
        learning.start([1])
        host.delete(agent.name)
        assert playing.step([1], 0) == action
        with pytest.raises(NotFound):
            playing.start([1])
        with pytest.raises(AgentError, match="deleted"):
            learning.step([1], 0)
    assert agent.name not in [listed.name for listed in host.agents()]
    assert host.create(agent.name, "td3", LINE, PUSH).stats().steps == 0


def test_only_a_version_that_nothing_needs_can_be_deleted(host, history):
    agent, _ = history
    host.publish(f"{agent.name}@2")
    for needed in (2, 3):
        with pytest.raises(WrongState):
            host.delete(f"{agent.name}@{needed}")
    host.delete(f"{agent.name}@1")
    assert [version.number for version in agent.info().versions] == [0, 2, 3]


def test_pruning_spares_kept_best_and_published_versions(host, create, store):
    agent = create()
    agent.save()
    agent.save(score=9, prunable=True)
    agent.save(prunable=True)
    host.publish(f"{agent.name}@3")
    for _ in range(9):
        agent.save(score=1, prunable=True)
    assert [version.number for version in agent.info().versions] == [1, 2, 3, 8, 9, 10, 11, 12]
    replays = (store / "agents" / agent.name).glob("*/learner.safetensors")
    assert [path.parent.name for path in replays] == ["000012"]


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_an_export_acts_the_same_and_learns_on(host, create, name, algorithm, actions):
    agent = create(algorithm, LINE, actions)
    feed(agent, 4)
    copy = host.import_(name, host.export(agent.name))
    assert (fingerprint(copy), copy.spec) == (fingerprint(agent), agent.spec)
    feed(copy, 4)
    assert copy.stats().steps == 80
    assert fingerprint(copy) != fingerprint(agent)


def test_a_truncated_or_altered_file_or_a_pickle_is_refused(host, create, name, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    file = host.export(create().name)
    altered = np.frombuffer(file, np.uint8).copy()
    altered[8 + int.from_bytes(file[:8], "little") + 40] ^= 1
    for bad in (b"", file[:-1], file[:100], altered.tobytes(), pickle.dumps(Trap())):
        with pytest.raises(InvalidInput, match="not a whole file"):
            host.import_(name, bad)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(NotFound):
        host.agent(name)
