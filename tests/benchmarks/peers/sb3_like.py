"""Stable-Baselines3 with the network, batch, returns and updates per step of one of our agents."""

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn


class NormByPosition(nn.LayerNorm):
    def forward(self, maps):
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Convolutions(BaseFeaturesExtractor):
    """The Nature DQN's, on 84x84 frames."""

    def __init__(self, space, layer_norm):
        super().__init__(space, 64 * 7 * 7)
        layers = []
        for shape in [(space.shape[0], 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
            layers += [nn.Conv2d(*shape), *[NormByPosition(shape[1])] * layer_norm, nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Flatten())

    def forward(self, frames):
        return self.layers(frames)


class TorchConvolution(BaseFeaturesExtractor):
    """MinAtar's, on 10x10 grids."""

    def __init__(self, space):
        super().__init__(space, 16 * 8 * 8)
        self.convolution = nn.Conv2d(space.shape[-1], 16, 3)

    def forward(self, observations):
        return self.convolution(observations.permute(0, 3, 1, 2)).relu().flatten(1)


def training(task, envs, settings, device):
    """TD3, or DQN on Atari. Returns a function that trains for a few steps, and says how many."""
    network, updates = {"net_arch": list(settings["hidden"])}, envs * settings["updates_per_step"]
    if settings["layer_norm"]:
        (width,) = set(settings["hidden"])
        network["activation_fn"] = lambda: nn.Sequential(nn.LayerNorm(width), nn.ReLU())
    vector = DummyVecEnv([task.build] * envs)
    options = {name: settings[name] for name in ("batch_size", "learning_rate", "learning_starts")}
    options |= {"buffer_size": settings["replay_size"], "n_steps": settings["n_step"], "device": device, "seed": 0}
    options |= {"train_freq": max(1, round(1 / updates)), "gradient_steps": max(1, round(updates))}
    if task.is_atari:
        network["features_extractor_class"] = Convolutions
        network["features_extractor_kwargs"] = {"layer_norm": settings["layer_norm"]}
        options["target_update_interval"] = round(settings["target_period"] / settings["updates_per_step"])
        options["exploration_initial_eps"] = options["exploration_final_eps"] = settings["final_epsilon"]
        model = sb3.DQN("CnnPolicy", vector, policy_kwargs=network, **options)
    else:
        zeros = np.zeros(vector.action_space.shape)
        noise = NormalActionNoise(zeros, zeros + settings["noise"])
        model = sb3.TD3("MlpPolicy", vector, policy_kwargs=network, action_noise=noise, **options)
    # Or each call of `learn` would make a folder for its logs.
    model.set_logger(Logger(None, []))
    model.learn(settings["learning_starts"])

    def train():
        before = model.num_timesteps
        model.learn(64, reset_num_timesteps=False)
        if torch.device(device).type != "cpu":
            torch.cuda.synchronize()
        return model.num_timesteps - before

    return train
