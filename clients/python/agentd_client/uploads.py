"""Whole episodes, checked, as the steps of a stream."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from agentd_client import limits
from agentd_client.errors import InvalidInput
from agentd_client.layout import FLOAT32_MAX, ActionLayout, Layout, Observations, to_rewards
from agentd_client.masks import read_masks
from agentd_client.records import Episode, Event, Step


class Rows(NamedTuple):
    """A `Step` of one lane, in arrays, which take far less memory than its lists."""

    events: np.ndarray
    observations: Observations
    rewards: np.ndarray
    masks: np.ndarray | None
    taken_actions: np.ndarray

    def steps(self, size: int) -> Iterator[Step]:
        for piece in (slice(start, start + size) for start in range(0, len(self.events), size)):
            events, masks = self.events[piece].tolist(), None if self.masks is None else self.masks[piece]
            observations, rewards = [array[piece] for array in self.observations], self.rewards[piece].tolist()
            yield Step([0] * len(events), events, observations, rewards, masks, self.taken_actions[piece])


def row_bytes(layout: Layout, actions: ActionLayout) -> int:
    return layout.row_bytes + 8 * actions.part.size + actions.choices


def most_rows(layout: Layout, actions: ActionLayout) -> int:
    """That one step may have."""
    return max(1, min(limits.STEP_ROWS, limits.MESSAGE_BYTES // 2 // row_bytes(layout, actions)))


def checked(episode: Episode, layout: Layout, action_layout: ActionLayout) -> Rows | None:
    """None if it has no step. The arrays are copies, so whoever made the episode may reuse its own."""
    observations = [array.copy() for array in layout.pack(episode.observations)]
    rewards = np.array([0.0, *to_rewards(episode.rewards)])
    rows = len(rewards)
    if len(observations[0]) != rows:
        raise InvalidInput(f"an episode with {rows - 1} rewards needs {rows} observations, not {len(observations[0])}")
    if not (is_good := abs(rewards) <= FLOAT32_MAX).all():
        raise InvalidInput(f"reward is {rewards[~is_good][0]}; it must be finite and within float32's range")
    actions = action_layout.pack(episode.actions, rows - 1)
    masks = read_masks(action_layout, episode.masks, rows)
    action_layout.require_an_action(None if masks is None else masks[: rows - bool(episode.terminated)])
    if rows == 1:
        return None
    events = np.full(rows, Event.STEP, np.int8)
    events[0], events[-1] = Event.START, Event.after_step(episode.terminated, True)
    return Rows(events, observations, rewards, masks, np.concatenate([actions[:1], actions]))


def checked_log(episodes: Iterable[Episode], layout: Layout, actions: ActionLayout) -> tuple[list[Rows], int]:
    """The rows, with short episodes joined so that they travel together, and the number of transitions."""
    log: list[Rows] = []
    waiting: list[Rows] = []
    size, steps, joined_steps = most_rows(layout, actions), 0, 0
    for number, episode in enumerate(episodes, 1):
        try:
            rows = checked(Episode(*episode), layout, actions)
        except InvalidInput as error:
            raise InvalidInput(f"episode {number:,} of the log: {error}") from None
        if rows is None:
            continue
        if waiting and (steps - joined_steps >= size or (rows.masks is None) != (waiting[0].masks is None)):
            log.append(_joined(waiting))
            waiting, joined_steps = [], steps
        waiting.append(rows)
        steps += len(rows.events) - 1
    return [*log, _joined(waiting)] if waiting else log, steps


def _joined(episodes: list[Rows]) -> Rows:
    events, observations, rewards, masks, actions = zip(*episodes, strict=True)
    return Rows(
        np.concatenate(events),
        [np.concatenate(part) for part in zip(*observations, strict=True)],
        np.concatenate(rewards),
        None if masks[0] is None else np.concatenate(masks),
        np.concatenate(actions),
    )
