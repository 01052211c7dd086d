"""Training on one core, simulator included, beside peers that do the same work. Needs the `bench` extra."""

import flax.linen
import gymnasium as gym
import numpy as np
import optax
import pytest
import sbx
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import NormalActionNoise

import agentd
from benchmarks.peers.sb3_like import TorchConvolution
from harness.envs.task import Task
from harness.running import loop

pytestmark = [pytest.mark.usefixtures("one_core"), pytest.mark.filterwarnings("ignore")]
WARM_UP = 300


@pytest.fixture
def ours(tmp_path):
    """Trains the `paper` recipe through the loop of `harness train`, embedded."""
    torch.set_num_threads(1)
    with agentd.embedded(tmp_path, device="cpu") as host:

        def make(task, algorithm, **settings):
            env, settings = Task.named(task).make(), settings | {"learning_starts": WARM_UP}
            spaces = env.observation_space, env.action_space
            agent = host.create(f"a{len(host.agents())}", algorithm, *spaces, recipe="paper", settings=settings)
            steps = loop.learn(agent.lane_stream(1, learn=True), [env], [0], 10**9)

            def train(count):
                for _ in range(count):
                    next(steps)

            train(WARM_UP)
            return train

        yield make


def peer(kind, policy, env, **options):
    model = kind(policy, env, learning_starts=WARM_UP, device="cpu", seed=0, **options)
    model.learn(WARM_UP)
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


@pytest.mark.parametrize(
    ("width", "batch", "critics", "precision", "steps"),
    [
        (256, 256, 2, "mixed", 150),
        (256, 256, 2, "float32", 100),
        (64, 256, 2, "mixed", 150),
        (1024, 256, 2, "mixed", 6),
        (256, 1, 2, "mixed", 150),
        (256, 4096, 2, "mixed", 6),
        (256, 256, 10, "mixed", 20),
    ],
)
def test_actor_critic_on_hopper(race, ours, width, batch, critics, precision, steps):
    def td3(library):
        return peer(
            library.TD3,
            "MlpPolicy",
            gym.make("Hopper-v5"),
            learning_rate=3e-4,
            batch_size=batch,
            action_noise=NormalActionNoise(np.zeros(3), np.full(3, 0.1)),
            policy_kwargs={"net_arch": [width] * 2, "n_critics": critics},
        )

    algorithm, settings = ("adaaddpg", {}) if critics == 2 else ("redq-ddpg", {"members": critics})
    train = ours("hopper", algorithm, hidden=[width] * 2, batch_size=batch, precision=precision, **settings)
    race(train, {"Stable-Baselines3 TD3": td3(sb3), "SBX TD3": td3(sbx)}, steps)


def dqn(library, policy, task, policy_kwargs, **options):
    """All of them act greedily nine times in ten."""
    common = {"batch_size": 32, "buffer_size": 10_000, "train_freq": 1, "target_update_interval": 1000}
    common |= {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
    return peer(library.DQN, policy, Task.named(task).make().env, policy_kwargs=policy_kwargs, **common | options)


def our_dqn(ours, task, **settings):
    common = {"exploration_steps": 1, "final_epsilon": 0.1, "replay_size": 10_000, "precision": "mixed"}
    return ours(task, "adaadqn", **common | settings)


def rmsprop(**options):
    return {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": options}


def test_adaadqn_on_pixelcopter(race, ours):
    network = {"net_arch": [64, 64]}
    peers = {
        "Stable-Baselines3 DQN": dqn(sb3, "MlpPolicy", "pixelcopter", network | rmsprop(), learning_rate=1e-3),
        "SBX DQN": dqn(
            sbx, "MlpPolicy", "pixelcopter", network | {"optimizer_class": optax.rmsprop}, learning_rate=1e-3
        ),
    }
    race(our_dqn(ours, "pixelcopter"), peers, steps=500)


def plain_module(width):
    layer, relu = torch.nn.Linear, torch.nn.ReLU
    agentd.register_network(
        "plain", lambda i, o: torch.nn.Sequential(layer(i, width), relu(), layer(width, width), relu(), layer(width, o))
    )
    return "plain"


def test_a_users_q_network(race, ours):
    theirs = dqn(sb3, "MlpPolicy", "pixelcopter", {"net_arch": [64, 64]} | rmsprop(), learning_rate=1e-3)
    peers = {"Stable-Baselines3 DQN": theirs, "the compiled passes": our_dqn(ours, "pixelcopter")}
    race(our_dqn(ours, "pixelcopter", network=plain_module(64)), peers, steps=500)


@pytest.mark.parametrize("width", [64, 256])
def test_a_users_actor_and_critics(race, ours, width):
    noise, layers = NormalActionNoise(np.zeros(3), np.full(3, 0.1)), [width] * 2
    theirs = peer(sb3.TD3, "MlpPolicy", gym.make("Hopper-v5"), action_noise=noise, policy_kwargs={"net_arch": layers})
    peers = {"Stable-Baselines3 TD3": theirs, "the compiled passes": ours("hopper", "adaaddpg", hidden=layers)}
    race(ours("hopper", "adaaddpg", network=plain_module(width)), peers, steps=100)


class FlaxNetwork(sbx.dqn.policies.QNetwork):
    @flax.linen.compact
    def __call__(self, grids):
        maps = flax.linen.relu(flax.linen.Conv(16, (3, 3), padding="VALID")(grids.astype("float32")))
        hidden = flax.linen.relu(flax.linen.Dense(128)(maps.reshape(len(maps), -1)))
        return flax.linen.Dense(self.n_actions)(hidden)


def test_adaadqn_on_minatar(race, ours, monkeypatch):
    monkeypatch.setattr(sbx.dqn.policies, "QNetwork", FlaxNetwork)
    in_torch = {"features_extractor_class": TorchConvolution, "net_arch": [128]}
    in_torch |= rmsprop(centered=True, alpha=0.95, eps=0.01)
    in_jax = {"optimizer_class": optax.rmsprop, "optimizer_kwargs": {"centered": True, "decay": 0.95, "eps": 1e-4}}
    peers = {
        "Stable-Baselines3 DQN": dqn(sb3, "MlpPolicy", "breakout", in_torch, learning_rate=1e-2),
        "SBX DQN": dqn(sbx, "MlpPolicy", "breakout", in_jax, learning_rate=1e-2),
    }
    race(our_dqn(ours, "breakout"), peers, steps=300)


def test_adaadqn_on_atari(race, ours):
    task, in_torch = "ALE/Asterix-v5", rmsprop(centered=True, alpha=0.95, eps=0.01)
    in_jax = {"net_arch": [512], "optimizer_class": optax.rmsprop, "optimizer_kwargs": {"centered": True}}
    peers = {
        "Stable-Baselines3 DQN": dqn(sb3, "CnnPolicy", task, in_torch, train_freq=4),
        "SBX DQN": dqn(sbx, "CnnPolicy", task, in_jax, train_freq=4),
        "agentd in float32": our_dqn(ours, task, precision="float32"),
    }
    race(our_dqn(ours, task), peers, steps=32)
