"""Dict and Tuple actions, and discrete ones with too many combinations to list."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from agentd_client import Episode, Event, InvalidInput, LimitExceeded
from support import LINE, PUSH

GEARS = spaces.Discrete(3, start=-1)
DISCRETE = spaces.Dict(gear=GEARS, hand=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]))
BOXES = spaces.Tuple([spaces.Box(0.1, 0.7, (2, 2)), spaces.Box(0, 9, (2,), np.uint8), spaces.Box(-1, 1, ())])
MIXED = spaces.Dict(push=PUSH, gear=GEARS, load=spaces.Box(0, 9, (1,), np.int32), lamps=spaces.MultiBinary(2))
MANY = spaces.MultiDiscrete([5] * 7 + [3])
MANY_MIXED = spaces.Tuple([MANY, PUSH, GEARS])
KINDS = {"discrete": DISCRETE, "boxes": BOXES, "mixed": MIXED, "many": MANY, "many-mixed": MANY_MIXED}
each_kind = pytest.mark.parametrize("space", KINDS.values(), ids=KINDS)
POINTS = [[-1.0], [0.0], [0.5]]


def flags(count, *legal):
    return np.isin(np.arange(count), legal).astype(np.int8)


ONLY = [4, 0, 1, 2, 3, 4, 0, 2]
ONLY_MASK = tuple(flags(count, value) for count, value in zip(MANY.nvec, ONLY, strict=True))


def leaves(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else None
    return [value] if children is None else [leaf for child in children for leaf in leaves(child)]


def numbers(action):
    return np.concatenate([np.ravel(leaf) for leaf in leaves(action)]).tolist()


def assert_belongs(action, space):
    assert action in space
    assert [leaf.dtype for leaf in leaves(action)] == [leaf.dtype for leaf in leaves(space.sample())]


@each_kind
def test_every_call_gives_and_takes_actions_of_the_space(create, space):
    agent, others = create(None, actions=space), [space.sample() for _ in range(20)]
    actions = agent.act(POINTS)
    with agent.lane_stream(3, with_values=True) as stream:
        reply = stream.exchange(range(3), [Event.START] * 3, POINTS, [0] * 3)
    assert list(map(numbers, reply.actions)) == list(map(numbers, actions))
    assert agent.values(POINTS, actions) == pytest.approx(reply.values)
    assert len(agent.act([])) == len(agent.values([], [])) == 0

    with agent.stream(learn=True) as stream:
        action = stream.start([0])
        for step in range(30):
            assert_belongs(action, space)
            action = stream.step([0], 1, step == 29, taken=action)
        own = numbers(stream.start([0]))
        stream.step([0], -5, True, taken=next(other for other in others if numbers(other) != own))
    assert agent.stats().recent_return == 30, "an action that came back unchanged is still the agent's own"
    agent.upload([Episode(POINTS, others[:2], [0, 1], True)])
    assert agent.stats().steps == 33 and agent.stats().updates

    with agent.stream() as stream:
        action = stream.start([0.5])
        stream.step([0], 2, True, taken=action)
    episode = agent.recent_episodes()[-1]
    assert episode.rewards.tolist() == [2] and episode.values == pytest.approx(agent.values([[0.5]], [action]))


class Strict(gym.Env):
    """Allows one gear, which differs from step to step and between copies."""

    observation_space, action_space = LINE, MIXED

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._show()

    def step(self, action):
        assert action in MIXED and action["gear"] == self.gear
        ends = self.np_random.random() < 0.3
        observation, info = self._show()
        return observation, 1.0, ends, False, info

    def _show(self):
        self.gear, extra = self.np_random.integers(-1, 2), self.np_random.random() < 0.5
        mask = {"gear": flags(3, self.gear + 1), "push": None} | ({"lamps": np.int8([2, 2])} if extra else {})
        return np.zeros(1, np.float32), {"action_mask": mask}


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_environment_gets_its_own_form_and_its_nested_masks_are_obeyed(create, mode):
    agent, envs = create(None, actions=MIXED), SyncVectorEnv([Strict] * 3, autoreset_mode=mode)
    with agent.vector_stream(envs, learn=True) as stream:
        actions = stream.start(*envs.reset(seed=0))
        for _ in range(20):
            assert actions in envs.action_space and actions["load"].dtype == np.int32
            actions = stream.step(*envs.step(actions), taken=actions)
    assert agent.stats().episodes > 5 and agent.stats().recent_return >= 1


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (DISCRETE, {"gear": [0, 0, 1], "hand": (np.int8([1, 0]), ([0, 1], [0, 1, 0]))}, [1, 1, 0, 1, 1]),
        (DISCRETE, [0, 0, 1, 0, 1, 1, 0, 0, 1, 0, 1, 0], [1, 1, 0, 1, 1]),
        (DISCRETE, flags(72, 71), [1, 1, 1, 1, 2]),
        (spaces.Tuple([GEARS, PUSH]), ([1, 0, 0], None), [-1]),
        (spaces.Tuple([GEARS, PUSH, PUSH]), [0, 0, 1], [1]),
        (MANY, ONLY_MASK, ONLY),
        (MANY, np.concatenate(ONLY_MASK), ONLY),
        (MANY_MIXED, (ONLY_MASK, None, None), ONLY),
        (spaces.MultiBinary(40), np.int8([0, 1] * 20), [0, 1] * 20),
    ],
)
def test_masks_are_obeyed_when_acting_and_exploring(create, space, mask, expected):
    agent = create(None, actions=space)
    actions = [*agent.act(POINTS, masks=[mask] * 3)]
    with agent.stream(learn=True) as stream:
        actions += [stream.start([0], mask=mask), *(stream.step([0], 1, mask=mask) for _ in range(30))]
    assert all(numbers(action)[: len(expected)] == expected for action in actions)


def test_a_batch_may_be_a_list_an_array_or_a_vectors_columns(create):
    agent = create(None, actions=spaces.Tuple([GEARS, GEARS]))
    rows, points = [(1, 1), (0, -1)], POINTS[:2]
    for form in (np.array(rows), ([1, 0], [1, -1])):
        assert agent.values(points, form).tolist() == agent.values(points, rows).tolist()
    assert agent.act(points, masks=(np.eye(3)[[2, 1]], np.eye(3)[[2, 0]])) == rows


def test_bad_actions_and_masks_are_refused_by_part(create):
    agent, good = create(None, actions=MIXED), MIXED.sample()
    with agent.stream(learn=True) as stream:
        stream.start([0])
        for options, words in [
            ({"taken": [0, 0, 0, 0, 0]}, "taken action must have the keys"),
            ({"taken": good | {"gear": 0.5}}, r"\['gear'\] holds 0.5"),
            ({"taken": good | {"gear": 2}}, r"\['gear'\] holds 2"),
            ({"taken": good | {"load": [1.5]}}, r"\['load'\] holds 1.5"),
            ({"taken": good | {"push": [3]}}, r"\['push'\] is outside"),
            ({"mask": {"gears": [1, 1, 1]}}, "keys among"),
            ({"mask": {"gear": [1, 1]}}, r"\['gear'\] has shape"),
            ({"mask": {"push": [1]}}, r"\['push'\] must be None"),
            ({"mask": {"gear": [0, 0, 0]}}, "allows no action"),
        ]:
            with pytest.raises(InvalidInput, match=words):
                stream.step([0], 0, **options)
    assert agent.stats().steps == 0
    agent.check_spaces(LINE, spaces.Dict(dict(reversed(MIXED.spaces.items()))))
    with pytest.raises(InvalidInput, match="acts in"):
        agent.check_spaces(LINE, spaces.Dict(MIXED.spaces | {"gear": spaces.Box(-1, 1, ())}))


def test_a_mask_that_leaves_one_dimension_no_value_is_refused_unless_the_episode_is_over(create):
    agent, mask = create(None, actions=MANY), (*ONLY_MASK[:6], flags(5), ONLY_MASK[7])
    with agent.stream(learn=True) as stream:
        for call in (
            lambda: agent.act([[0]], masks=[mask]),
            lambda: stream.start([0], mask=mask),
            lambda: agent.upload([Episode([[0], [0]], [ONLY], [0], False, [None, mask])]),
        ):
            with pytest.raises(InvalidInput, match="dimension 6 no value"):
                call()
        with pytest.raises(InvalidInput, match="38 in all"):
            stream.start([0], mask=np.ones(MANY.nvec.prod()))
        for _ in range(30):
            stream.start([0])
            stream.step([0], 1, True, mask=mask)
    assert agent.stats().updates and np.isfinite(agent.stats().mean_q)


@pytest.mark.parametrize(
    ("space", "error", "words"),
    [
        (spaces.Tuple([spaces.MultiBinary(4096), PUSH]), LimitExceeded, "4,096 elements"),
        (spaces.Tuple([spaces.Discrete(40_000), GEARS]), LimitExceeded, "65,536"),
        (spaces.Tuple([spaces.Discrete(2, start=2**60), PUSH]), LimitExceeded, r"2\*\*53"),
        (spaces.Dict(gear=GEARS, push=spaces.Box(0, np.inf)), InvalidInput, "unbounded"),
        (spaces.Dict(gear=GEARS, say=spaces.Text(3)), InvalidInput, "'say' is a Text"),
    ],
)
def test_spaces_past_the_limits_are_refused(create, space, error, words):
    with pytest.raises(error, match=words):
        create(None, actions=space)
