"""For `--wrapper`: rewards with the same mean and much more noise, as in the paper's tabular tasks."""

import gymnasium as gym
import numpy as np


class NoisyRewards(gym.RewardWrapper):
    def reset(self, *, seed=None, options=None):
        if seed is not None or not hasattr(self, "_noise"):
            self._noise = np.random.default_rng(seed)
        return super().reset(seed=seed, options=options)

    def reward(self, reward):
        return reward + self._noise.normal(0, 0.5)
