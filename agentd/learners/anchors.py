"""What ties a pretrained network to its log, and how that lets go as the agent's own steps come in."""

import math
from typing import NamedTuple, Self

from agentd.networks.heads import Choices
from agentd.targets import Array, legal, library

# With one control, the hold lasts for as many of the agent's own steps as the log had, within these bounds.
_SHORTEST_FADE, _LONGEST_FADE = 2_000, 50_000
# Under a full hold, a discrete choice must have been at least this likely in the log, beside the likeliest.
_LEAST_SUPPORT = 0.05
# Cloning's gradient is many times that of the values, so its share is this power of the hold.
_FADE_POWER = 3
_GREED, _LARGEST_EXPONENT = 2.0, 3.0


class Anchor(NamedTuple):
    """Part of a policy, so that an exported one goes online as gently."""

    logged_steps: float
    ended_at: float
    """The agent's step count at the end of the log."""
    hold: float = 1.0
    """1 on the log, falling to 0 online."""

    @classmethod
    def read(cls, numbers: list[float]) -> Self:
        """An imported file may hold any."""
        logged_steps, ended_at, hold = numbers
        return cls(max(logged_steps, 1), max(ended_at, 0), min(max(hold, 0), 1))

    def at(self, steps: int, controls: int) -> Self:
        """With several controls, an actor finds the critics' errors long before its steps have corrected them."""
        fade = min(max(self.logged_steps, _SHORTEST_FADE) * controls**2, _LONGEST_FADE * controls)
        return self._replace(hold=min(max(1 - (steps - self.ended_at) / fade, 0.0), 1.0))


def freedom(hold: Array) -> Array:
    """The share of an actor's usual gradient that is left."""
    return 1 - hold**_FADE_POWER


def cloning(advantages: Array, hold: Array, controls: int) -> Array:
    """How hard each stored action pulls the actor instead.

    This is regression on stored actions, the better ones weighing more (Peng et al. 2019; Nair et al. 2020). It never
    leaves them, and where a log has one action for each state, it is plain cloning. Advantages count in their own size,
    so it needs no units. They are less sure with more controls, and count for less.
    """
    size = ((advantages**2).mean() ** 0.5).clip(1e-12, None)
    weights = library(advantages).exp((_GREED / controls * advantages / size).clip(None, _LARGEST_EXPONENT))
    return (1 - freedom(hold)) * weights / weights.mean()


def supported(choices: Choices, logits: Array, illegal: Array | None, hold: Array) -> Array:
    """Flags the legal choices that the cloned behaviour makes often enough, as in discrete BCQ (Fujimoto et al. 2019).

    Its `logits` are [rows, choices]. The likeliest legal choice is always among them.
    """
    flags = hold * choices.shortfalls(legal(logits, illegal)) < -math.log(_LEAST_SUPPORT)
    return flags if illegal is None else flags & ~illegal
