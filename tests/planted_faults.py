"""Faults that cause bias, and a user who follows the report's advice on them."""

import json
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from support import invoke


class Noisy(gym.Env):
    """Nothing that it shows or is told matters. It pays 1 plus noise, and ends with chance 0.05."""

    observation_space = spaces.Box(-1, 1, (8,), np.float32)

    def __init__(self, controls=0, actions=2, noise=0.0):
        self.action_space = spaces.Box(-1, 1, (controls,), np.float32) if controls else spaces.Discrete(actions)
        self._noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._observe(), {}

    def step(self, action):
        self._steps += 1
        return self._observe(), self._reward(action), self._ends(), False, {}

    def _observe(self):
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32)

    def _reward(self, action):
        return self.np_random.normal(1, self._noise)

    def _ends(self):
        return self.np_random.random() < 0.05


class Shift(Noisy):
    """It ends after 30 steps, and shows no clock."""

    observation_space = spaces.Box(-1, 1, (1,), np.float32)

    def _ends(self):
        return self._steps == 30


class Lottery(Noisy):
    observation_space = Shift.observation_space

    def _reward(self, action):
        return 10.0 * (self.np_random.random() < 0.1)


class Ridge(Noisy):
    """Any noise on the action costs reward."""

    observation_space = Shift.observation_space

    def _reward(self, action):
        return 1 - 2 * float(np.abs(action).sum())


class Fault(NamedTuple):
    cause: str
    env: str
    training: str
    judging: str = ""
    """Flags that only `harness bias` gets."""


def _ours(name, *arguments):
    return " ".join([f"{__file__}:{name}", *(f"--env-arg {each}" for each in arguments)])


_SMALL = "--set hidden=32,32 --set batch_size=32 --set learning_starts=200 --set gamma=0.9"
_PRONE = "--set hidden=64,64 --set batch_size=32 --set learning_starts=200 --set gamma=0.9 --set n_step=1"
_GAMBLE = _ours("Noisy", "actions=10", "noise=3")
QUICK = {
    "a table's max": Fault("high target", "roulette", "--algo q --recipe paper --steps 3000"),
    "double tables": Fault("low target", "roulette", "--algo double-q --recipe paper --steps 3000"),
    "a table's short run": Fault("short run", "CliffWalking-v1", "--steps 1000 --set gamma=0.9"),
    "ice that was not slippery": Fault(
        "other task", "FrozenLake-v1", "--steps 5000 --env-arg is_slippery=false", "--env-arg is_slippery=true"
    ),
    "an early version": Fault("unfinished", "CliffWalking-v1", "--steps 500 --set schedule_steps=5000 --set gamma=0.9"),
}
SLOW = {
    "a hidden clock": Fault("hidden clock", _ours("Shift"), "--steps 4000 --set hidden=32,32"),
    "Huber's loss": Fault(
        "huber loss", _ours("Lottery"), f"{_SMALL} --steps 6000 --set loss=huber --set reward_scale=1"
    ),
    "noisy targets": Fault(
        "target noise",
        _ours("Ridge", "controls=1"),
        f"{_SMALL} --steps 4000 --set target_noise=0.3 --set final_target_noise=0.3 --set n_step=1",
    ),
    "a network's max": Fault("high target", _GAMBLE, f"{_PRONE} --steps 5000"),
    "many networks' min": Fault("low target", _GAMBLE, f"{_PRONE} --algo maxmin-dqn --set members=6 --steps 5000"),
    "one critic": Fault("high target", _ours("Noisy", "controls=6", "noise=3"), f"{_PRONE} --algo ddpg --steps 3000"),
    "the critics' mean": Fault("high target", _ours("Noisy", "controls=6", "noise=3"), f"{_PRONE} --steps 3000"),
    "the lower critic": Fault(
        "low target", _ours("Noisy", "controls=1", "noise=3"), f"{_PRONE} --algo td3 --steps 3000"
    ),
    "a network's short run": Fault("short run", _GAMBLE, f"{_SMALL} --steps 3000"),
}


def follow(fault, seed, store):
    """The bias of an agent with the fault, and of one trained as the report advises: None if it misses the cause."""
    training, judging = _flags(f"--env {fault.env} --seed {seed} {fault.training}"), _flags(fault.judging)
    before = _report(training, judging, store)
    advice = {each["cause"]: each["flags"] for each in before["advice"]}
    if fault.cause not in advice:
        return _size(before), None
    advised = training | judging | _flags(" ".join(advice[fault.cause]))
    return _size(before), _size(_report(advised, {}, store if fault.cause == "unfinished" else store / "new"))


def _flags(line):
    words = line.split()
    return {
        f"{flag} {value.partition('=')[0]}" if "=" in value else flag: (flag, value)
        for flag, value in zip(words[::2], words[1::2], strict=True)
    }


def _report(training, judging, store):
    shared = "--agent", "judged", "--store", store, "--device", "cpu", "--json"
    invoke("train", *sum(training.values(), ()), "--eval-episodes", 0, *shared)
    task = {key: value for key, value in training.items() if key.startswith(("--env", "--wrapper", "--max-steps"))}
    # The others have a model, which gives their bias exactly.
    length = ("--episodes", 400) if __file__ in task["--env"][1] else ("--episodes", 1, "--max-steps", 100)
    return json.loads(invoke("bias", *sum((task | judging).values(), ()), *length, *shared))


def _size(report):
    """The exact bias, where the task has a model."""
    return report["exact"]["along_episodes"]["policy_error"] if report["exact"] else report["mean"]
