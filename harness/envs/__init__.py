"""Environments: their short names, and how `--env` becomes an instance. Importing this registers our own."""

from gymnasium import register

register("Bandit-v0", "harness.envs.tabular:Bandit")
register("Roulette-v0", "harness.envs.tabular:Roulette")
register("Gridworld3x3-v0", "harness.envs.tabular:Gridworld", kwargs={"size": 3})
register("Gridworld4x4-v0", "harness.envs.tabular:Gridworld", kwargs={"size": 4})
register("Pixelcopter-v0", "harness.envs.pixelcopter:Pixelcopter", max_episode_steps=500)
