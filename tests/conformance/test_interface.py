"""The Agent interface. Every test in this folder runs embedded and against a daemon."""

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd_client import (
    AlreadyExists,
    Episode,
    Event,
    InvalidInput,
    LimitExceeded,
    NotAllowed,
    NotFound,
    WrongState,
)
from agentd_client.records import Mode, Open, Step
from support import FAMILIES, LINE, PUSH, SMALL, TWO, feed, fingerprint, saved_transitions


def test_an_episode_is_counted(create):
    agent = create(learning_starts=1)
    with agent.stream(learn=True) as stream:
        assert TWO.contains(stream.start([0.0]))
        assert TWO.contains(stream.step([1.0], 2.0, False, False))
        assert TWO.contains(stream.step([2.0], 2.0, False, False))
        assert stream.step([3.0], 1.0, True, False) is None
    stats = agent.stats()
    assert (stats.steps, stats.updates, stats.episodes, stats.recent_return) == (3, 2, 1, 5.0)


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_seed_fixes_the_run_on_either_transport(create, tmp_path, algorithm, actions):
    agent, other = create(algorithm, LINE, actions, seed=5), create(algorithm, LINE, actions, seed=6)
    with agentd.embedded(tmp_path / "twin", device="cpu") as embedded:
        twin = embedded.create("twin", algorithm, LINE, actions, seed=5, settings=SMALL)
        chosen = feed(agent, 6)
        assert np.array_equal(chosen, feed(twin, 6))
        assert fingerprint(agent) == fingerprint(twin)
        assert agent.spec.settings == twin.spec.settings
    assert not np.array_equal(chosen, feed(other, 6))


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_row_gets_the_same_answer_in_any_batch(create, algorithm, actions):
    agent = create(algorithm, spaces.Box(-9, 9, (5,)), actions, hidden=[128, 64])
    observations = np.random.default_rng(0).normal(size=(3000, 5))
    chosen = agent.act(observations)
    values = agent.values(observations, chosen)
    for rows in (slice(0, 1), slice(7, 10), slice(2950, 3000)):
        assert np.array_equal(agent.act(observations[rows]), chosen[rows])
        assert np.array_equal(agent.values(observations[rows], chosen[rows]), values[rows])
    assert chosen.dtype == actions.dtype
    assert agent.act([]).shape == (0, *actions.shape)


def test_an_evaluating_stream_is_greedy_and_changes_nothing(create):
    agent = create()
    feed(agent, 3)
    before = agent.stats(), fingerprint(agent)
    with agent.lane_stream(2, with_values=True) as stream:
        actions, values = stream.exchange([1, 0], [Event.START] * 2, [[0.5], [-1]], [0, 0])
    assert np.array_equal(actions, agent.act([[0.5], [-1]]))
    assert np.array_equal(values, agent.values([[0.5], [-1]], actions))
    assert (agent.stats(), fingerprint(agent)) == before


def test_misuse_of_a_stream_is_an_error_or_nothing(create):
    agent = create()
    with agent.stream(learn=True) as stream:
        with pytest.raises(WrongState, match="before start"):
            stream.step([0], 0)
        stream.start([0])
        stream.start([1])
        stream.step([2], 1, True)
        with pytest.raises(WrongState, match="before start"):
            stream.step([0], 0)
        stream.start([3])
    with pytest.raises(WrongState, match="closed"):
        stream.start([0])
    assert (agent.stats().steps, agent.stats().episodes) == (1, 1)


def test_one_bad_row_refuses_the_whole_step(create):
    agent = create()
    with agent.lane_stream(2, learn=True) as stream:
        stream.exchange([0], [Event.START], [[0]], [0])
        for lanes, error in [([0, 1], WrongState), ([0, 2], InvalidInput), ([0, 0], InvalidInput)]:
            with pytest.raises(error):
                stream.exchange(lanes, [Event.STEP] * 2, [[1], [1]], [1, 1])
        assert agent.stats().steps == 0
        stream.exchange([0], [Event.STEP], [[1]], [1])
    assert agent.stats().steps == 1


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"algorithm": "adadqn"}, InvalidInput, "nearest is 'adaadqn'"),
        ({"algorithm": "td3"}, InvalidInput, "needs Box actions"),
        ({"recipe": "best"}, InvalidInput, "tuned or paper"),
        ({"settings": {"gama": 0.9}}, InvalidInput, "nearest is 'gamma'"),
        ({"settings": {"m": 2}}, InvalidInput, "belongs to .*adqn"),
        ({"settings": {"gamma": 1.5}}, InvalidInput, "gamma=1.5"),
        ({"settings": {"gamma": float("nan")}}, InvalidInput, "finite"),
        ({"settings": {"schedule_steps": "soon"}}, InvalidInput, "schedule_steps"),
        ({"settings": {"replay_size": 10**11}}, LimitExceeded, "replay_size"),
        ({"settings": {"hidden": [65536] * 8}}, LimitExceeded, "hidden"),
        ({"seed": -1}, InvalidInput, "seed"),
        ({"name": "../escape"}, InvalidInput, "not an agent name"),
        ({"name": "x" * 65}, InvalidInput, "not an agent name"),
        ({"name": "Hopper"}, InvalidInput, "reserved"),
        ({"observation_space": spaces.Text(5)}, InvalidInput, "Text"),
        ({"observation_space": spaces.Dict({"a": spaces.Sequence(TWO)})}, InvalidInput, "Sequence"),
        ({"observation_space": spaces.Discrete(2**40)}, LimitExceeded, "GB"),
        ({"action_space": spaces.Tuple([])}, InvalidInput, "Tuple"),
        ({"action_space": LINE}, InvalidInput, "unbounded"),
        ({"action_space": spaces.MultiDiscrete([30_000] * 3)}, LimitExceeded, "65,536"),
    ],
)
def test_a_bad_creation_is_refused_and_stores_nothing(host, name, change, error, words):
    before = host.agents()
    with pytest.raises(error, match=words):
        host.create(**{"name": name, "algorithm": "adaadqn", "observation_space": LINE, "action_space": TWO} | change)
    assert [agent.name for agent in host.agents()] == [agent.name for agent in before]


def test_settings_may_be_typed_as_people_type_them(create):
    agent = create(hidden="32, 8", gamma="0.5", replay_size="1e3", batch_size=np.int64(4), layer_norm="false")
    expected = {"hidden": [32, 8], "gamma": 0.5, "replay_size": 1000, "batch_size": 4, "layer_norm": False}
    assert expected.items() <= agent.spec.settings.items()


def test_names_are_taken_once_and_found_again(host, create):
    agent = create(None, LINE, PUSH)
    assert host.agent(agent.name).spec.algorithm == "adaaddpg"
    with pytest.raises(AlreadyExists):
        host.create(agent.name, "dqn", LINE, TWO)
    with pytest.raises(NotFound, match="nobody"):
        host.agent("nobody")


def test_an_observation_outside_a_batch_is_told_what_it_lacks(host):
    with pytest.raises(InvalidInput, match="Put a single one in a list"):
        host.agent("hopper").act(np.zeros(11))


def test_the_shipped_policy_cannot_change(host):
    hopper = host.agent("hopper")
    assert hopper.act(np.zeros((2, 11))).shape == (2, 3)
    for change in (hopper.save, lambda: hopper.stream(learn=True), lambda: host.delete("hopper")):
        with pytest.raises(NotAllowed, match="ships"):
            change()


def test_the_action_really_taken_is_the_one_learned(create):
    agent = create(learning_rate=0.01)
    with agent.stream(learn=True) as stream:
        for step in range(300):
            stream.start([0])
            stream.step([0], 3.0 * (step % 2), True, taken=step % 2)
        stream.start([0])
        with pytest.raises(InvalidInput, match="taken action"):
            stream.step([0], 0, True, taken=2)
    assert agent.values([[0], [0]], [0, 1]) == pytest.approx([0, 3], abs=0.2)


def test_an_upload_equals_streaming_the_same_episodes(create, store):
    random = np.random.default_rng(0)
    episodes = [
        Episode(random.normal(size=(n + 1, 1)), random.integers(2, size=n), random.normal(size=n), terminated)
        for n, terminated in [(300, True), (0, False), (5, False)]
    ]
    uploaded, streamed = create(learning_starts=300), create(learning_starts=300)
    uploaded.upload(episodes)
    with streamed.stream(learn=True) as stream:
        for observations, actions, rewards, terminated, _ in episodes:
            stream.start(observations[0])
            for step, action in enumerate(actions, 1):
                last = step == len(actions)
                stream.step(observations[step], rewards[step - 1], last and terminated, last, taken=action)
    assert saved_transitions(store, uploaded) == saved_transitions(store, streamed)
    assert (uploaded.stats().steps, uploaded.stats().updates, uploaded.stats().episodes) == (305, 5, 2)


def test_an_upload_may_interleave_lanes_within_a_step(host, create, store):
    agent = create()
    channel = host._transport.open(Open(agent.name, Mode.UPLOAD, lanes=2))
    for lanes, events, seen in [
        ([0, 1, 0, 0, 1], [Event.START, Event.START, Event.STEP, Event.STEP, Event.STEP], [0, 10, 1, 2, 11]),
        ([1, 1, 0, 1], [Event.TERMINATED, Event.START, Event.STEP, Event.STEP], [12, 20, 3, 21]),
    ]:
        rows = len(lanes)
        channel.exchange(Step(lanes, events, [np.float32(seen)[:, None]], [1.0] * rows, None, np.zeros(rows, int)))
    channel.close()
    assert saved_transitions(store, agent) == [(start, 1, start + 1, start == 11) for start in (0, 1, 10, 11, 2, 20)]


def test_one_bad_episode_refuses_the_whole_upload(create):
    agent = create()
    with pytest.raises(InvalidInput, match="needs 2 observations"):
        agent.upload([Episode([[0], [1]], [0], [1], True), Episode([[0]], [0], [1], True)])
    assert agent.stats().steps == 0


def test_a_batch_past_4_mib_works_and_past_the_limit_is_refused(create):
    agent = create(observations=spaces.Box(-1, 1, (1024,)))
    assert agent.act(np.zeros((1100, 1024), np.float32)).shape == (1100,)
    with pytest.raises(LimitExceeded, match="64 MiB"):
        agent.act(np.zeros((17_000, 1024), np.float32))
    with pytest.raises(LimitExceeded, match="4,096"):
        agent.lane_stream(5000)
