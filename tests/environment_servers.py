"""Real `harness serve-env` processes, and small environments for them to serve."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from support import LINE, TWO, Daemon, command


class EnvironmentServer(Daemon):
    def command(self):
        return command("harness", "serve-env", "--listen", self.address, *self._flags)

    @property
    def url(self):
        return self.address if self.address.startswith("unix:") else f"grpc://{self.address}"


class Medley(gym.Env):
    """Has every kind of space and mask, and observes its last action."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode, self.action_space = render_mode, spaces.MultiDiscrete([2, 2], start=[-1, 3])
        boxes = [(code, spaces.Box(0, 1, (2, 3), np.dtype(code).type)) for code in "?bBhHiIqQefd"]
        parts = spaces.Discrete(3, start=-1), spaces.MultiBinary((2, 2)), spaces.Box(-np.inf, 9, (), np.float64)
        self.observation_space = spaces.Dict([("z", spaces.Tuple(parts)), *boxes, ("last", self.action_space)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self._observe()

    def step(self, action):
        observation, info = self._observe()
        return observation | {"last": action}, self.np_random.normal(), self.np_random.random() < 0.3, False, info

    def render(self):
        return np.arange(48, dtype=np.uint8).reshape(4, 4, 3)

    def _observe(self):
        observation, flags = self.observation_space.sample(), np.array([1, 0, 0, 1], np.int8)
        observation["z"] = int(observation["z"][0]), *observation["z"][1:]
        infos = {}, {"action_mask": flags[:, None]}, {"action_mask": (flags[:2], flags[2:])}
        return observation, infos[self.np_random.integers(3)]


def medley(**arguments):
    return gym.wrappers.TimeLimit(Medley(**arguments), 3)


class Walk(gym.Env):
    """A random walk that sometimes ends. Files in `orders` make its tenth step hang, raise, die, or await another's."""

    observation_space, action_space = LINE, TWO

    def __init__(self, orders):
        self._orders, self._has_met = Path(orders), False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps, self._place = 0, self.np_random.normal(size=1).astype(np.float32)
        return self._place, {}

    def step(self, action):
        self._steps += 1
        if self._steps == 10:
            self._obey()
        self._place = self._place + np.float32(self.np_random.normal(action - 0.5))
        return self._place, float(action), self._steps > 10 and self.np_random.random() < 0.02, False, {}

    def close(self):
        with (self._orders / "closed").open("a") as marks:
            marks.write("x")

    def _obey(self):
        if (self._orders / "raise").exists():
            raise RuntimeError("the \x1b[31msimulator broke")
        if (self._orders / "die").exists():
            os._exit(3)
        # Only once, since the check of its seed plays the first steps again, alone.
        if not self._has_met and (meeting := self._orders / "meet").exists():
            self._has_met = True
            with meeting.open("a") as marks:
                marks.write("x")
            while meeting.stat().st_size % 2:
                time.sleep(0.005)
        while (self._orders / "hang").exists():
            time.sleep(0.02)


def walk(orders):
    return gym.wrappers.TimeLimit(Walk(orders), 20)
