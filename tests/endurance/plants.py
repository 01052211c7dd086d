"""Small plants, each with a controller that works but leaves room. Episodes are 96 steps, and rewards are costs."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np

THERMOSTAT = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "thermostat.py"))
LENGTH = THERMOSTAT["STEPS_A_DAY"]


class Tank(gym.Env):
    """Up to two pumps keep a level at 5 against a wandering demand."""

    observation_space, action_space = gym.spaces.Box(0, 10, (2,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.level, self.demand = 0, self.np_random.uniform(3, 7), self.np_random.uniform(0.2, 0.8)
        return np.array([self.level, self.demand], np.float32), {}

    def step(self, pumps):
        self.time += 1
        self.level = min(max(self.level + 0.5 * pumps - self.demand, 0), 10)
        self.demand = min(max(self.demand + self.np_random.normal(0, 0.05), 0.1), 0.9)
        cost = 0.05 * pumps + 0.3 * abs(self.level - 5)
        return np.array([self.level, self.demand], np.float32), -cost, False, self.time >= LENGTH, {}


class Shower(gym.Env):
    """What the mixing valve does reaches the outlet three steps later. It observes the water still in the pipe."""

    observation_space, action_space = gym.spaces.Box(-100, 100, (5,)), gym.spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.outlet, self.supply, self.pipe = 0, 34.0, self.np_random.uniform(50, 70), [0.5] * 3
        return np.array([self.outlet, self.supply, *self.pipe], np.float32), {}

    def step(self, valve):
        self.time += 1
        arriving, *self.pipe = *self.pipe, float(valve[0])
        self.outlet += 0.3 * (15 + arriving * (self.supply - 15) - self.outlet)
        self.supply = min(max(self.supply + self.np_random.normal(0, 0.3), 50), 70)
        cost = 0.1 + 0.1 * abs(self.outlet - 38)
        return np.array([self.outlet, self.supply, *self.pipe], np.float32), -cost, False, self.time >= LENGTH, {}


class Stockroom(gym.Env):
    """Orders up to three items a day. Each one on the shelf costs a little, and each missed sale more."""

    observation_space, action_space = gym.spaces.Discrete(13), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.stock = 0, int(self.np_random.integers(8))
        return self.stock, {}

    def step(self, order):
        self.time += 1
        left = min(self.stock + int(order), 12) - int(self.np_random.integers(4))
        self.stock = max(left, 0)
        return self.stock, -0.1 * self.stock - 0.5 * max(-left, 0), False, self.time >= LENGTH, {}


class Plant(NamedTuple):
    make: Callable
    controller: Callable
    log_steps: int = THERMOSTAT["DAYS"] * LENGTH


PLANTS = {
    "thermostat": Plant(THERMOSTAT["Thermostat"], THERMOSTAT["old_controller"]),
    "tank": Plant(Tank, lambda seen: 2 if seen[0] < 3 else 1 if seen[0] < 4.5 else 0),
    "shower": Plant(Shower, lambda seen: np.clip(0.4 + 0.02 * (38 - seen[:1]), 0, 1)),
    "stockroom": Plant(Stockroom, lambda stock: min(max(7 - stock, 0), 3)),
}
