"""Training on one core, simulator included, beside peers that do the same work. Needs the `bench` extra."""

import gymnasium as gym
import numpy as np
import pytest
import sbx
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import agentd
from harness import loop
from harness.envs.task import Task

pytestmark = [pytest.mark.usefixtures("one_core"), pytest.mark.filterwarnings("ignore")]
WARM_UP = 1000


@pytest.fixture
def ours():
    """Trains through the loop of `harness train`, embedded."""
    torch.set_num_threads(1)
    with agentd.embedded(device="cpu") as host:

        def make(task, **settings):
            env, settings = Task.named(task).make(), settings | {"learning_starts": WARM_UP}
            agent = host.create("a", None, env.observation_space, env.action_space, recipe="paper", settings=settings)
            steps = loop.learn(agent.lane_stream(1, learn=True), [env], [0], 10**9)

            def train(count):
                for _ in range(count):
                    next(steps)

            train(WARM_UP)
            return train

        yield make


def peer(model):
    model.learn(WARM_UP)
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def test_adaaddpg_on_hopper(race, ours):
    def td3(library):
        return library.TD3(
            "MlpPolicy",
            gym.make("Hopper-v5"),
            learning_rate=3e-4,
            batch_size=256,
            learning_starts=WARM_UP,
            action_noise=NormalActionNoise(np.zeros(3), np.full(3, 0.1)),
            policy_kwargs={"net_arch": [256, 256]},
            device="cpu",
            seed=0,
        )

    race(ours("hopper"), {"Stable-Baselines3 TD3": peer(td3(sb3)), "SBX TD3": peer(td3(sbx))}, steps=300)


class MinAtarConvolution(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16 * 8 * 8)
        self.convolution = torch.nn.Conv2d(space.shape[-1], 16, 3)

    def forward(self, observations):
        return self.convolution(observations.permute(0, 3, 1, 2)).relu().flatten(1)


def test_adaadqn_on_minatar(race, ours):
    dqn = sb3.DQN(
        "MlpPolicy",
        Task.named("breakout").make().env,
        learning_rate=1e-2,
        batch_size=32,
        buffer_size=100_000,
        learning_starts=WARM_UP,
        train_freq=1,
        target_update_interval=1000,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        policy_kwargs={
            "features_extractor_class": MinAtarConvolution,
            "net_arch": [128],
            "optimizer_class": torch.optim.RMSprop,
            "optimizer_kwargs": {"centered": True, "alpha": 0.95, "eps": 0.01},
        },
        device="cpu",
        seed=0,
    )
    race(ours("breakout", exploration_steps=1), {"Stable-Baselines3 DQN": peer(dqn)}, steps=1000)
