"""How a target rule plugs into a learner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agentd import targets

if TYPE_CHECKING:
    from torch import Tensor


@dataclass
class NextValues:
    """The estimates at s' that a rule may use, each [members, batch, actions]."""

    target: Tensor
    find_online: Callable[[], Tensor] | None
    settings: Any
    member: int
    """The one being updated."""
    subset: int
    generator: np.random.Generator

    @cached_property
    def online(self) -> Tensor:
        """Costs a forward pass, so only the rules that ask for it pay."""
        assert self.find_online, "only the DQN family offers online values"
        return self.find_online()

    def random_subset(self) -> Tensor:
        return self.target[self.generator.permutation(len(self.target))[: self.subset].tolist()]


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

    def targets(
        self,
        next_values: NextValues,
        rewards: Tensor,
        discounts: Tensor,
        estimates: Tensor,
        updates: int,
    ) -> tuple[Tensor, Tensor | None]:
        """Each transition's target and, under alternation, whether it is the optimistic one."""
        settings = next_values.settings

        def bootstrap(value: Callable[[NextValues], Tensor]) -> Tensor:
            return rewards.addcmul(discounts, value(next_values))

        if self.pessimistic is None:
            return bootstrap(self.value), None
        if not self.adaptive:
            turn = targets.optimistic_turn(updates, settings.m, settings.n)
            return bootstrap(self.value if turn else self.pessimistic), rewards.new_full(rewards.shape, turn)
        high, low = bootstrap(self.value), bootstrap(self.pessimistic)
        # Dividing tau by the scale puts the TD errors back in the environment's units.
        tau = settings.tau / settings.reward_scale
        chance = targets.optimistic_probability(high - estimates, low - estimates, tau)
        chosen = chance.new_tensor(next_values.generator.random(len(rewards), np.float32)) < chance
        return high.where(chosen, low), chosen
