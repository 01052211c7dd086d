"""The two ways of pacing a learner's updates against its clients' steps."""

import contextlib
import ctypes
import logging
import threading
import time
from dataclasses import replace
from typing import Any

import numpy as np

from agentd.hosting.failures import typed
from agentd.hosting.returns import Outcomes
from agentd.hosting.training import Training
from agentd.learners.base import Policy
from agentd.networks.fast import between_kernels
from agentd.replay.transitions import Transitions
from agentd_client.errors import AgentError, Diverged
from agentd_client.layout import Observations
from agentd_client.records import Stats

log = logging.getLogger(__name__)

_READER_SECONDS = 2


class Lockstep(Training):
    """A step's updates run after its actions are chosen and before all else, so a run repeats exactly.

    A daemon can then answer first, and update while the client steps its simulator.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._due_after_acting = 0
        self._unreported: Exception | None = None
        self._updated = threading.Event()
        self._updated.set()

    def answers_at_once(self) -> bool:
        return False

    def feed(self, transitions: Transitions, outcomes: Outcomes, *, wait: float, acts_next: bool) -> None:
        self._exclusively(self._learn, transitions, outcomes, acts_next)
        if wait:
            self._exclusively(self._run_due_and_report)

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return self._exclusively(self._explore, observations, masks)

    def finish_step(self) -> None:
        if self._due:
            with contextlib.suppress(AgentError):
                self._exclusively(self._run_due)

    def await_updates(self) -> None:
        self._updated.wait(_READER_SECONDS)

    def snapshot(self) -> Policy:
        return self._snapshot or self._exclusively(self._take_snapshot, needs_active=False)

    def deactivate(self, *, unless_unsaved: bool = False) -> bool:
        with self._lock:
            self.active = self.active and unless_unsaved and self.unsaved
            return not self.active

    def _learn(self, transitions: Transitions, outcomes: Outcomes, acts_next: bool) -> None:
        self._run_due_and_report()
        self._count(transitions, outcomes)
        self._snapshot = None
        if acts_next:
            # Not yet due, or a save or a reader that came in between would change the actions.
            self._due_after_acting += self.learner.observe(transitions)
        else:
            self._owe(self.learner.observe(transitions))

    def _explore(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        self._run_due()
        actions = self.learner.explore(self.learner.policy, observations, masks)
        self._owe(self._due_after_acting)
        self._due_after_acting = 0
        return actions

    def _owe(self, updates: int) -> None:
        if updates:
            self._updated.clear()
            self._due, self._snapshot = updates, None

    def _run_due(self) -> None:
        if not self._due:
            return
        try:
            self.learner.update(self._due)
        except Diverged:
            raise
        except Exception as error:
            # Such as a full GPU. What has been learned is still good, and must not be kept from a save.
            log.exception("update failed", extra={"agent": self.name})
            self._unreported = error
        finally:
            self._due = 0
            self._updated.set()

    def _run_due_and_report(self) -> None:
        self._run_due()
        error, self._unreported = self._unreported, None
        if error:
            raise error

    def _take_snapshot(self) -> Policy:
        self._run_due()
        self._snapshot = self._copy(self.learner.policy)
        return self._snapshot

    def _settle(self) -> tuple[Stats, dict[str, Any]]:
        self._run_due()
        return self.version_stats(), self._tallies()


class Background(Training):
    """Steps queue up for a thread that updates, and actions come from its last whole set of weights.

    Updates that would put it more than `max_lag` behind are skipped; every transition is still kept.
    """

    # Only a long save fills the queue, and steps then wait.
    _QUEUE_BYTES, _ENTRY_BYTES = 64 * 2**20, 2048

    def __init__(self, *arguments: Any, max_lag: int) -> None:
        super().__init__(*arguments)
        self._max_lag = max_lag
        self._queue: list[Transitions] = []
        self._queued_bytes = 0
        self._worked = 0.0
        """Seconds of processor time in updates."""
        self._changed = threading.Condition()
        self._acting_lock = threading.Lock()
        self._acting = self.learner.policy.snapshot()
        self._worker: threading.Thread | None = None

    def answers_at_once(self) -> bool:
        return self._queued_bytes < self._QUEUE_BYTES // 2

    def activate(self) -> None:
        if not self.active:
            super().activate()
            self._worker = threading.Thread(target=self._work, name=f"learner-{self.name}", daemon=True)
            self._worker.start()

    def feed(self, transitions: Transitions, outcomes: Outcomes, *, wait: float, acts_next: bool) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._queued_bytes < self._QUEUE_BYTES or self._stopped())
            self._check()
            self._count(transitions, outcomes)
            self._queue.append(transitions)
            self._queued_bytes += self._ENTRY_BYTES + 2 * sum(part.nbytes for part in transitions.observations)
            self._changed.notify_all()
            if wait:
                self._changed.wait_for(lambda: not self._queue or self._stopped())
                updates, worked = self.learner.updates + self._due, self._worked + wait
                self._changed.wait_for(
                    lambda: not self._due or self.learner.updates >= updates or self._worked > worked or self._stopped()
                )

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        self._check()
        with self._acting_lock:
            return self.learner.explore(self._acting, observations, masks)

    def snapshot(self) -> Policy:
        self._check(needs_active=False)
        with self._acting_lock:
            self._snapshot = self._snapshot or self._copy(self._acting)
            return self._snapshot

    def deactivate(self, *, unless_unsaved: bool = False) -> bool:
        with self._lock, self._changed:
            self.active = self.active and unless_unsaved and (self.unsaved or self._due > 0)
            self._changed.notify_all()
        if not self.active and self._worker:
            self._worker.join()
        return not self.active

    def _weights_changed(self) -> None:
        with self._acting_lock:
            self._acting, self._snapshot = self._acting.caught_up(self.learner.policy), None

    def _stopped(self) -> bool:
        return bool(self.failure) or not self.active

    def _settle(self) -> tuple[Stats, dict[str, Any]]:
        with self._changed:
            self._drain()
            return replace(self.version_stats(), lag=0), self._tallies()

    def _drain(self) -> None:
        """Needs both the learner's lock and `_changed`."""
        while self._queue:
            due = self._due + self.learner.observe(self._queue.pop(0))
            self._due, self._skipped = min(due, self._max_lag), self._skipped + max(0, due - self._max_lag)
        self._queued_bytes = 0
        self._changed.notify_all()

    def _catch_up(self) -> None:
        """Takes in the queue, and makes a burst of the updates that are due."""
        with self._changed:
            self._drain()
        if times := min(self._due, self.learner.burst):
            started = time.thread_time()
            self.learner.update(times)
            self._weights_changed()
            with self._changed:
                self._due -= times
                self._worked += time.thread_time() - started
                self._changed.notify_all()

    def _work(self) -> None:
        # This thread offers its core between kernels, or a step that wakes there would wait out a time slice.
        # Unlike os.sched_yield in older Pythons, ctypes lets go of the GIL meanwhile.
        between_kernels.set(ctypes.CDLL(None).sched_yield)
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or self._due or self._stopped())
                self._exclusively(self._catch_up)
        except Exception as error:
            if not self._stopped():
                self.failure = typed(error)
                log.exception("learner failed", extra={"agent": self.name})
        finally:
            with self._changed:
                self._changed.notify_all()
