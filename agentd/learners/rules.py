"""How a target rule plugs into a deep learner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agentd import targets


@dataclass
class NextValues:
    """The estimates at s' that a rule may use, each [members, batch, actions]."""

    target: Tensor
    find_online: Callable[[], Tensor] | None
    settings: Any

    @cached_property
    def online(self) -> Tensor:
        """Costs a forward pass, so only the rules that ask for it pay."""
        assert self.find_online, "only the DQN family offers online values"
        return self.find_online()


Value = Callable[[NextValues], Tensor]


class Rule(NamedTuple):
    """One value V(s'), or an optimistic and a pessimistic one to alternate between."""

    value: Value
    pessimistic: Value | None = None
    adaptive: bool = False
    climbs_first_critic: bool = False
    """TD3's actor does; the others climb the critics' mean."""

    def targets(
        self,
        next_values: NextValues,
        rewards: Tensor,
        discounts: Tensor,
        estimates: Tensor,
        updates: int,
        generator: np.random.Generator,
    ) -> tuple[Tensor, Tensor | None]:
        """Each transition's target and, under alternation, whether it is the optimistic one."""
        settings = next_values.settings

        def bootstrap(value: Value) -> Tensor:
            return torch.addcmul(rewards, discounts, value(next_values))

        if self.pessimistic is None:
            return bootstrap(self.value), None
        if not self.adaptive:
            turn = targets.optimistic_turn(updates, settings.m, settings.n)
            return bootstrap(self.value if turn else self.pessimistic), torch.full_like(rewards, turn)
        high, low = bootstrap(self.value), bootstrap(self.pessimistic)
        # Dividing tau by the scale puts the TD errors back in the environment's units.
        tau = settings.tau / settings.reward_scale
        chance = targets.optimistic_probability(high - estimates, low - estimates, tau)
        chosen = torch.from_numpy(generator.random(len(rewards), np.float32)).to(chance.device) < chance
        return torch.where(chosen, high, low), chosen
