"""Embedded `act` on one core, beside Stable-Baselines3's `predict` on a network of the same shape.

A step here is one observation.
"""

import timeit

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces

import agentd
from benchmarks.peers.sb3_like import TorchConvolution
from harness.envs.task import Task

pytestmark = [pytest.mark.usefixtures("one_core"), pytest.mark.filterwarnings("ignore")]
PEER_SECONDS = 0.1  # in a round


@pytest.fixture
def compare(race):
    def run(
        observation_space, action_space, hidden, rows, peer_type, policy="MlpPolicy", seen=None, **policy_arguments
    ):
        torch.set_num_threads(1)
        env = gym.Env()
        env.observation_space, env.action_space = observation_space, action_space
        policy_arguments.setdefault("net_arch", hidden)
        peer = peer_type(policy, env, buffer_size=1, policy_kwargs=policy_arguments, device="cpu", seed=0)
        observation_space.seed(0)
        batch = np.array([(seen or observation_space.sample)() for _ in range(rows)])
        if batch.dtype == bool:
            batch &= np.random.default_rng(0).random(batch.shape) < 0.2  # a tenth set, as in MinAtar

        def repeated(call):
            return lambda steps: timeit.timeit(call, "gc.enable()", number=steps // rows)

        with agentd.embedded(device="cpu") as host:
            settings = {"hidden": hidden, "replay_size": 1000}
            agent = host.create("a", None, observation_space, action_space, recipe="paper", settings=settings)
            predict = repeated(lambda: peer.predict(batch, deterministic=True))
            calls = 1 + int(PEER_SECONDS / min(predict(rows) for _ in range(3)))
            race(repeated(lambda: agent.act(batch)), {"Stable-Baselines3": predict}, calls * rows)

    return run


@pytest.mark.parametrize("rows", [1, 64, 4096])
@pytest.mark.parametrize("units", [64, 256, 1024])
def test_vectors(compare, units, rows):
    compare(spaces.Box(-3, 3, (11,)), spaces.Box(-1, 1, (3,)), [units, units], rows, sb3.TD3)


@pytest.mark.parametrize("rows", [1, 64, 4096])
def test_grids(compare, rows):
    grid = spaces.Box(0, 1, (10, 10, 4), bool)
    compare(grid, spaces.Discrete(3), [128], rows, sb3.DQN, features_extractor_class=TorchConvolution)


@pytest.mark.parametrize("rows", [1, 64, 512])
@pytest.mark.parametrize("pictures", ["game", "noise"])
def test_atari_frames(compare, pictures, rows):
    """Patches that repeat are multiplied once, so noise is the worst case."""
    game, random = Task.named("ALE/Asterix-v5").make().env, np.random.default_rng(0)
    game.reset(seed=0)
    played = []
    while len(played) < 1000:
        observation, _, ended, _, _ = game.step(random.integers(game.action_space.n))
        played.append(game.reset()[0] if ended else observation)
    seen = (lambda: played[random.integers(len(played))]) if pictures == "game" else None
    frames = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    # The peer counts the layer of 512 as part of its convolutions.
    compare(frames, spaces.Discrete(4), [512], rows, sb3.DQN, "CnnPolicy", seen, net_arch=[])
