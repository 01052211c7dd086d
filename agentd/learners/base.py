"""What hosting needs of any policy and learner. All of it is in the environment's units."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from agentd.algorithms.blueprints import Blueprint
from agentd.replay.transitions import Transitions
from agentd_client.errors import Damaged
from agentd_client.layout import Observations

if TYPE_CHECKING:
    import torch

Arrays = Mapping[str, "np.ndarray | torch.Tensor"]
Saved = Mapping[str, Any]
"""Arrays, or anything with a shape and a dtype whose slices are arrays."""

# Reading holds the GIL, so a large array is copied in pieces of about this many elements.
_PIECE = 2**20


class Appraisal(NamedTuple):
    """A batch's values, and what lies behind them. The proto's `Actions` defines the fields."""

    values: np.ndarray
    estimators: dict[str, np.ndarray] | None = None
    gaps: np.ndarray | None = None


class Exploration(NamedTuple):
    """How far a learner strays from its greedy actions at this moment. Local streams explore by these numbers too."""

    chance: Any = 0.0
    """Of a random legal choice, in each branch. A table has one for each state."""
    noise: float = 0.0
    """The deviation of the noise on controls or, for a Gaussian actor, the share of its own deviations."""
    is_blind: bool = False
    """Whether controls are drawn uniformly instead."""
    preferences: np.ndarray | None = None
    """A table's, [states, actions]. They settle ties, and chance settles theirs. With none, the first action wins."""


def numbered(kind: str, members: np.ndarray) -> dict[str, np.ndarray] | None:
    """Names the rows of [members, batch], if there are several."""
    return {f"{kind} {number}": row for number, row in enumerate(members, 1)} if len(members) > 1 else None


class Policy(ABC):
    """Greedy actions and value estimates. Calls on one policy may come from any thread."""

    cost: int
    """Roughly the multiplications that one row takes."""

    @abstractmethod
    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        """Makes blank weights, for `load` or a learner to fill."""

    @abstractmethod
    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray: ...

    @abstractmethod
    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        """`values`, with each estimator's own. `actions` are the greedy ones."""

    @abstractmethod
    def snapshot(self) -> Self:
        """A copy that further learning leaves alone."""

    def caught_up(self, live: Self) -> Self:
        """A snapshot of `live`, which may be this earlier one, overwritten."""
        return live.snapshot()

    @abstractmethod
    def arrays(self) -> Arrays:
        """The live arrays that make up the policy, by name."""

    def load(self, saved: Saved) -> None:
        copy_into(self.arrays(), saved)


class Learner(ABC):
    """Trains `policy` in place. `explore` may run beside the other methods, on a snapshot."""

    policy_type: ClassVar[type[Policy]]
    policy: Policy
    steps: int
    updates: int
    burst = 1
    """Updates that are much quicker together than apart."""

    @abstractmethod
    def __init__(self, blueprint: Blueprint, device: torch.device) -> None: ...

    @classmethod
    @abstractmethod
    def memory(cls, blueprint: Blueprint) -> tuple[int, int]:
        """Bytes of the policy alone, and of the whole learner once it is full. Allocates nothing."""

    @abstractmethod
    def exploration(self, policy: Any) -> Exploration:
        """What `explore` would go by."""

    @abstractmethod
    def explore(self, policy: Any, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        """Training actions, from `self.policy` or a snapshot of it."""

    @abstractmethod
    def observe(self, transitions: Transitions) -> int:
        """Takes in transitions, and returns how many updates they make due."""

    @abstractmethod
    def update(self, times: int = 1) -> None:
        """Raises Diverged when values have exploded."""

    @abstractmethod
    def keep(self, transitions: Transitions) -> None:
        """Takes in part of a log, for `pretrain`."""

    @abstractmethod
    def pretraining_updates(self) -> int:
        """How many suit what it has kept; 0 if that is nothing."""

    @abstractmethod
    def pretrain(self, done: int, total: int) -> int:
        """Makes the next few of `total` updates that stay near the kept actions, and returns how many."""

    @abstractmethod
    def diagnostics(self) -> dict[str, float]:
        """`mean_q`, `optimistic_share`, `choice_run_length` and `value_bound`, where they are known."""

    @abstractmethod
    def state(self) -> tuple[Arrays, dict[str, Any]]:
        """All that a resume needs besides the policy: live arrays, and values that suit JSON."""

    @abstractmethod
    def restore(self, arrays: Saved, values: dict[str, Any]) -> None:
        """The inverse of `state`."""

    @abstractmethod
    def adopt(self, policy_arrays: Saved, steps: int, updates: int) -> None:
        """Takes over a saved policy. Without a `restore` after it, all else starts afresh."""


def copy_into(live: Arrays, saved: Saved) -> None:
    for name, target in live.items():
        if name not in saved:
            raise Damaged(f"the saved array {name} is missing")
        source = saved[name]
        if source.shape != tuple(target.shape) or source.dtype.name != str(target.dtype).removeprefix("torch."):
            raise Damaged(f"the saved array {name} does not fit the agent's spaces and settings")
        if not isinstance(target, np.ndarray):
            target.copy_(target.new_tensor(source[...]))
        elif not target.ndim:
            target[...] = source[...]
        elif target.size:
            rows = max(1, _PIECE // target[0].size)
            for start in range(0, len(target), rows):
                piece = slice(start, min(start + rows, len(target)))
                target[piece] = source[piece]
