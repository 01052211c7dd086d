"""Atari games as DQN plays them, through the `atari` extra and Gymnasium's own preprocessing."""

import importlib
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

from agentd_client import InvalidInput

PREFIX = "ALE/"

_FRAME_SKIP, _STACK = 4, 4
_EPISODE_FRAMES = 108_000  # half an hour of play


def register() -> None:
    try:
        ale_py, _ = map(importlib.import_module, ("ale_py", "cv2"))
    except ImportError:
        raise InvalidInput("Atari needs the atari extra: in agentd's source folder, pip install '.[atari]'") from None
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def make(
    identifier: str,
    frameskip: int = _FRAME_SKIP,
    max_num_frames_per_episode: int = _EPISODE_FRAMES,
    **arguments: Any,
) -> gym.Env:
    """Stacks of four 84x84 grey frames, or the console's memory with `obs_type="ram"`. Rewards are not clipped."""
    # The limit goes in a wrapper, which the harness can lift when it measures bias.
    arguments["max_num_frames_per_episode"] = 0
    if arguments.setdefault("obs_type", "grayscale") == "ram":
        env = gym.make(identifier, frameskip=frameskip, **arguments)
    else:
        env = AtariPreprocessing(gym.make(identifier, frameskip=1, **arguments), frame_skip=frameskip)
        env = FrameStackObservation(env, _STACK)
    return TimeLimit(env, max_num_frames_per_episode // frameskip)
