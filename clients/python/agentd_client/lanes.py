"""The rules of a stream's steps, which a host and a local stream both apply."""

import math

from agentd_client import limits
from agentd_client.errors import InvalidInput, LimitExceeded, WrongState
from agentd_client.layout import FLOAT32_MAX, ActionLayout
from agentd_client.records import START, STEP, TERMINATED, TRUNCATED, Step


class Lanes:
    """Which of a stream's lanes have an episode running."""

    def __init__(self, count: int, actions: ActionLayout, uploading: bool = False) -> None:
        self._count, self._actions, self._uploading = count, actions, uploading
        self._running: set[int] = set()

    def take(self, step: Step) -> bool:
        """Follows a step, or refuses it and changes nothing. Returns whether it only carries on running episodes."""
        lanes, events, observations, rewards, masks, taken_actions, _ = step
        rows = len(observations[0])
        if not rows == len(lanes) == len(events) == len(rewards):
            counts = f"{len(lanes)} lanes, {len(events)} events and {len(rewards)} rewards"
            raise InvalidInput(f"{rows} observations came with {counts}")
        if rows > limits.STEP_ROWS:
            raise LimitExceeded(f"a step may have at most {limits.STEP_ROWS:,} rows")
        # Their norm bounds every reward, in one call.
        if not math.hypot(*rewards) <= FLOAT32_MAX:
            for reward in rewards:
                if not abs(reward) <= FLOAT32_MAX:
                    raise InvalidInput(f"reward is {reward}; it must be finite and within float32's range")
        if self._uploading and taken_actions is None:
            raise InvalidInput("an upload needs the actions that were taken")
        if masks is not None:
            self._actions.require_an_action(masks, [event == TERMINATED for event in events])
        # Most steps have a STEP row for each of some running lanes, and need no look at each row.
        if events.count(STEP) == rows == len(self._running.intersection(lanes)):
            return True
        self._start_and_end(step)
        return False

    def abandon(self, step: Step) -> None:
        """After a failure halfway through a step, ends its episodes, so that a retry learns nothing twice."""
        self._running.difference_update(step.lanes)

    def _start_and_end(self, step: Step) -> None:
        running: dict[int, bool] = {}
        for lane, event in zip(step.lanes, step.events, strict=True):
            if not 0 <= lane < self._count:
                raise InvalidInput(f"there is no lane {lane} in a stream of {self._count}")
            if not START <= event <= TRUNCATED:
                raise InvalidInput("each row's event must be START, STEP, TERMINATED or TRUNCATED")
            if running.get(lane) and not self._uploading:
                raise InvalidInput(f"lane {lane} has a row after one that asks for an action")
            if event != START and not running.get(lane, lane in self._running):
                raise WrongState("step came before start: no episode is running")
            running[lane] = event <= STEP
        self._running.update(running)
        self._running.difference_update([lane for lane, is_running in running.items() if not is_running])
