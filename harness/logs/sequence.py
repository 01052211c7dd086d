"""The order of a table's rows, where its episodes end, and whether any row is missing."""

from dataclasses import dataclass

import numpy as np

from harness.logs import cells
from harness.logs.columns import Columns
from harness.logs.tables import Table


@dataclass(frozen=True)
class Clock:
    """A column of step numbers or of times."""

    role: str
    heading: str
    ticks: np.ndarray


class Sequence:
    def __init__(self, table: Table, columns: Columns) -> None:
        self._table = table
        self._episodes = cells.labels(table, columns["episode"]) if "episode" in columns else None
        self._episode_heading = columns.get("episode", [""])[0]
        self._clocks = []
        if names := columns.get("step"):
            self._clocks.append(Clock("step", names[0], cells.counts(table, names[0])))
        if names := columns.get("time"):
            self._clocks.append(Clock("time", names[-1], cells.times(table, names)))
        self.order = self._order()
        """The rows' places in the table, in the order in which they happened."""

    def ends(self, flagged: np.ndarray) -> np.ndarray:
        """Which rows, in `order`, are an episode's last. Raises if a row is missing or repeated between those."""
        ends = flagged | self.changes()
        for clock in self._clocks:
            self._check(clock, ends)
        return ends

    def changes(self) -> np.ndarray:
        """Which rows, in `order`, are followed by another episode's label or by a clock that starts again."""
        changes = np.zeros(len(self.order), bool)
        changes[-1] = True
        if self._episodes is not None:
            changes[:-1] = np.diff(self._episodes[self.order]) != 0
        elif self._clocks:
            ticks = self._clocks[0].ticks[self.order]
            changes[:-1] = (ticks[1:] == ticks.min()) & (np.diff(ticks) < 0)
        return changes

    def _order(self) -> np.ndarray:
        as_written = np.arange(len(self._table.frame))
        episodes = np.zeros_like(as_written) if self._episodes is None else self._episodes
        if self._episodes is None and self._clocks:
            ticks = self._clocks[0].ticks
            if (ticks[1:][np.diff(ticks) < 0] == ticks.min()).all():
                return as_written
        for clock in self._clocks:
            order = np.lexsort((clock.ticks, episodes))
            # A clock that repeats itself starts again in each episode, or else the check for gaps will name the row.
            if ((np.diff(clock.ticks[order]) != 0) | (np.diff(episodes[order]) != 0)).all():
                return order
        if not self._clocks and (returns := np.diff(episodes, prepend=0) < 0).any():
            problem = "that episode had ended, and no step or time column gives the rows' order"
            cells.refuse(self._table.frame[self._episode_heading], returns, problem)
        return np.argsort(episodes, kind="stable")

    def _check(self, clock: Clock, ends: np.ndarray) -> None:
        strides, within = np.diff(clock.ticks[self.order]), ~ends[:-1]
        forward = strides[within & (strides > 0)]
        usual = np.quantile(forward, 0.5, method="lower") if len(forward) else np.inf
        is_late, is_early = strides > 1.5 * usual, strides < 0.5 * usual
        # Beside step numbers, a time may well be coarser than the steps.
        if clock is not self._clocks[0]:
            is_early = strides < 0
        if not (wrong := within & (is_late | is_early)).any():
            return
        at = int(wrong.argmax())
        pair = self._table.frame[clock.heading].iloc[self.order[at : at + 2]]
        before = f"{str(pair.iloc[0])!r:.60} in row {pair.index[0]}"
        if is_late[at]:
            problem = (
                f"that leaves a gap after {before}, of {strides[at] / usual:,.3g} times the usual step. "
                "Add the missing rows, or start another episode there with an episode or truncated column"
            )
        else:
            problem = f"that is not a step after {before}. Remove repeated rows, or tell episodes apart by a column"
        cells.refuse(pair.iloc[1:], np.ones(1), f"{problem}. To ignore this column, pass --column {clock.role}=")
