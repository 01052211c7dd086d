"""How a target rule plugs into a learner."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any, Literal, NamedTuple

import numpy as np

from agentd import targets
from agentd.targets import Array
from agentd_client.errors import InvalidInput


@dataclass
class NextValues:
    """The estimates at s' that a rule may use, each [members, batch, actions]."""

    target: Array
    find_online: Callable[[], Array]
    settings: Any
    member: int
    """The one being updated."""
    subset: int
    draws: Any
    """A NumPy generator, or its like on a device."""
    join: Callable[[Array], Array]
    """From a value for each of these rows to one for each transition: see `Choices`."""
    _online: Array = None

    @property
    def online(self) -> Array:
        """Costs a forward pass, so only the rules that ask for it pay."""
        if self._online is None:
            self._online = self.find_online()
        return self._online

    @property
    def unit(self) -> float:
        """The unit of `tau` and `c`, in these values: the environment's own, unless the agent scales its rewards."""
        return self.settings.reward_scale or 1.0

    def random_subset(self) -> Array:
        return self.target[self.draws.permutation(len(self.target))[: self.subset]]


def on_tensors(name: str, rule: Callable[[NextValues], Any]) -> Callable[[NextValues], Array]:
    """A user's rule. It gets tensors on any device, where ours get NumPy arrays on a CPU."""

    def value(values: NextValues) -> Array:
        import torch

        online = lambda: torch.as_tensor(values.online)  # noqa: E731
        try:
            found = torch.as_tensor(rule(replace(values, target=torch.as_tensor(values.target), find_online=online)))
        except Exception as error:
            raise InvalidInput(f"the rule {name!r} failed: {type(error).__name__}: {error!s:.300}") from error
        if found.shape != values.target.shape[1:2]:
            raise InvalidInput(f"the rule {name!r} gave the shape {tuple(found.shape)}; it must give [batch]")
        return found.float().numpy() if isinstance(values.target, np.ndarray) else found.float()

    return value


class Mix(IntEnum):
    """How a rule makes one target of two."""

    NONE = auto()
    TURNS = auto()
    ADAPTIVE = auto()
    STEERED = auto()
    BALANCED = auto()
    USAGE = auto()
    """AEQ: the more often a transition has been sampled, the lower its target."""


class Rule(NamedTuple):
    """One value V(s'), or an optimistic and a pessimistic one to mix.

    Each is a function of `NextValues` or, for tables, the name of a rule in `learners.tabular.rules`.
    """

    value: Any
    pessimistic: Any = None
    mix: Mix = Mix.NONE
    climbs: Literal["mean", "first", "min"] = "mean"
    """What an actor climbs, of its critics."""
    is_soft: bool = False
    """Values include the policy's entropy, as in SAC."""
    adapts_subset: bool = False
    """AdaEQ measures its own error, and sizes its random subset by that."""

    @property
    def alternates(self) -> bool:
        return self.mix in (Mix.TURNS, Mix.ADAPTIVE, Mix.STEERED)

    def targets(
        self,
        next_values: NextValues,
        rewards: Array,
        discounts: Array,
        estimates: Array,
        optimistic_turn: bool,
        state: Array = None,
    ) -> tuple[Array, Array | None]:
        """Each transition's target and, where that is drawn, whether it is the optimistic one.

        `state` is the chance of that under steering, the sum and the count of earlier weights for balancing, and for
        AEQ each row's earlier uses, as a share of the most.
        """
        settings, library = next_values.settings, targets.library(rewards)

        def bootstrap(value: Callable[[NextValues], Array]) -> Array:
            return rewards + discounts * next_values.join(value(next_values))

        if self.mix in (Mix.NONE, Mix.TURNS):
            return bootstrap(self.value if self.mix is Mix.NONE or optimistic_turn else self.pessimistic), None
        high, low = bootstrap(self.value), bootstrap(self.pessimistic)
        if self.mix is Mix.USAGE:
            return high + (low - high) * (1 + state) / 2, None
        if self.mix is Mix.BALANCED:
            mean = library.asarray(state[:1] / state[1:], dtype=library.float32)
            weights = targets.balance(mean, high, low, estimates, settings.eta)
            state[0] += weights.sum()
            state[1] += len(weights)
            return low + (high - low) * weights, None
        if self.mix is Mix.ADAPTIVE:
            state = targets.optimistic_probability(high - estimates, low - estimates, settings.tau / next_values.unit)
        optimistic = next_values.draws.random(len(rewards), np.float32) < state
        return library.where(optimistic, high, low), optimistic
