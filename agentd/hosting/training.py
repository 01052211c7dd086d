"""A learner in memory, and the two ways of pacing its updates against its clients' steps."""

import contextlib
import ctypes
import logging
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from agentd.hosting.failures import typed
from agentd.hosting.formats import Checkpoint, Version
from agentd.hosting.returns import Outcomes, Returns
from agentd.learners.base import Learner, Policy, Transitions
from agentd.learners.passes import between_kernels
from agentd_client.errors import AgentError, Diverged, WrongState
from agentd_client.layout import Observations
from agentd_client.records import Stats

log = logging.getLogger(__name__)

Copy = Callable[[Policy], Policy]
Result = TypeVar("Result")

_READER_SECONDS = 2
_COUNTS = "steps", "updates", "episodes", "skipped_updates"


class _FairLock:
    """Python's locks are unfair; without the turnstile, a busy learner would starve its own saves."""

    def __init__(self) -> None:
        self._turnstile, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._turnstile:
            self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class Lockstep:
    """A step's updates run after its actions are chosen and before all else, so a run repeats exactly.

    A daemon can then answer first, and update while the client steps its simulator.
    """

    def __init__(self, name: str, learner: Learner, saved: Version, copy: Copy) -> None:
        self.name, self.learner = name, learner
        self.identity = object()
        """Stands for its unsaved weights, without keeping it in memory."""
        self._first = stats = saved.stats
        self.failure: AgentError | None = None
        self.active = False
        self._copy = copy
        self._steps = self._saved_steps = stats.steps
        self._saved_updates = stats.updates
        self._episodes, self._skipped, self._due = stats.episodes, stats.skipped_updates, 0
        self._due_after_acting = 0
        self._unreported: Exception | None = None
        self._updated = threading.Event()
        self._updated.set()
        self._returns = Returns(saved)
        self._snapshot: Policy | None = None
        self._lock = _FairLock()

    @property
    def unsaved(self) -> bool:
        return (self._steps, self.learner.updates) != (self._saved_steps, self._saved_updates)

    def answers_at_once(self) -> bool:
        return False

    def activate(self) -> None:
        self.active = True

    def feed(self, transitions: Transitions, outcomes: Outcomes, *, wait: bool, acts_next: bool) -> None:
        """`wait` is for its updates, under any pacing."""
        self._exclusively(self._learn, transitions, outcomes, acts_next)
        if wait:
            self._exclusively(self._run_due_and_report)

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return self._exclusively(self._explore, observations, masks)

    def finish_step(self) -> None:
        """Runs the updates of the steps answered so far. If they fail, the next step is told."""
        if self._due:
            with contextlib.suppress(AgentError):
                self._exclusively(self._run_due)

    def await_updates(self) -> None:
        """Waits for those of the steps answered so far, but not so long that a slow learner cannot be watched."""
        self._updated.wait(_READER_SECONDS)

    def snapshot(self) -> Policy:
        return self._snapshot or self._exclusively(self._take_snapshot, needs_active=False)

    def stats(self) -> Stats:
        """The learner's progress."""
        return Stats(
            steps=self._steps,
            updates=self.learner.updates,
            episodes=self._episodes,
            recent_return=self._returns.recent,
            lag=self._due,
            skipped_updates=self._skipped,
            **self.learner.diagnostics(),
        )

    def version_stats(self) -> Stats:
        """What its weights of this moment can claim."""
        return replace(self.stats(), recent_return=self._returns.earned)

    def work_done(self) -> Counter[str]:
        """Since it was loaded."""
        now = self.stats()
        return Counter({count: getattr(now, count) - getattr(self._first, count) for count in _COUNTS})

    def save(self, write: Callable[[Checkpoint], Result]) -> Result:
        """Hands `write` the live arrays, with the learner held still: a copy would double its memory."""
        return self._exclusively(self._write, write)

    def deactivate(self, *, unless_unsaved: bool = False) -> bool:
        """Refuses further steps. Returns whether it did."""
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

    def _write(self, write: Callable[[Checkpoint], Result]) -> Result:
        stats, returns = self._settle()
        arrays, values = self.learner.state()
        written = write(Checkpoint(self.learner.policy.arrays(), stats, arrays, values | returns))
        self._saved_steps, self._saved_updates = stats.steps, stats.updates
        return written

    def _settle(self) -> tuple[Stats, dict[str, Any]]:
        """The counts that match what the learner holds."""
        self._run_due()
        return self.version_stats(), self._returns.state()

    def _count(self, transitions: Transitions, outcomes: Outcomes) -> None:
        self._steps += len(transitions.rewards)
        self._episodes += outcomes.episodes
        self._returns.add(outcomes)

    def _check(self, needs_active: bool = True) -> None:
        if self.failure:
            raise type(self.failure)(*self.failure.args)
        if needs_active and not self.active:
            raise WrongState(f"{self.name} has stopped learning: it was deleted, or its host is closing")

    def _exclusively(self, work: Callable[..., Result], *arguments: Any, needs_active: bool = True) -> Result:
        """Runs `work` with the learner to itself."""
        with self._lock:
            self._check(needs_active)
            try:
                return work(*arguments)
            except Diverged as error:
                self.failure = Diverged(
                    f"training of {self.name} stopped at step {self._steps:,}: {error}. Its last saved version "
                    "stays; try a lower learning_rate"
                )
                log.error("diverged", extra={"agent": self.name, "reason": str(error)})
                raise Diverged(*self.failure.args) from None


class Background(Lockstep):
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

    def feed(self, transitions: Transitions, outcomes: Outcomes, *, wait: bool, acts_next: bool) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._queued_bytes < self._QUEUE_BYTES or self._stopped())
            self._check()
            self._count(transitions, outcomes)
            self._queue.append(transitions)
            self._queued_bytes += self._ENTRY_BYTES + 2 * sum(part.nbytes for part in transitions.observations)
            self._changed.notify_all()
            if wait:
                self._changed.wait_for(lambda: not self._queue or self._stopped())
                updates = self.learner.updates + self._due
                self._changed.wait_for(lambda: not self._due or self.learner.updates >= updates or self._stopped())

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        self._check()
        with self._acting_lock:
            return self.learner.explore(self._acting, observations, masks)

    def finish_step(self) -> None:
        """Nothing waits for the thread."""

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

    def _stopped(self) -> bool:
        return bool(self.failure) or not self.active

    def _settle(self) -> tuple[Stats, dict[str, Any]]:
        with self._changed:
            self._drain()
            return replace(self.version_stats(), lag=0), self._returns.state()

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
            self.learner.update(times)
            with self._acting_lock:
                self._acting, self._snapshot = self._acting.caught_up(self.learner.policy), None
            with self._changed:
                self._due -= times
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
