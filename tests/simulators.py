"""Small environments that behave as real simulators do, well or badly."""

import atexit
import ctypes
import socket
import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from support import LINE, PUSH, TWO, Counter

FLAGS = spaces.Box(0, 1, (4,), np.int8)


class Turns(gym.Env):
    """Five steps, each with one legal action, which pays 1. Any other raises."""

    observation_space, action_space = LINE, spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = 5
        return self._observe()

    def step(self, action):
        assert self.legal[action], "illegal action"
        self._left -= 1
        observation, info = self._observe()
        return observation, 1.0, not self._left, False, info

    def _observe(self):
        self.legal = np.eye(4, dtype=np.int8)[self.np_random.integers(4)]
        return self._shown(np.array([self._left], np.float32))


class ByMethod(Turns):
    def _shown(self, observation):
        return observation, {}

    def action_masks(self):
        assert self._left, "the game is over"
        return self.legal.astype(bool).tolist()


class ByInfo(Turns):
    def _shown(self, observation):
        return observation, {"action_mask": self.legal}


class ByObservation(Turns):
    observation_space = spaces.Dict({"left": LINE, "action_mask": FLAGS})

    def _shown(self, observation):
        return {"left": observation, "action_mask": self.legal}, {}


class Gearbox(Turns):
    """Its action is a Dict with both kinds of part, and so is its mask."""

    def __init__(self, dials=1):
        lamps, dials = spaces.MultiBinary(2), spaces.MultiDiscrete([5] * dials)
        hand = spaces.Tuple([spaces.Box(0, 9, (1,), np.uint8), lamps, dials])
        self.action_space = spaces.Dict([("push", PUSH), ("gear", spaces.Discrete(4)), ("hand", hand)])

    def step(self, action):
        assert action in self.action_space and action["hand"][1][0] == 1
        return super().step(action["gear"])

    def _shown(self, observation):
        return observation, {"action_mask": {"gear": self.legal, "hand": (None, np.int8([1, 2]), None)}}


def gearboxes(mode="NextStep", dials=1):
    makers = [lambda steps=steps: TimeLimit(Gearbox(dials), steps) for steps in (5, 2, 3)]
    return SyncVectorEnv(makers, autoreset_mode=AutoresetMode(mode))


class PaysAtTheEnd(gym.Wrapper):
    def __init__(self, env, prize=20):
        super().__init__(env)
        self._prize = prize

    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, self._prize * truncated, terminated, truncated, info


def endless():
    return TimeLimit(Counter(length=-1), 5)


def paid_at_the_end():
    return PaysAtTheEnd(endless())


def vector(kind="sync", mode="NextStep", masks="ByInfo"):
    """Its lanes' episodes last 4, 2 and 3 steps."""
    makers = [lambda steps=steps: TimeLimit(globals()[masks](), steps) for steps in (4, 2, 3)]
    made = SyncVectorEnv(makers, autoreset_mode=AutoresetMode(mode))
    return VectorWrapper(made) if kind == "wrapped" else made


def native_vector(lanes):
    return gym.make_vec("CartPole-v1", lanes, vectorization_mode="vector_entry_point")


class Faulty(gym.Env):
    """Three steps that pay 1, but for its `fault`."""

    def __init__(self, fault):
        self._fault = fault
        if fault == "exits when made":
            sys.exit(0)
        if fault != "no spaces":
            self.observation_space, self.action_space = LINE, TWO

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = 3
        return self._observe() if self._fault == "no info" else (self._observe(), {})

    def step(self, action):
        if self._fault == "exits":
            sys.exit(0)
        self._left -= 1
        reward = {"two rewards": np.ones(2), "boxed reward": [1.0], "random reward": np.random.random()}
        done = np.zeros(2, bool) if self._fault == "two endings" else not self._left
        rest = ({},) if self._fault == "four values" else (False, None if self._fault == "no step info" else {})
        return self._observe(), reward.get(self._fault, 1), done, *rest

    def close(self):
        if self._fault == "close":
            raise OSError("the licence server is gone")

    def _observe(self):
        size = 2 if self._fault == "wrong shape" else 1
        return np.full(size, np.random.random() if self._fault == "random observation" else 0, np.float32)


class TakesNoSeed(Counter):
    def reset(self):
        return super().reset()


class Noisy(Counter):
    def __init__(self):
        super().__init__()
        print("made")
        atexit.register(print, "at exit")

    def step(self, action):
        print("from Python")
        ctypes.CDLL(None).puts(b"from C")
        return super().step(action)


class Alone(Counter):
    """Listens at `path`, from when it is made or from its first reset."""

    def __init__(self, path, late=False):
        super().__init__()
        self._path, self._socket = path, None
        if not late:
            self._listen()

    def reset(self, **options):
        if not self._socket:
            self._listen()
        return super().reset(**options)

    def close(self):
        if self._socket:
            self._socket.close()

    def _listen(self):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self._path)
            self._socket = listener.dup()


class Instructed(gym.Env):
    observation_space, action_space = spaces.Dict({"image": LINE, "mission": spaces.Text(9), "place": TWO}), TWO


_THE_ONE = Counter()


def the_one():
    return TimeLimit(_THE_ONE, 5)
