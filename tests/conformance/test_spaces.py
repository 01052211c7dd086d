"""Every supported kind of space, and action masks."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from agentd_client import InvalidInput
from support import LINE, PUSH, TWO, Masked

NESTED = spaces.Dict(
    [("z", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(4)])), ("a", spaces.Box(-1, 1, (2,)))]
)
OBSERVATIONS = [
    spaces.Box(-1, 1, (), np.float64),
    spaces.Box(-5, 5, (2, 3), np.int16),
    spaces.Box(0, 1, (10, 10, 4), bool),
    spaces.Box(0, 9, (7, 7, 3), np.uint8),
    spaces.Box(0, 255, (4, 36, 36), np.uint8),
    spaces.Box(0, 255, (40, 36, 3), np.uint8),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, -1], [0, 0]]),
    spaces.MultiBinary([2, 5]),
    NESTED,
]
ACTIONS = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 3], start=[5, -1]),
    spaces.MultiBinary(3),
    spaces.Box(-2, 3, (2, 2), np.float64),
    spaces.Box(0, 9, (2,), np.int32),
    spaces.Box(np.float32([0, 1]), np.float32([1, 1])),
]


@pytest.mark.parametrize(
    ("observations", "actions"),
    [*((space, kind) for space in OBSERVATIONS for kind in (TWO, PUSH)), *((LINE, space) for space in ACTIONS)],
    ids=lambda space: str(space)[:30],
)
def test_any_supported_space_trains_and_saves(host, create, observations, actions):
    observations.seed(0)
    agent = create("adaaddpg" if isinstance(actions, spaces.Box) else "adaadqn", observations, actions, batch_size=4)
    assert (agent.observation_space, agent.action_space) == (observations, actions)
    with agent.stream(learn=True) as stream:
        chosen = [stream.start(observations.sample())]
        chosen += [stream.step(observations.sample(), 1) for _ in range(20)]
    assert all(actions.contains(action) for action in chosen)
    batch = [observations.sample() for _ in range(3)]
    values = agent.values(batch, agent.act(batch))
    saved = host.agent(f"{agent.name}@{agent.save()}")
    assert np.array_equal(saved.values(batch, saved.act(batch)), values)
    assert agent.stats().updates == 4


def test_discrete_spaces_keep_their_start(create):
    space = spaces.Discrete(3, start=-1)
    agent = create(observations=space, actions=space, learning_rate=0.01)
    with agent.stream(learn=True) as stream:
        for step in range(400):
            shown = step % 3 - 1
            stream.step(0, float(stream.start(shown) == -shown), True)
        with pytest.raises(InvalidInput, match="observation holds 2"):
            stream.start(2)
    assert agent.act([-1, 0, 1]).tolist() == [1, 0, -1]


def test_any_numeric_array_or_list_is_accepted(create):
    agent = create("td3", spaces.Box(-9, 9, (2,), np.float32), PUSH)
    plain = [[1, 0], [0, 1], [1, 1]]
    expected = agent.act(np.float32(plain))
    forms = [np.array(plain, dtype) for dtype in (np.float64, np.float16, bool, np.uint8, np.int64, ">f4")]
    for form in (plain, *forms, np.asfortranarray(plain), np.repeat(plain, 2, axis=1)[:, ::2]):
        assert np.array_equal(agent.act(form), expected)


def test_a_value_that_the_spaces_dtype_would_change_is_refused(create):
    agent = create(observations=spaces.Box(0, 255, (1,), np.uint8))
    for value in (0.5, 256, -1):
        with pytest.raises(InvalidInput, match="uint8"):
            agent.act([[value]])


def test_the_order_of_a_dicts_keys_does_not_matter(create):
    agent = create("td3", NESTED, PUSH)
    assert list(agent.observation_space.spaces) == ["z", "a"]
    z, a = (1, [0, 1, 1, 0]), [0.5, -0.5]
    action = agent.act([{"z": z, "a": a}])
    assert np.array_equal(agent.act([{"a": a, "z": z}]), action)
    assert np.array_equal(agent.act({"a": [a], "z": ([z[0]], [z[1]])}), action)
    assert not np.array_equal(agent.act([{"z": z, "a": a[::-1]}]), action)
    with pytest.raises(InvalidInput, match="keys"):
        agent.act([{"a": a}])
    with pytest.raises(InvalidInput, match=r"observation\['a'\] holds nan"):
        agent.act([{"z": z, "a": [np.nan, 0]}])


@pytest.mark.parametrize("algorithm", ["dqn", "ddqn", "adaadqn"])
def test_an_illegal_action_is_never_chosen_or_bootstrapped_from(create, algorithm):
    agent = create(algorithm, gamma=0.5, learning_rate=0.05, target_period=10, n_step=1, schedule_steps=900)
    with agent.stream(learn=True) as stream:
        for step in range(450):
            stream.start([1])
            stream.step([1], 100.0 if step % 2 else 2.0, True, taken=step % 2)
            assert stream.start([0], mask=[1, 0]) == 0
            stream.step([1], 0, False, True, mask=[1, 0])
    assert agent.values([[1], [0]], [1, 0]) == pytest.approx([100, 1], abs=3)
    assert agent.act([[1], [1]], masks=[[1, 1], [1, 0]]).tolist() == [1, 0]


def test_a_mask_with_no_legal_action_is_refused_unless_the_episode_terminated(create):
    agent = create()
    with pytest.raises(InvalidInput, match="no action"):
        agent.act([[0]], masks=[[0, 0]])
    with agent.stream(learn=True) as stream:
        stream.start([0])
        for mask, words in [([0, 0], "no action"), ([1, 1, 1], "shape"), ([0, -1e9], "0 and 1")]:
            with pytest.raises(InvalidInput, match=words):
                stream.step([1], 0, mask=mask)
        stream.step([1], 0, True, mask=[0, 0])
    assert agent.stats().steps == 1


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_stream_passes_on_dicts_and_masks(create, mode):
    envs = SyncVectorEnv([Masked] * 3, autoreset_mode=mode)
    agent = create(observations=envs.single_observation_space, actions=envs.single_action_space)
    with agent.vector_stream(envs, learn=True) as stream:
        actions = stream.start(*envs.reset(seed=0))
        for _ in range(20):
            actions = stream.step(*envs.step(actions))
    assert agent.stats().episodes == (12 if mode is AutoresetMode.NEXT_STEP else 15)
