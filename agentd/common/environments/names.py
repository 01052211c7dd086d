"""Short names, and how each task is trained by default."""

from typing import NamedTuple


class ShortName(NamedTuple):
    id: str
    steps: int
    envs: int = 1
    """Environments that the tuned recipe steps together."""

    @property
    def is_slow(self) -> bool:
        """Whether even a few episodes are worth sharing among processes."""
        return self.id in ("Hopper-v5", "Walker2d-v5", "Ant-v5")


SHORT_NAMES = {
    "hopper": ShortName("Hopper-v5", 300_000, 16),
    "walker2d": ShortName("Walker2d-v5", 1_000_000, 16),
    "ant": ShortName("Ant-v5", 500_000, 16),
    "breakout": ShortName("MinAtar/Breakout-v0", 1_000_000, 32),
    "asterix": ShortName("MinAtar/Asterix-v0", 3_000_000, 32),
    "freeway": ShortName("MinAtar/Freeway-v0", 1_000_000, 32),
    "seaquest": ShortName("MinAtar/Seaquest-v0", 3_000_000, 32),
    "space-invaders": ShortName("MinAtar/SpaceInvaders-v0", 1_000_000, 32),
    "pixelcopter": ShortName("Pixelcopter-v0", 1_000_000, 32),
    "bandit": ShortName("Bandit-v0", 10_000),
    "roulette": ShortName("Roulette-v0", 1_000_000),
    "gridworld-3": ShortName("Gridworld3x3-v0", 50_000),
    "gridworld-4": ShortName("Gridworld4x4-v0", 50_000),
}
