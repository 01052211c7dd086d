"""The settings that only tables have."""

from typing import Literal

from pydantic import Field

from agentd.learners.settings import Count, Settings


class TabularSettings(Settings):
    clock: Literal["visits", "updates"] = "visits"
    """What fixed alternation counts: the updated table's visits to (s, a), or all updates."""
    normalise_rewards: bool = False
    """`tau` and `c` count in units of the second largest reward seen, rather than in the environment's."""
    averaging: bool = False
    """Entries average all their rewards alike. Off, they follow the three step-size settings below."""
    learning_rate: float = Field(1.0, gt=0, le=1)
    """The step size of an entry's first update."""
    rate_exponent: float = Field(0.8, ge=0, le=1)
    """An entry's n-th update has the step size learning_rate / n^this."""
    final_learning_rate: float = Field(0.0, ge=0, le=1)
    """The floor of the step size."""
    epsilon_exponent: float = Field(0.5, ge=0)
    """On the n-th visit to a state, the chance of a random action is at least 1 / n^this."""
    final_epsilon: float = Field(ge=0, le=1)
    """The floor of that chance."""
    exploration_steps: Count = Field(ge=0)
    """Steps over which the floor falls from 1 to `final_epsilon`."""
    initial_deviation: float = Field(0.01, ge=0, le=1e9)
    """Entries start as normal draws around 0, with this deviation."""
