"""A local stream's steps, joined into batches that can each follow a gap."""

from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np

from agentd_client.layout import ActionLayout, Layout
from agentd_client.records import START, STEP, Step


class Batch(NamedTuple):
    number: int
    resumption: Step
    """Starts the episodes that were running before it, for a host that has not seen them."""
    step: Step

    @property
    def rows(self) -> int:
        return len(self.step.events)

    @property
    def transitions(self) -> int:
        return self.rows - self.step.events.count(START)


class Batcher:
    def __init__(self, lanes: int, layout: Layout, actions: ActionLayout) -> None:
        self.rows = 0
        self._actions, self._numbers = actions, count()
        self._steps: list[Step] = []
        self._is_running = np.zeros(lanes, bool)
        self._newest = [np.zeros((lanes, *part.shape), part.dtype) for part in layout.parts]

    def add(self, step: Step) -> None:
        self._steps.append(step)
        self.rows += len(step.lanes)

    def seal(self) -> Batch:
        """The steps since the last call, which may be none."""
        resumption = self._starts(np.flatnonzero(self._is_running))
        step = self._joined([self._starts(np.empty(0, int)), *self._steps])
        self._steps, self.rows = [], 0
        self._is_running[step.lanes] = np.less_equal(step.events, STEP)
        for newest, array in zip(self._newest, step.observations, strict=True):
            newest[step.lanes] = array
        return Batch(next(self._numbers), resumption, step)

    def _starts(self, lanes: np.ndarray) -> Step:
        rows, observations = len(lanes), [array[lanes] for array in self._newest]
        taken = self._actions.placeholders(rows)
        return Step(lanes.tolist(), [START] * rows, observations, [0.0] * rows, None, taken, range(rows))

    def _joined(self, steps: list[Step]) -> Step:
        lanes, events, observations, rewards, masks, taken, foreign = zip(*steps, strict=True)
        flags, choices = None, self._actions.choices
        if any(own is not None for own in masks):
            pairs = zip(masks, map(len, lanes), strict=True)
            flags = np.concatenate([np.ones((rows, choices), bool) if own is None else own for own, rows in pairs])
        parts = [np.concatenate(part) for part in zip(*observations, strict=True)]
        starts = accumulate(map(len, lanes), initial=0)
        rows = [start + row for own, start in zip(foreign, starts, strict=False) for row in own]
        return Step(_flat(lanes), _flat(events), parts, _flat(rewards), flags, np.concatenate(taken), rows)


def _flat(lists: tuple[list[Any], ...]) -> list[Any]:
    return [item for each in lists for item in each]
