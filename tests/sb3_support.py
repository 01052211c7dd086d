"""Real Stable-Baselines3 models, small enough to make in each test."""

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces

VECTOR = spaces.Box(-3, 3, (4,), np.float32)
LOPSIDED = spaces.Box(np.float32([0, -5]), np.float32([10, 1]))
THREE = spaces.Discrete(3)


class Noise(gym.Env):
    """Random observations, and a reward of 1 or 5."""

    def __init__(self, observation_space=VECTOR, action_space=LOPSIDED):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), self.np_random.choice([1.0, 5.0]), False, False, {}


def trained(algorithm, env, path, *, options=None, steps=6, **arguments):
    """Saved at `path` after a few updates, so that its targets differ from its networks."""
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    off_policy = {"buffer_size": 50, "learning_starts": 3, "batch_size": 4, "train_freq": 1}
    on_policy = {"PPO": {"n_steps": 6, "batch_size": 6, "n_epochs": 1}, "A2C": {"n_steps": 3}}
    defaults = {"policy": policy, "seed": 0, **on_policy.get(algorithm, off_policy)}
    options = {"net_arch": [8, 6], **(options or {})}
    model = getattr(stable_baselines3, algorithm)(env=env, policy_kwargs=options, device="cpu", **defaults | arguments)
    model.learn(steps).save(path)
    return model


def batch(observations):
    if isinstance(observations[0], dict):
        return {key: np.array([row[key] for row in observations]) for key in observations[0]}
    return np.array(observations)


def critics(model, observations, actions):
    """[estimators, rows], by the model's own code."""
    inputs, _ = model.policy.obs_to_tensor(observations)
    with torch.no_grad():
        if isinstance(model, stable_baselines3.DQN):
            return model.q_net(inputs).numpy()[None, np.arange(len(actions)), actions]
        if isinstance(model, stable_baselines3.PPO | stable_baselines3.A2C):
            return model.policy.predict_values(inputs).numpy().T
        scaled = torch.tensor(model.policy.scale_action(actions), dtype=torch.float32).flatten(1)
        return torch.cat(model.critic(inputs, scaled), 1).numpy().T
