"""MinAtar's games. Importing MinAtar takes seconds, so it waits until one is asked for."""

from typing import Any

import gymnasium as gym


def register() -> None:
    if "MinAtar/Breakout-v0" not in gym.registry:
        from minatar.gym import register_envs

        register_envs()


class FreshEpisodes(gym.Wrapper):
    """MinAtar's sticky action survives a reset, which would make an episode depend on the one before."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.get_wrapper_attr("game").last_action = 0
        return super().reset(seed=seed, options=options)
