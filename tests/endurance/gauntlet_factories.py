"""The gauntlet's tasks that `--env` cannot take by their ids alone."""

import gymnasium as gym


def minigrid_empty():
    from minigrid.wrappers import ImgObsWrapper

    # The other parts of the observation are a direction and a sentence that never changes.
    return ImgObsWrapper(gym.make("MiniGrid-Empty-Random-6x6-v0"))
