"""A simulator that waits 5 ms a step, as one does that talks to another program."""

import time

import gymnasium as gym

SECONDS = 0.005


class Waiting(gym.Wrapper):
    def __init__(self, name="CartPole-v1"):
        super().__init__(gym.make(name))

    def step(self, action):
        time.sleep(SECONDS)
        return self.env.step(action)
