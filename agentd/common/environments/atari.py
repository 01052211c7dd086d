"""Atari games as DQN plays them, through the `atari` extra and Gymnasium's own preprocessing."""

import importlib
import importlib.util
import re
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

from agentd_client import InvalidInput

_FRAME_SKIP, _STACK, _NO_OPS = 4, 4, 30
_EPISODE_FRAMES = 108_000  # half an hour of play


def is_game(name: str) -> bool:
    """Whether `name` is any of ale-py's ids: ALE/Pong-v5, PongNoFrameskip-v4, Pong-v4, or one after `ale_py:`."""
    if re.match(r"ale_py:|ALE/|\w+NoFrameskip-v\d$", name):
        return True
    if re.fullmatch(r"\w+-v[04]", name) and name not in gym.registry and importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")
    return name in gym.registry and str(gym.registry[name].entry_point).startswith("ale_py")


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
        env = gym.make(identifier, frameskip=1, **arguments)
        # A few games, such as Backgammon, have no action that does nothing.
        can_wait = not arguments.get("continuous") and env.get_wrapper_attr("get_action_meanings")()[0] == "NOOP"
        env = FrameStackObservation(AtariPreprocessing(env, _NO_OPS * can_wait, frameskip), _STACK)
    return TimeLimit(env, max_num_frames_per_episode // frameskip)
