"""The replay of stacked frames, checked against the plain one."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import agentd
from agentd.algorithms.blueprints import resolve
from agentd.kernels import HOST, Kernels
from agentd.replay.sampling import DeviceDraws, DeviceSampler, Sampler
from agentd.replay.storage import Replay, ReplayShape
from agentd.replay.transitions import Trail, Transitions
from agentd_client.layout import Layout
from agentd_client.records import AgentSpec, Episode
from support import TWO, saved_arrays

PARTS = Layout(spaces.Box(0, 255, (4, 3, 3), np.uint8)).parts
ATARI = spaces.Box(0, 255, (4, 84, 84), np.uint8)


def episodes(generator, length, slides=True):
    """Endless (trail, observation, next observation, terminated)."""
    while True:
        trail, stack = Trail(), generator.integers(256, size=(1, 3, 3), dtype=np.uint8).repeat(4, 0)
        for step in range(length):
            new = generator.integers(256, size=(4, 3, 3), dtype=np.uint8)
            after = np.concatenate([stack[1:], new[:1]]) if slides else new
            yield trail, stack, after, step == length - 1
            stack = after


def fill(replay, batches, seed=0, **options):
    """From streams of very different speeds, one of which may come several times in a batch."""
    generator = np.random.default_rng(seed)
    streams = [episodes(generator, **options) for _ in range(3)]
    for _ in range(batches):
        rows = [next(streams[index]) for index in generator.choice(3, 4, p=[0.7, 0.299, 0.001])]
        trails, before, after, ended = zip(*rows, strict=True)
        actions, rewards = generator.integers(2, size=4), generator.random(4)
        replay.add(Transitions([np.array(before)], actions, rewards, [np.array(after)], np.array(ended), None, trails))
    return replay


@pytest.mark.parametrize(
    ("capacity", "options", "keeps_all"),
    [
        (3, {"length": 50}, True),
        (3000, {"length": 50}, True),
        (3000, {"length": 1}, False),
        (3000, {"length": 50, "slides": False}, False),
    ],
)
def test_samples_equal_the_plain_replays(capacity, options, keeps_all):
    stacked = fill(Replay(ReplayShape(capacity, PARTS, 0, 2, stacked=True)), 1800, **options)
    plain = fill(Replay(ReplayShape(capacity, PARTS, 0, 2)), 1800, **options)
    assert (len(stacked) == capacity) == keeps_all
    ours, theirs = (
        Sampler(replay, HOST, 20_000, 3, 0.9, len(stacked)).sample(np.random.default_rng(1))
        for replay in (stacked, plain)
    )
    for field in ("observations", "actions", "rewards", "discounts", "next_observations"):
        assert np.array_equal(getattr(ours, field), getattr(theirs, field)), field

    on_device = DeviceSampler(stacked, Kernels(torch.device("cpu")), 20_000, 3, 0.9)
    on_device.catch_up()
    copied, places = on_device.sample(DeviceDraws(torch.device("cpu"))), np.full(capacity, -1)
    places[theirs.rows] = np.arange(20_000)
    assert set(copied.rows.tolist()) <= set(np.arange(plain.added - len(stacked), plain.added) % capacity)
    seen = places[copied.rows] >= 0
    assert np.array_equal(copied.next_observations[0][seen], theirs.next_observations[0][places[copied.rows][seen]])


def test_a_step_stores_one_frame_and_an_episode_one_more():
    replay = fill(Replay(ReplayShape(1000, PARTS, 0, 2, stacked=True)), 50, length=1000)
    assert len(replay.named()["replay.frames"]) == 200 + 2


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_atari_keeps_a_million_frames_in_under_8_gb(recipe):
    spec, learner_type, blueprint = resolve(AgentSpec("ddqn", ATARI, spaces.Discrete(9), recipe=recipe))
    assert (spec.settings["replay_size"], spec.settings["clip_rewards"]) == (10**6, False)
    assert 84 * 84 * 10**6 < learner_type.memory(blueprint)[1] < 8e9


@pytest.mark.parametrize("shape", [(3, 84, 84), (84, 84, 3), (84, 84)])
def test_one_picture_is_not_taken_for_a_stack(shape):
    assert not resolve(AgentSpec("dqn", spaces.Box(0, 255, shape, np.uint8), TWO))[0].settings["stacked_frames"]


def test_learning_across_a_restart_is_the_same_as_with_the_plain_replay(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(3, 24, 3, 3), dtype=np.uint8)
    played = [Episode([each[i : i + 4] for i in range(21)], [0, 1] * 10, [5, -0.5] * 10, True) for each in frames]
    settings = {"hidden": 8, "batch_size": 8, "replay_size": 30, "learning_starts": 8, "updates_per_step": 1}
    with agentd.embedded(tmp_path, device="cpu") as host:
        for name, stacked in (("plain", False), ("stacked", True)):
            given = settings | {"stacked_frames": stacked, "clip_rewards": True}
            host.create(name, "dqn", PARTS[0].space, TWO, settings=given).upload(played[: 3 - stacked])
    with agentd.embedded(tmp_path, device="cpu") as host:
        host.agent("stacked").upload(played[2:])
        assert set(saved_arrays(tmp_path, host.agent("stacked"))["replay.rewards"]) == {1, -0.5}
        plain, stacked = (host.agent(name).values(frames[:, :4], [0] * 3) for name in ("plain", "stacked"))
    assert plain.tolist() == stacked.tolist()


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
def test_one_thread_and_many_find_the_same_values(tmp_path, monkeypatch, recipe):
    """One thread runs the compiled passes, and many leave a batch to torch."""
    frames = np.random.default_rng(0).integers(256, size=(50, *ATARI.shape), dtype=np.uint8)
    frames[::2, :, :50], actions = 9, np.arange(50) % 2
    with agentd.embedded(tmp_path, device="cpu") as host:
        agent = host.create("a", "dqn", ATARI, TWO, recipe=recipe, settings={"replay_size": 100})
        monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
        compiled = agent.values(frames, actions)
        assert agent.values(frames[7:8], actions[7:8]) == compiled[7]
        monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
        assert 0 < abs(agent.values(frames, actions) - compiled).max() < 1e-5
