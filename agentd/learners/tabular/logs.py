"""A log, kept in memory while a table is pretrained on it."""

import bisect

import numpy as np

from agentd_client import limits
from agentd_client.errors import LimitExceeded

Columns = tuple[np.ndarray, ...]
"""States, actions, rewards, next states and terminations."""

# A short log is gone through this often, up to this many updates, so that rewards reach the states long before them.
_PASSES, _MOST_UPDATES, _FEWEST_PASSES = 100, 200_000, 2
_PIECE = 1024
_MOST_SWEEPS, _SETTLED = 1_000, 1e-5


class Log:
    def __init__(self) -> None:
        self._pieces: list[tuple[Columns, np.ndarray | None]] = []
        self._ends = [0]

    def add(self, columns: Columns, next_masks: np.ndarray | None) -> None:
        if (end := self._ends[-1] + len(columns[0])) > limits.TABLE_LOG_STEPS:
            raise LimitExceeded(f"a table holds at most {limits.TABLE_LOG_STEPS:,} steps of a log at once")
        self._pieces.append((columns, next_masks))
        self._ends.append(end)

    def __len__(self) -> int:
        return self._ends[-1]

    @property
    def usual_updates(self) -> int:
        steps = self._ends[-1]
        return steps and steps * min(_PASSES, max(_FEWEST_PASSES, _MOST_UPDATES // steps))

    def backwards(self, done: int, most: int) -> tuple[Columns, np.ndarray | None]:
        """The next few steps, after `done` have been taken in passes from the log's end to its start."""
        last = (-1 - done) % self._ends[-1]
        piece = bisect.bisect_right(self._ends, last) - 1
        (columns, masks), last = self._pieces[piece], last - self._ends[piece]
        rows = np.arange(last, max(-1, last - min(most, _PIECE)), -1)
        return tuple(column[rows] for column in columns), None if masks is None else masks[rows]

    def solve(self, values: np.ndarray, rewards: np.ndarray, allowed: np.ndarray, gamma: float) -> np.ndarray:
        """Value iteration on the log's own transitions. All arrays are [states, actions]; other pairs keep `values`."""
        from scipy import sparse  # slow to import, and most tables never need it

        states, actions, _, following, terminated = map(
            np.concatenate, zip(*(each for each, _ in self._pieces), strict=True)
        )
        pairs, rows, tries = np.unique(states * values.shape[1] + actions, return_inverse=True, return_counts=True)
        reached, columns = np.unique(np.where(allowed[following].any(1), following, states), return_inverse=True)
        chances = sparse.csr_array((~terminated / tries[rows], (rows, columns)), (len(pairs), len(reached)))
        solved, paid, barred = values.copy(), rewards.flat[pairs], np.where(allowed[reached], 0, -np.inf)
        for _ in range(_MOST_SWEEPS):
            before = solved.flat[pairs]
            solved.flat[pairs] = after = paid + gamma * (chances @ (solved[reached] + barred).max(1))
            if abs(after - before).max() <= _SETTLED * abs(after).max():
                break
        return solved
