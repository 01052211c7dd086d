"""A heated room, the controller that runs it today, and a month of that controller's log.

python thermostat.py month.csv
"""

import csv
import math
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

STEPS_A_DAY, DAYS, SETPOINT = 96, 30, 21.0


class Thermostat(gym.Env[np.ndarray, np.ndarray]):
    """An episode is a day, in quarters of an hour. It costs the heating, and each degree away from the setpoint.

    The observation is the temperature indoors and outdoors. The action is the heater's power, from 0 to 1.
    """

    observation_space = gym.spaces.Box(-50, 60, (2,))
    action_space = gym.spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._quarter, self._weather = 0, self.np_random.uniform(0, 12)
        self._indoor = self.np_random.uniform(18, 22)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        power = min(max(float(action[0]), 0), 1)
        self._indoor += 1.5 * power - 0.05 * (self._indoor - self._outdoor()) + self.np_random.normal(0, 0.05)
        self._quarter += 1
        cost = 0.1 * power + 0.3 * abs(self._indoor - SETPOINT)
        return self._observe(), -cost, False, self._quarter >= STEPS_A_DAY, {}

    def _outdoor(self) -> float:
        return self._weather - 4 * math.cos(2 * math.pi * self._quarter / STEPS_A_DAY)

    def _observe(self) -> np.ndarray:
        return np.array([self._indoor, self._outdoor()], np.float32)


def old_controller(observation: np.ndarray) -> np.ndarray:
    """Proportional, and blind to the weather, so the room is too cold on most days."""
    return np.clip(0.25 + 0.15 * (SETPOINT - observation[:1]), 0, 1)


def write_log(path: str, seed: int = 0) -> None:
    """A row has what was measured, what the controller then did, and the reward for that."""
    room, time = Thermostat(), datetime(2025, 1, 1)
    with Path(path).open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["timestamp", "episode", "obs_indoor", "obs_outdoor", "action", "reward"])
        for day in range(DAYS):
            observation, _ = room.reset(seed=seed * DAYS + day)
            for _ in range(STEPS_A_DAY):
                action = old_controller(observation)
                following, reward, *_ = room.step(action)
                rows.writerow([time.isoformat(), day, *(f"{value:.4f}" for value in (*observation, *action, reward))])
                observation, time = following, time + timedelta(minutes=15)


if __name__ == "__main__":
    write_log(sys.argv[1] if len(sys.argv) > 1 else "month.csv")
