"""The C++ and TypeScript clients give what the Python client gives."""

import numpy as np
import pytest
from gymnasium import spaces

from agentd_client import AgentError, Event, InvalidInput, LimitExceeded, WrongState
from agentd_client.records import Mode
from clients.programs import Driver
from support import LINE, SMALL, TWO, saved_transitions

# The drivers make these under the same names.
NESTED = spaces.Dict(
    [
        ("turn", spaces.Discrete(3, start=-1)),
        ("arm", spaces.Tuple([spaces.Box(-np.inf, np.inf, (2, 2)), spaces.MultiBinary([2])])),
        ("pixels", spaces.Box(0, 255, (2,), np.uint8)),
    ]
)
ACTIONS = {
    "three": spaces.Discrete(3, start=-1),
    "buttons": spaces.MultiDiscrete([2, 3]),
    "push": spaces.Box(np.float32([0, -5]), np.float32([10, 1])),
}
STANDING = [1.25] + [0] * 10


def by_path(observation):
    joints, switches = observation["arm"]
    parts = {"turn": observation["turn"], "arm/0": {"float32": joints.ravel()}, "arm/1": switches}
    return {"parts": parts | {"pixels": {"uint8": observation["pixels"]}}}


def test_a_policy_gives_the_same_actions_and_values(client, host):
    agent, observations = host.agent("hopper"), np.random.default_rng(0).normal(size=(7, 11))
    actions = agent.act(observations)
    client.agent("hopper")
    assert client.act(observations) == actions.tolist()
    assert client.act([{"float32": row} for row in observations]) == agent.act(np.float32(observations)).tolist()
    assert client.values(observations, actions) == agent.values(observations, actions).tolist()
    client.stream(Mode.EVALUATE, 1)
    with agent.stream() as stream:
        assert client.start(observations[0]) == stream.start(observations[0]).tolist()
        assert client.step(observations[1], 1) == stream.step(observations[1], 1).tolist()


@pytest.mark.parametrize(("actions", "choices"), [("three", 3), ("buttons", 6), ("push", 0)])
def test_a_learner_learns_the_same(client, create, host, name, actions, choices):
    algorithm, seed = "adaadqn" if choices else "adaaddpg", 2**64 - 1
    twin = create(algorithm, NESTED, ACTIONS[actions], seed=seed)
    client.create(name, "nested", actions, algorithm, SMALL, str(seed))
    assert (host.agent(name).spec, client.seed()) == (twin.spec, str(seed))

    NESTED.seed(0)
    random, observations = np.random.default_rng(0), [NESTED.sample() for _ in range(8)]
    masks = [random.permutation(choices) < 2 for _ in observations] if choices else None
    flags = [mask.astype(int) for mask in masks] if masks else [None] * 8
    client.stream(Mode.LEARN, 1)
    with twin.stream(learn=True) as stream:
        for ending in [(True, False), (False, True), (True, True), (False, True)]:
            expected = stream.start(observations[0], mask=flags[0])
            assert client.start(by_path(observations[0]), flags[0]) == expected.ravel().tolist()
            for step in range(1, 8):
                outcome = random.normal(), *(ending if step == 7 else (False, False))
                expected = stream.step(observations[step], *outcome, mask=flags[step])
                action = client.step(by_path(observations[step]), *outcome, flags[step])
                assert action == ([] if step == 7 else expected.ravel().tolist())

    batch, greedy = list(map(by_path, observations)), twin.act(observations, masks=masks)
    assert twin.stats().updates > 0
    assert client.steps() == 28
    assert client.act(batch, flags if masks else []) == greedy.reshape(8, -1).tolist()
    assert client.values(batch, greedy.reshape(8, -1)) == twin.values(observations, greedy).tolist()


def mixed(counts):
    arm = spaces.Tuple([spaces.Box(0, 9, (2,), np.uint8), spaces.MultiDiscrete(counts), spaces.MultiBinary([2])])
    return spaces.Dict([("turn", ACTIONS["three"]), ("arm", arm), ("push", ACTIONS["push"])])


def action_by_path(action):
    parts = {"turn": action["turn"], "push": action["push"]} | {f"arm/{i}": action["arm"][i] for i in range(3)}
    return {path: np.ravel(part).tolist() for path, part in parts.items()}


@pytest.mark.parametrize(("actions", "counts"), [("mixed", [2, 3]), ("many", [5] * 8)])
def test_dict_actions_and_their_masks_go_by_path(client, create, host, name, actions, counts):
    space, random, seen = mixed(counts), np.random.default_rng(0), NESTED.sample()
    twin = create("adaaddpg", NESTED, space)
    client.create(name, "nested", actions, "adaaddpg", SMALL, "0")
    assert host.agent(name).spec == twin.spec
    client.stream(Mode.LEARN, 1)
    with twin.stream(learn=True) as stream:
        for event in [Event.START] + [Event.STEP] * 25:
            each, taken = [(random.permutation(count) < count / 2).astype(int) for count in counts], space.sample()
            mask = {"turn": [0, 1, 1], "arm": (None, each, None)}
            expected = (
                stream.start(seen, mask=mask) if event == Event.START else stream.step(seen, 1, mask=mask, taken=taken)
            )
            given = {"lane": 0, "event": event, "observation": by_path(seen), "reward": 1}
            given["mask"] = client.joinMask({"turn": [0, 1, 1], "arm/1": np.concatenate(each)})
            given["taken"] = client.joinAction(action_by_path(taken))
            assert client.splitAction(client.exchange([given])[0]) == action_by_path(expected)
    assert twin.stats().updates > 0
    assert client.values([by_path(seen)], [given["taken"]]) == twin.values([seen], [taken]).tolist()

    parts = action_by_path(taken)
    for call, wrong, words in [
        (client.splitAction, [0], "action has 1 numbers"),
        (client.joinAction, {"turn": [0]}, "must have the parts turn, arm/0, arm/1, arm/2, push"),
        (client.joinAction, parts | {"push": [0]}, r"action\['push'\] has 1 numbers; expected 2"),
        (client.joinMask, {"push": [1]}, "only the parts turn, arm/1, arm/2"),
        (client.joinMask, {"arm/2": [1, 1]}, r"mask\['arm/2'\] has 2 numbers; expected 4"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            call(wrong)
    # These clients leave values to the daemon.
    for wrong, words in [
        ({"turn": [0.5]}, "holds 0.5"),
        ({"arm/0": [1.5, 0]}, "holds 1.5"),
        ({"push": [11, 0]}, "outside"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            client.values([by_path(seen)], [client.joinAction(parts | wrong)])
    with pytest.raises(InvalidInput, match="allows no action"):
        client.act([by_path(seen)], [client.joinMask({"arm/2": [1, 1, 0, 0]})])


def row(lane, event, number, **more):
    return {"lane": lane, "event": event, "observation": [number], "reward": number, **more}


def test_lanes_uploads_saves_and_other_calls(client, create, store):
    agent = create()
    client.agent(agent.name)
    client.stream(Mode.LEARN, 2)
    assert client.exchange([row(1, Event.START, 1, mask=[0, 1]), row(0, Event.START, 5, mask=[1, 0])]) == [[1], [0]]
    assert client.exchange([row(1, Event.TERMINATED, 2), row(1, Event.START, 3, mask=[0, 1])]) == [[1]]
    client.close()
    client.stream(Mode.UPLOAD, 1)
    assert client.exchange([row(0, Event.START, 7, taken=[0]), row(0, Event.TRUNCATED, 8, taken=[1])]) == []
    version = client.save(2.5)
    client.publish(f"{agent.name}@{version}")
    info = agent.info()
    assert (info.published, info.best, info.versions[-1].score) == (version, version, 2.5)
    assert [(first, last, ended) for first, _, last, ended in saved_transitions(store, agent)] == [
        (1, 2, True),
        (7, 8, False),
    ]


def failure(call, *arguments, **options):
    with pytest.raises(AgentError) as raised:
        call(*arguments, **options)
    return type(raised.value)


def test_bad_input_gives_the_same_status(client, host, create, name):
    assert failure(client.agent, "nobody") is failure(host.agent, "nobody")
    taken = create().name
    for wanted, algorithm, settings in [
        (taken, "dqn", {}),
        ("../up", "dqn", {}),
        (name, "unknown", {}),
        (name, "dqn", {"gamma": 2}),
    ]:
        expected = failure(host.create, wanted, algorithm, NESTED, ACTIONS["three"], settings=settings)
        assert failure(client.create, wanted, "nested", "three", algorithm, settings, "0") is expected

    hopper = host.agent("hopper")
    client.agent("hopper")
    assert failure(client.save, 0) is failure(hopper.save)
    assert failure(client.stream, Mode.LEARN, 1) is failure(hopper.stream, learn=True)
    assert failure(client.stream, Mode.EVALUATE, 5000) is failure(hopper.lane_stream, 5000)
    assert failure(client.values, [STANDING], [[9, 9, 9]]) is failure(hopper.values, [STANDING], [[9, 9, 9]])
    assert failure(client.act, [STANDING], [[1, 1]]) is failure(hopper.act, [STANDING], masks=[[1, 1]])
    assert failure(client.act, [{"parts": {"a": STANDING}}]) is failure(hopper.act, [{"a": STANDING}])
    for rows in ([STANDING[1:]], [STANDING[1:], [*STANDING, 0]], [[1e39] * 11]):
        assert failure(client.act, rows) is failure(hopper.act, rows)


def test_a_refused_step_names_its_cause_and_changes_nothing(client, create, store):
    agent = create()
    client.agent(agent.name)
    client.stream(Mode.LEARN, 1)
    with pytest.raises(WrongState, match="before start"):
        client.step([0], 0)
    client.start([1])
    for arguments, cause in [
        ((["NaN"], 0), "observation holds nan"),
        (([0], "NaN"), "reward is nan"),
        (([0, 0], 0), "observation has 2 numbers; expected 1"),
        (([0], 0, False, False, [0, 0]), "allows no action"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            client.step(*arguments)
    client.step([2], 3, True)
    assert saved_transitions(store, agent) == [(1, 3, 2, True)]


def test_the_parts_of_an_observation_must_be_the_spaces_own(client, create):
    client.agent(create("dqn", spaces.Dict({"a": LINE, "b": TWO})).name)
    for wrong in ([0, 0], {"parts": {"a": [0]}}, {"parts": {"a": [0], "b": 0, "c": 0}}):
        with pytest.raises(InvalidInput, match="must have the parts a, b"):
            client.act([wrong])


def test_messages_pass_grpcs_default_size_in_both_directions(client, create):
    wide = spaces.Box(-1, 1, (4096,))
    agent, observation = create("ddpg", wide, wide, hidden=[4], replay_size=16), np.linspace(-1, 1, 4096)
    client.agent(agent.name)
    assert client.actOnCopies({"float32": observation}, 300) == [300, agent.act([observation] * 300)[-1].tolist()]
    with pytest.raises(LimitExceeded, match="64 MiB"):
        client.actOnCopies({"float32": observation}, 4097)


def test_typescript_refuses_what_only_javascript_can_send(daemon):
    with Driver("typescript") as client:
        client.connect(daemon.address, {})
        client.agent("hopper")
        client.stream(Mode.EVALUATE, 1)
        for wrong in ([None] * 11, ["1"] * 11, None):
            with pytest.raises(InvalidInput, match="array of numbers"):
                client.start(wrong)
        with pytest.raises(InvalidInput, match="cannot be sent"):
            client.exchange([{"lane": -1, "event": Event.START, "observation": STANDING}])
        client.start(STANDING)
        with pytest.raises(InvalidInput, match="reward"):
            client.step(STANDING)
        with pytest.raises(WrongState, match="await"):
            client.overlap(STANDING)
        client.close()
        with pytest.raises(WrongState, match="closed"):
            client.start(STANDING)
