from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from agentd.kernels import HOST, Kernels
from agentd.replay.regrets import Regrets
from agentd.replay.sampling import DeviceDraws, DeviceSampler, Sampler
from agentd.replay.storage import Replay, ReplayShape
from agentd.replay.transitions import Trail, Transitions
from agentd_client.layout import Layout

SPACE = spaces.Tuple([spaces.Box(0, 1e6, (1,)), spaces.MultiBinary(11)])
CPU = torch.device("cpu")
on_each_side = pytest.mark.parametrize("kernels", [HOST, Kernels(CPU)], ids=["host", "device"])
STEPS = st.tuples(st.integers(0, 2), st.sampled_from(["step", "step", "step", "terminated", "truncated"]))


def observe(numbers):
    return [np.float32(numbers)[:, None], (np.array(numbers)[:, None] >> np.arange(11) & 1).astype(np.int8)]


def sampling(replay, kernels, *arguments):
    if kernels is HOST:
        return partial(Sampler(replay, HOST, *arguments).sample, np.random.default_rng(0))
    sampler = DeviceSampler(replay, kernels, *arguments)
    return lambda **options: sampler.catch_up() or sampler.sample(DeviceDraws(CPU), **options)


@on_each_side
@given(
    st.lists(st.lists(STEPS, min_size=1, max_size=6), min_size=1, max_size=12), st.integers(1, 20), st.integers(1, 5)
)
def test_samples_match_a_plain_list_of_episodes(kernels, batches, capacity, n_step):
    """Three clients interleave in a ring that wraps. Transition t pays t, and goes from t to t + 1000."""
    replay = Replay(ReplayShape(capacity, Layout(SPACE).parts, controls=0, choices=3))
    draw = sampling(replay, kernels, 200, n_step, 0.5)
    running = [(Trail(), []) for _ in range(3)]
    episode_of, endings = [], []
    for batch in batches:
        numbers, trails = np.arange(len(endings), len(endings) + len(batch)), []
        for number, (client, ending) in zip(numbers, batch, strict=True):
            trail, episode = running[client]
            trails.append(trail), episode.append(number), episode_of.append(episode), endings.append(ending)
            if ending != "step":
                running[client] = Trail(), []
        terminated = np.array([ending == "terminated" for _, ending in batch])
        masks = numbers[:, None] % 3 != np.arange(3)
        replay.add(Transitions(observe(numbers), numbers, numbers, observe(numbers + 1000), terminated, masks, trails))
        if len(batch) % 2:
            draw()

    sample = draw()
    assert set(sample.actions.tolist()) == set(range(len(endings))[-capacity:])
    for first, row in {first: row for row, first in enumerate(sample.actions.tolist())}.items():
        window = [number for number in episode_of[first] if number >= first][:n_step]
        last, goes_on = window[-1], endings[window[-1]] != "terminated"
        assert sample.rewards[row].item() == pytest.approx(sum(0.5**k * number for k, number in enumerate(window)))
        assert sample.discounts[row] == goes_on * 0.5 ** len(window)
        assert sample.next_illegal[row].tolist() == [goes_on and last % 3 == action for action in range(3)]
        if (
            first != episode_of[first][0]
            and (before := episode_of[first][episode_of[first].index(first) - 1]) >= len(endings) - capacity
        ):
            assert sample.illegal[row].tolist() == [before % 3 == action for action in range(3)]
        for parts, number in [(sample.observations, first), (sample.next_observations, last + 1000)]:
            assert [part[row].tolist() for part in parts] == [part[0].tolist() for part in observe([number])]


@on_each_side
def test_a_return_stops_before_an_action_with_a_real_regret(kernels):
    """One episode, in which step t pays 2 ** t."""
    regrets, numbers = Regrets(6, 5, kernels), np.arange(6)
    replay = Replay(ReplayShape(6, Layout(SPACE).parts, controls=0, choices=3), regrets)
    rewards = 2.0**numbers
    replay.add(Transitions(observe(numbers), numbers, rewards, observe(numbers), numbers < 0, None, [Trail()] * 6))
    draw = sampling(replay, kernels, 100, 9, 1.0)

    def returns(draw):
        sample = draw()
        return [total for _, total in sorted({*zip(sample.actions.tolist(), sample.rewards.tolist(), strict=True)})]

    assert returns(draw) == [1, 2, 4, 8, 16, 32]
    # Step 2's regret only jitters, step 3's stays, and step 5 is never sampled.
    for look in range(400):
        found = np.float32([0, 0, 0.1 * (1 - look % 2) + 0.01, 1, 0])
        regrets.revise(kernels.from_host(numbers[:5]), kernels.from_host(found))
    assert returns(draw) == [7, 6, 4, 24, 16, 32]
    # Once the estimates have settled, even a small regret is real.
    for _ in range(400):
        regrets.revise(kernels.from_host(numbers[:5]), kernels.from_host(found))
    assert returns(draw) == [3, 2, 4, 24, 16, 32]
    assert returns(partial(Sampler(replay, HOST, 100, 9, 1.0, newest=6).sample, np.random.default_rng(0))) == [
        63,
        62,
        60,
        56,
        48,
        32,
    ]


def test_a_device_sampler_made_under_inference_mode_works_outside_it():
    numbers, replay = np.arange(3), Replay(ReplayShape(3, Layout(SPACE).parts, controls=0, choices=3), None)
    replay.add(Transitions(observe(numbers), numbers, np.ones(3), observe(numbers), numbers < 0, None, [Trail()] * 3))
    with torch.inference_mode():
        sampler = DeviceSampler(replay, Kernels(CPU), 4, 1, 0.9)
    sampler.set_units(2, np.inf), sampler.catch_up()
    assert sampler.sample(DeviceDraws(CPU)).rewards.tolist() == [2] * 4


def numbered_replay(steps, capacity):
    replay = Replay(ReplayShape(capacity, Layout(SPACE).parts, controls=0, choices=3))
    for number in range(steps):
        seen = observe([number])
        replay.add(Transitions(seen, np.zeros(1), np.float32([number]), seen, np.ones(1, bool), None, [Trail()]))
    return replay


@on_each_side
def test_recency_favours_the_newest_rows_of_a_ring_that_has_wrapped(kernels):
    drawn = sampling(numbered_replay(10, 4), kernels, 64_000, 1, 0.9)(recency=3).rewards
    assert np.bincount(np.asarray(drawn, int))[6:] / 1000 == pytest.approx([1, 7, 19, 37], abs=0.5)


@on_each_side
def test_shares_cover_the_replay_and_follow_no_rhythm(kernels):
    sample = sampling(numbered_replay(260, 200), kernels, 5_000, 1, 0.9)
    first, second = (set(sample(share=(part, 2)).rewards.tolist()) for part in range(2))
    assert first | second == set(range(60, 260)) and not first & second
    assert 30 < sum(number % 2 for number in first) < 70
