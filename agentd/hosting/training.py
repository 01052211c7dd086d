"""A learner in memory: its counts, its saves and its lock. `pacing` decides when it updates."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from agentd.hosting.returns import Outcomes, Returns
from agentd.learners.base import Learner, Policy
from agentd.replay.transitions import Transitions
from agentd.store.formats import Checkpoint, Version
from agentd_client.errors import AgentError, Diverged, Unreachable, WrongState
from agentd_client.layout import Observations
from agentd_client.records import Stats

log = logging.getLogger(__name__)

Copy = Callable[[Policy], Policy]

_COUNTS = "steps", "updates", "episodes", "skipped_updates"
_PRETRAINING_SECONDS = 0.5
_LOCAL_STREAMS = 1024


class _FairLock:
    """Python's locks are unfair; without the turnstile, a busy learner would starve its own saves."""

    def __init__(self) -> None:
        self._turnstile, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._turnstile:
            self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class Training(ABC):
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
        self._returns = Returns(saved)
        self._local_steps = OrderedDict[str, int]((saved.learner or {}).get("local_steps", {}))
        self._snapshot: Policy | None = None
        self._lock = _FairLock()

    @abstractmethod
    def answers_at_once(self) -> bool: ...

    @abstractmethod
    def feed(self, transitions: Transitions, outcomes: Outcomes, *, wait: float, acts_next: bool) -> None:
        """Gives its updates up to `wait` seconds of processor time. In lockstep, any wait is for them all."""

    @abstractmethod
    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray: ...

    @abstractmethod
    def snapshot(self) -> Policy: ...

    @abstractmethod
    def deactivate(self, *, unless_unsaved: bool = False) -> bool:
        """Refuses further steps. Returns whether it did."""

    @abstractmethod
    def _settle(self) -> tuple[Stats, dict[str, Any]]:
        """The counts that match what the learner holds."""

    def finish_step(self) -> None:  # noqa: B027 (only lockstep has work left)
        """Runs the updates of the steps answered so far. If they fail, the next step is told."""

    def await_updates(self) -> None:  # noqa: B027
        """Waits for those of the steps answered so far, but not so long that a slow learner cannot be watched."""

    @property
    def unsaved(self) -> bool:
        return (self._steps, self.learner.updates) != (self._saved_steps, self._saved_updates)

    def activate(self) -> None:
        self.active = True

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

    def local_steps(self, local_id: int) -> int:
        """How many it holds from one local stream."""
        return self._local_steps.get(str(local_id), 0)

    def keep(self, transitions: Transitions, outcomes: Outcomes) -> None:
        """Takes in part of a log, which makes no update due."""
        self._exclusively(self._keep, transitions, outcomes)

    def pretrain(self, done: int, total: int) -> tuple[int, int]:
        """Makes a moment's worth of the updates from `done` to `total`. Returns both, as they then stand."""
        return self._exclusively(self._pretrain, done, total)

    def _keep(self, transitions: Transitions, outcomes: Outcomes) -> None:
        self._settle()
        self._count(transitions, outcomes)
        self.learner.keep(transitions)
        self._weights_changed()

    def _pretrain(self, done: int, total: int) -> tuple[int, int]:
        self._settle()
        if not (usual := self.learner.pretraining_updates()):
            raise WrongState(f"{self.name} has no log to learn from; give it episodes with at least one step")
        total, deadline = total or usual, time.monotonic() + _PRETRAINING_SECONDS
        self._returns.add(Outcomes(0, [], has_others_actions=True))
        try:
            while done < total and time.monotonic() < deadline:
                done += self.learner.pretrain(done, total)
        finally:
            self._weights_changed()
        return done, total

    def _weights_changed(self) -> None:
        self._snapshot = None

    def save[Result](self, write: Callable[[Checkpoint], Result]) -> Result:
        """Hands `write` the live arrays, with the learner held still: a copy would double its memory."""
        return self._exclusively(self._write, write)

    def _write[Result](self, write: Callable[[Checkpoint], Result]) -> Result:
        stats, tallies = self._settle()
        arrays, values = self.learner.state()
        written = write(Checkpoint(self.learner.policy.arrays(), stats, arrays, values | tallies))
        self._saved_steps, self._saved_updates = stats.steps, stats.updates
        return written

    def _tallies(self) -> dict[str, Any]:
        """What a save keeps of `_count`, besides the stats."""
        return self._returns.state() | ({"local_steps": dict(self._local_steps)} if self._local_steps else {})

    def _count_local(self, local_id: int, before: int, steps: int) -> None:
        # A client that gave up on a stream sends its last steps again, and both may arrive.
        if self.local_steps(local_id) != before:
            raise Unreachable("another stream has sent steps under this local_id; open again")
        counts = self._local_steps
        counts[str(local_id)] = before + steps
        counts.move_to_end(str(local_id))
        if len(counts) > _LOCAL_STREAMS:
            counts.popitem(last=False)

    def _count(self, transitions: Transitions, outcomes: Outcomes) -> None:
        if outcomes.local:
            self._count_local(*outcomes.local, len(transitions.rewards))
        self._steps += len(transitions.rewards)
        self._episodes += outcomes.episodes
        self._returns.add(outcomes)

    def _check(self, needs_active: bool = True) -> None:
        if self.failure:
            raise type(self.failure)(*self.failure.args)
        if needs_active and not self.active:
            raise WrongState(f"{self.name} has stopped learning: it was deleted, or its host is closing")

    def _exclusively[Result](self, work: Callable[..., Result], *arguments: Any, needs_active: bool = True) -> Result:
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
