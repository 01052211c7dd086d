"""What goes into one update of a deep learner, besides its batch, and what comes out."""

from typing import NamedTuple

from agentd.targets import Array


class Turn(NamedTuple):
    """All that the host decides about one update."""

    member: int
    """The one Q network that it trains."""
    moves_actor: bool
    is_optimistic: bool
    """Under fixed alternation."""
    subset: int
    has_masks: bool
    is_held: bool = False
    """Near the actions of a log."""
    gamma: float | None = None
    """In place of the setting."""
    share: tuple[int, int] | None = None
    """The part of the replay that it learns from, and the number of parts."""


class Pace(NamedTuple):
    """What holds for several updates in a row."""

    rate_share: float
    actor_rate_share: float
    gamma: float | None = None


class Findings(NamedTuple):
    """What an update saw of each transition."""

    estimates: Array
    optimistic: Array | None
