"""Films one episode while it is scored."""

import contextlib
import dataclasses
import math
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio_ffmpeg
import numpy as np

from agentd.common.environments.failures import EnvironmentFailed
from agentd.common.environments.layers import Spectator
from agentd_client import AgentError, InvalidInput
from harness.envs.environment import Environment
from harness.envs.task import Task

# With GIF's fixed palette, flat colours would come out speckled.
_OWN_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[palette];[b][palette]paletteuse=new=1"
_FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {"codec": "libx264"},
    ".webm": {"codec": "libvpx-vp9"},
    ".gif": {"codec": "gif", "pix_fmt_out": "pal8", "output_params": ["-vf", _OWN_PALETTE]},
}
_USUAL_RATE, _HIGHEST_RATE = 15, 30  # frames a second
_SMALLEST_SIDE = 240


@contextlib.contextmanager
def filmed(task: Task, file: Path) -> Iterator[Environment]:
    """An environment whose first episode goes into `file`, which appears only once it is whole."""
    if file.suffix.lower() not in _FORMATS:
        raise InvalidInput(f"--video takes a file that ends in {', '.join(_FORMATS)}, not {file}")
    if file.is_dir() or not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise InvalidInput(f"cannot write {file}: it must be a file in a folder that exists and is writable")
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        os.environ.setdefault("MUJOCO_GL", "egl")
    # Otherwise ffmpeg is started through a fork, which now and then dies in gRPC's handlers.
    os.environ["IMAGEIO_FFMPEG_NO_PREVENT_SIGINT"] = "1"
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*not in the possible render_modes")
            env = dataclasses.replace(task, arguments=task.arguments | {"render_mode": "rgb_array"}).make()
    except EnvironmentFailed as error:
        raise InvalidInput(f"--video needs an environment that takes render_mode='rgb_array'; {error}") from None
    if "camera_id" not in task.arguments:
        _follow_the_robot(env.env)
    partial = file.absolute().with_name(f".{os.getpid()}{file.suffix}")
    env.env = camera = _Camera(env.env, env.limit, partial)
    try:
        with contextlib.closing(env):
            yield env
        if not (camera.frames and partial.exists() and partial.stat().st_size):
            raise AgentError(f"ffmpeg could not write {file}")
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _follow_the_robot(env: gym.Env) -> None:
    """Gymnasium 1.4 gives MuJoCo tasks a camera that stands still, and Hopper leaves its picture within a second."""
    renderer = getattr(env.unwrapped, "mujoco_renderer", None)
    if renderer and getattr(renderer, "camera_id", None) == -1:
        with contextlib.suppress(KeyError):
            renderer.camera_id = renderer.model.camera("track").id


class _Camera(Spectator):
    def __init__(self, env: gym.Env, limit: int, file: Path) -> None:
        super().__init__(env)
        rate = env.metadata.get("render_fps") or _USUAL_RATE
        # Rendering without a GPU is slow, so frames that no one could see are left out.
        self._every = math.ceil(rate / _HIGHEST_RATE)
        self._rate, self._limit, self._file = rate / self._every, limit, file
        self._writer: Any = None
        self._episodes = self._steps = self.frames = 0

    def reset(self, **options: Any) -> Any:
        result = super().reset(**options)
        self._episodes += 1
        self._shoot()
        return result

    def step(self, action: Any) -> Any:
        result = super().step(action)
        self._steps += 1
        self._shoot()
        return result

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        super().close()

    def _shoot(self) -> None:
        if self._episodes > 1 or self._steps > self._limit or self._steps % self._every:
            return
        try:
            self._write(_picture(self.render()))
        except (OSError, RuntimeError) as error:
            raise AgentError(f"ffmpeg could not write the video: {error}") from None

    def _write(self, frame: np.ndarray) -> None:
        if not self._writer:
            options = {"fps": self._rate, "macro_block_size": 2, "ffmpeg_log_level": "error"}
            options |= _FORMATS[self._file.suffix.lower()]
            self._writer = imageio_ffmpeg.write_frames(str(self._file), frame.shape[1::-1], **options)
            self._writer.send(None)
        self._writer.send(frame)
        self.frames += 1


def _picture(rendered: Any) -> np.ndarray:
    """Bytes, with even sides as codecs need, and large enough to see: MinAtar renders 10x10 floats."""
    frame = np.asarray(rendered)
    if frame.ndim != 3 or frame.shape[2] < 3:
        raise InvalidInput("--video needs render() to return an RGB picture")
    frame = (255 * frame.clip(0, 1) if frame.dtype.kind == "f" else frame)[..., :3].astype(np.uint8)
    zoom = math.ceil(_SMALLEST_SIDE / max(frame.shape[:2]))
    frame = frame.repeat(zoom, 0).repeat(zoom, 1)
    return np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
