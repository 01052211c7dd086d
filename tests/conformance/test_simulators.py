"""Masks, vector environments and spaces in the forms that simulators really give them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from agentd_client import Episode, InvalidInput
from support import LINE, TWO, Counter

WIDE, SQUARE = spaces.MultiDiscrete([2, 3], start=[5, -1]), spaces.MultiDiscrete([2, 2])


class OneWay(gym.Env):
    observation_space = LINE

    def __init__(self, space, mask):
        self.action_space, self._info = space, {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), self._info

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, True, False, self._info


@pytest.mark.parametrize(
    ("space", "only", "forms"),
    [
        (WIDE, [6, -1], [([0, 1], [1, 0, 0]), [[0, 1], [1, 0, 0]], np.array([0, 1, 1, 0, 0], bool), np.eye(6)[3]]),
        (SQUARE, [1, 0], [[np.int8([0, 1]), np.int8([1, 0])], [0, 0, 1, 0], np.eye(4)[2].reshape(-1, 1)]),
        (spaces.MultiDiscrete([3, 3]), [2, 0], [np.array([[0, 0, 1], [1, 0, 0]])]),
        (spaces.MultiDiscrete([[2], [3]]), [[0], [2]], [(([1, 0],), ([0, 0, 1],)), ([1, 0], [0, 0, 1])]),
        (spaces.MultiBinary(3), [1, 0, 1], [np.int8([1, 0, 1]), [0, 1, 1, 0, 0, 1]]),
    ],
    ids=str,
)
def test_every_form_of_mask_is_obeyed(create, space, only, forms):
    agent = create(actions=space)
    for mask in forms:
        assert agent.act([[0], [1]], masks=[mask, mask]).tolist() == [only] * 2
        with agent.stream(learn=True) as stream:
            assert [stream.start([0], mask=mask).tolist() for _ in range(4)] == [only] * 4
        envs = SyncVectorEnv([lambda mask=mask: OneWay(space, mask)] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
        with agent.vector_stream(envs, learn=True) as stream:
            assert stream.step(*envs.step(stream.start(*envs.reset()))).tolist() == [only] * 2
        agent.upload([Episode([[0], [1]], [only], [1], False, [mask, mask])])
    assert agent.stats().steps == 3 * len(forms)


def test_a_two_leaves_an_element_of_a_multi_binary_free(create):
    with create(actions=spaces.MultiBinary(3), learning_starts=999).stream(learn=True) as stream:
        assert {tuple(stream.start([0], mask=np.int8([2, 0, 1]))) for _ in range(60)} == {(0, 0, 1), (1, 0, 1)}


def test_a_mask_with_two_readings_or_none_is_refused(create):
    square, buttons = create(actions=SQUARE), create(actions=spaces.MultiBinary(2))
    for agent, mask, words in [
        (square, [0, 1, 1, 0], "each dimension's flags in turn, or a flag for each combination"),
        (square, np.array([[0, 1], [1, 0]]), "two readings"),
        (square, [1, 1, 1], r"4 actions, or for each dimension's values \(2 \+ 2\)"),
        (square, ([1, 1], [1, 1, 1]), "action mask"),
        (buttons, [True, False], "'must be 1' or 'may be 1'"),
        (buttons, [3, 0], "0, 1 and 2"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            agent.act([[0]], masks=[mask])
    assert square.act([[0]], masks=np.ones((1, 4))) == pytest.approx(square.act([[0]]))


def test_each_vector_environment_keeps_its_own_autoreset_mode(create):
    same, following = (
        SyncVectorEnv([lambda: Counter(2)], autoreset_mode=mode)
        for mode in (AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP)
    )
    # As Gymnasium does before 1.4.
    same.metadata = following.metadata
    for envs, steps in ((RecordEpisodeStatistics(same), 6), (following, 4)):
        agent = create()
        with agent.vector_stream(envs, learn=True) as stream:
            actions = stream.start(*envs.reset())
            for _ in range(6):
                actions = stream.step(*envs.step(actions))
        assert agent.stats().steps == steps


def test_environments_that_a_vector_stream_would_misread_are_refused(create):
    from stable_baselines3.common.vec_env import DummyVecEnv

    agent = create()
    with pytest.raises(InvalidInput, match="DummyVecEnv is not a Gymnasium VectorEnv"):
        agent.vector_stream(DummyVecEnv([lambda: Counter(1)]))
    envs = SyncVectorEnv([lambda: Counter(1)], autoreset_mode=AutoresetMode.SAME_STEP)
    with agent.vector_stream(1, learn=True) as stream:
        with pytest.raises(InvalidInput, match="not a list"):
            stream.start(*DictInfoToList(envs).reset())
        with pytest.raises(InvalidInput, match="SameStep"):
            stream.step(*envs.step(stream.start(*envs.reset())))
    assert agent.stats().steps == 0


@pytest.mark.parametrize("part", [spaces.Text(9), spaces.Sequence(TWO), spaces.Dict(), spaces.Box(0, 1, (0,))], ids=str)
def test_an_unsupported_part_is_refused_by_name(create, part):
    with pytest.raises(InvalidInput, match=r"'goal/mission' is a .*FilterObservation"):
        create(observations=spaces.Dict(image=LINE, goal=spaces.Dict(mission=part)))
