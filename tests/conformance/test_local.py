"""Local streams. They take other streams' tests too, but none that needs a run to repeat or a step to wait."""

from functools import partialmethod

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd_client import Agent, AgentError, Episode, Event, InvalidInput, NotAllowed, NotFound, Unreachable
from agentd_client.layout import ActionLayout
from agentd_client.records import Mode, Open, Step
from conformance import test_interface, test_learning, test_nested_actions, test_onnx, test_spaces
from onnx_support import samples
from support import LINE, PUSH, feed, saved_transitions

embedded_only = pytest.mark.parametrize("transport", ["embedded"])
FOUR = spaces.Discrete(4)


@pytest.fixture
def local(monkeypatch):
    for method in ("stream", "vector_stream"):
        monkeypatch.setattr(Agent, method, partialmethod(getattr(Agent, method), local=True))


@pytest.mark.usefixtures("local")
class TestLikeAnyStream:
    test_counts = staticmethod(test_interface.test_an_episode_is_counted)
    test_misuse = staticmethod(test_interface.test_misuse_of_a_stream_is_an_error_or_nothing)
    test_taken = staticmethod(test_interface.test_the_action_really_taken_is_the_one_learned)
    test_replay = staticmethod(test_interface.test_an_upload_equals_streaming_the_same_episodes)
    test_autoreset = staticmethod(test_learning.test_every_autoreset_mode_gives_the_same_transitions)
    test_bounds = staticmethod(test_learning.test_lopsided_box_actions_stay_in_bounds_on_one_scale)
    test_no_action = staticmethod(test_spaces.test_a_mask_with_no_legal_action_is_refused_unless_the_episode_terminated)
    test_vector_masks = staticmethod(test_spaces.test_a_vector_stream_passes_on_dicts_and_masks)
    test_refusals = staticmethod(test_nested_actions.test_bad_actions_and_masks_are_refused_by_part)


@embedded_only
@pytest.mark.parametrize("case", ["ensemble", "camera in a dict", "whole controls", "branched", "mixed parts", "table"])
def test_it_acts_as_the_agent_does_while_the_weights_change(host, create, name, case):
    if case == "table":
        agent = host.create(name, "adaaq", test_onnx.COMBINED, test_onnx.SWITCHES)
    else:
        algorithm, *both, settings = test_onnx.CASES[case]
        agent = create(algorithm, *both, replay_size=32, **settings)
    actions, observations = ActionLayout(agent.action_space), samples(agent.observation_space, 10)
    masks = [None] * 10
    if actions.choices and not actions.is_branched:
        masks = np.random.default_rng(0).permuted(np.tile(np.arange(actions.choices) % 2, (10, 1)), axis=1)
    with agent.stream(local=True) as stream:
        for _ in range(2):
            chosen = [stream.start(seen, mask=mask) for seen, mask in zip(observations, masks, strict=True)]
            expected = agent.act(observations, masks=masks if actions.choices else None)
            np.testing.assert_allclose(actions.pack(chosen, 10), actions.pack(expected, 10), atol=1e-5)
            test_onnx.teach(agent)


@embedded_only
@pytest.mark.parametrize(
    ("algorithm", "actions", "mask"),
    [
        ("dqn", FOUR, [1, 1, 0, 1]),
        ("adaaq", FOUR, [1, 1, 0, 1]),
        ("sac", PUSH, None),
        ("td3", spaces.Tuple([FOUR, PUSH]), ([1, 1, 0, 1], None)),
    ],
)
def test_it_explores_as_the_agent_does(host, create, name, algorithm, actions, mask):
    if algorithm == "adaaq":
        agent, seen = host.create(name, algorithm, FOUR, actions, settings={"exploration_steps": 40}), 0
    else:
        agent, seen = create(algorithm, LINE, actions, schedule_steps=60), [0]
    agent.upload([Episode([seen] * 25, samples(actions, 24), [0] * 24, True)])
    layout, draws = ActionLayout(actions), []
    for local in (False, True):
        with agent.stream(learn=True, local=local) as stream:
            draws.append(layout.pack([stream.start(seen, mask=mask) for _ in range(1500)], 1500).reshape(1500, -1))
    for hosts, own in zip(draws[0].T, draws[1].T, strict=True):
        assert len(set(own)) > 2 and not (mask and 2 in own)
        # Kolmogorov and Smirnov's distance. Equal distributions pass this once in a million tries.
        assert max(abs((hosts <= edge).mean() - (own <= edge).mean()) for edge in hosts[::10]) < 0.1


@embedded_only
@pytest.mark.parametrize("algorithm", ["q", "dqn"])
def test_it_keeps_to_the_choices_of_a_log(host, create, name, algorithm):
    agent = host.create(name, "q", FOUR, FOUR) if algorithm == "q" else create("dqn", FOUR, FOUR, learning_rate=0.05)
    agent.pretrain([Episode([0, 1], [action], [-action], True) for action in (1, 2) * 20], 60)
    with agent.stream(local=True) as stream:
        assert [stream.start(0, mask=mask) for mask in (None, [1, 0, 1, 1], [0, 0, 0, 1])] == [1, 2, 3]


def test_once_pretrained_it_explores_with_a_small_fixed_noise(create):
    agent = create("adaaddpg", LINE, spaces.Box(-1, 1, (1,)), actor="gaussian", noise=0.03)

    def deviation():
        with agent.stream(local=True, learn=True) as stream:
            return np.std([stream.start([0.0]) for _ in range(200)])

    assert deviation() > 0.4
    agent.pretrain([Episode([[0.0], [0.0]], [[0.0]], [1.0], True)] * 40, 20)
    assert deviation() == pytest.approx(0.01, rel=0.25)


def test_the_next_episode_follows_a_publication_or_a_rollback(host, create):
    agent = create("td3", LINE, PUSH)
    feed(agent, 3)
    agent.save()
    old, new = (pytest.approx(host.agent(f"{agent.name}@{version}").act([[1]])[0], abs=1e-6) for version in (0, 1))
    host.publish(f"{agent.name}@0")
    with agent.stream(local=True) as stream, agent.vector_stream(2, autoreset="Disabled", local=True) as vector:
        assert stream.start([1]) == old != new.expected
        vector.start([[1], [1]])
        host.publish(f"{agent.name}@1")
        assert stream.step([1], 0) == old and stream.start([1]) == new
        vector.start([[1], [1]], which=[True, False])
        assert list(vector.step([[1], [1]], [0, 0], [0, 0], [0, 0])) == [new, old]
        host.roll_back(agent.name)
        assert stream.start([1]) == old
        host.delete(agent.name)
        host.create(agent.name, "td3", LINE, PUSH)
        assert stream.step([1], 0) == old
        with pytest.raises(NotFound, match="deleted"):
            stream.start([1])


@pytest.mark.parametrize("pacing", ["lockstep", "background"])
def test_the_lag_is_bounded_and_closing_the_host_sends_the_rest(host, create, store, pacing, transport, daemon):
    agent = create(pacing=pacing, updates_per_step=0.1)
    stream = agent.stream(learn=True, local=True)
    stream.start([0])
    for step in range(1, 300):
        stream.step([step], 1)
        assert step % 10 or agent.stats().steps >= step - 64
    host.close()
    with daemon.connect() if transport == "remote" else agentd.embedded(store) as again:
        assert [row[0] for row in saved_transitions(store, again.agent(agent.name))] == list(range(299))


def test_only_its_own_episodes_give_the_agent_returns(create):
    agent = create()
    with agent.stream(learn=True, local=True) as stream:
        for reward, is_overruled in [(1, False), (100, True), (3, False)]:
            action = stream.start([0])
            stream.step([0], reward, True, taken=action ^ is_overruled)
    assert (agent.stats().episodes, agent.stats().recent_return) == (3, 2)


def test_a_learner_that_is_gone_stops_the_stream_which_says_what_was_lost(host, create, caplog):
    agent = create()
    with agent.stream(learn=True, local=True) as stream:
        stream.start([0])
        host.delete(agent.name)
        with pytest.raises(AgentError, match="deleted"):
            for played in range(300):  # noqa: B007
                stream.step([0], 0)
    assert stream.lost_steps == played > 0 and f"lost {played} steps" in caplog.text
    with pytest.raises(NotAllowed):
        host.agent("hopper").stream(learn=True, local=True)


def test_a_batch_that_arrives_on_two_streams_is_learned_once(host, create):
    agent, transport = create(), host._transport
    step = Step([0, 0], [Event.START, Event.STEP], [np.float32([[0], [1]])], [0, 1], None, np.zeros(2, int))
    first, second = (transport.open(Open(agent.name, Mode.LOCAL, local_id=7)) for _ in range(2))
    first.exchange(step)
    with pytest.raises(Unreachable, match="another stream"):
        second.exchange(step)
    assert transport.open(Open(agent.name, Mode.LOCAL, local_id=7)).local_steps == agent.stats().steps == 1
    with pytest.raises(InvalidInput, match="local_id"):
        transport.open(Open(agent.name, Mode.LOCAL))
