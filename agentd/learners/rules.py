"""How a target rule plugs into a learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agentd import targets
from agentd.targets import Array


@dataclass
class NextValues:
    """The estimates at s' that a rule may use, each [members, batch, actions]."""

    target: Array
    find_online: Callable[[], Array] | None
    settings: Any
    member: int
    """The one being updated."""
    subset: int
    draws: Any
    """A NumPy generator, or its like on a device."""
    _online: Array = None

    @property
    def online(self) -> Array:
        """Costs a forward pass, so only the rules that ask for it pay."""
        if self._online is None:
            assert self.find_online, "only the DQN family offers online values"
            self._online = self.find_online()
        return self._online

    @property
    def unit(self) -> float:
        """The unit of `tau` and `c`, in these values: the environment's own, unless the agent scales its rewards."""
        return self.settings.reward_scale or 1.0

    def random_subset(self) -> Array:
        return self.target[self.draws.permutation(len(self.target))[: self.subset]]


class Rule(NamedTuple):
    """One value V(s'), or an optimistic and a pessimistic one to alternate between.

    Each is a function of `NextValues` or, for tables, a rule of `tabular.rules`.
    """

    value: Any
    pessimistic: Any = None
    adaptive: bool = False
    climbs_first_critic: bool = False
    """TD3's actor does; the others climb the critics' mean."""
    adapts_subset: bool = False
    """AdaEQ measures its own error, and sizes its random subset by that."""

    @property
    def takes_turns(self) -> bool:
        return self.pessimistic is not None and not self.adaptive

    def targets(
        self,
        next_values: NextValues,
        rewards: Array,
        discounts: Array,
        estimates: Array,
        optimistic_turn: bool,
    ) -> tuple[Array, Array | None]:
        """Each transition's target and, under adaptive alternation, whether it is the optimistic one."""
        settings, library = next_values.settings, targets.library(rewards)

        def bootstrap(value: Callable[[NextValues], Array]) -> Array:
            return rewards + discounts * value(next_values)

        if not self.adaptive:
            return bootstrap(self.pessimistic if self.takes_turns and not optimistic_turn else self.value), None
        high, low = bootstrap(self.value), bootstrap(self.pessimistic)
        chance = targets.optimistic_probability(high - estimates, low - estimates, settings.tau / next_values.unit)
        optimistic = next_values.draws.random(len(rewards), np.float32) < chance
        return library.where(optimistic, high, low), optimistic
