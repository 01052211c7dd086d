"""One named agent: its stored versions, the policies loaded from them, and its learner."""

import logging
import threading
import time
import weakref
from collections import deque
from functools import partial

import torch
from filelock import BaseFileLock

from agentd.hosting.catalogue import Catalogue
from agentd.hosting.descriptions import describe
from agentd.hosting.designs import design
from agentd.hosting.references import Selector
from agentd.hosting.resources import Budget
from agentd.hosting.store import LEARNER, POLICY, Store
from agentd.hosting.training import Background, Lockstep
from agentd.learners.base import Policy
from agentd_client import limits
from agentd_client.errors import AgentError, Damaged, Diverged, InvalidInput, NotFound
from agentd_client.layout import ActionLayout, Layout
from agentd_client.records import AgentInfo, AgentSummary, Stats

log = logging.getLogger(__name__)

# A client that opens a stream for each episode should not cause a save for each.
_IDLE_SECONDS = 1.0
_RETRY_SECONDS = 10.0


class HostedAgent:
    """Nothing is loaded until it is needed. Reading never waits for a save."""

    def __init__(self, name: str, store: Store, device: torch.device, budget: Budget, shipped: bool) -> None:
        self.name, self.store, self.shipped = name, store, shipped
        self._device, self._budget = device, budget
        self._known = (store.stamp(name), store.catalogue(name))
        self.id, self.spec = self._known[1].id, self._known[1].spec
        try:
            self.layout, self.actions = (
                Layout(self.spec.observation_space),
                ActionLayout(self.spec.action_space),
            )
            self.design = design(self.spec)
        except InvalidInput as error:
            raise Damaged(f"the stored definition of {name} is not valid: {error}") from None
        self.policy_bytes = self.design.policy_bytes
        # Bounds what a batch makes the host hold and send back.
        part = self.actions.part
        row_bytes = max(self.layout.row_bytes, part.size * part.dtype.itemsize, self.actions.choices)
        self.most_rows = min(limits.ACT_ROWS, limits.MESSAGE_BYTES // row_bytes)

        self._loading = threading.Lock()
        self._policies: weakref.WeakValueDictionary[int, Policy] = weakref.WeakValueDictionary()
        self._last_loaded: deque[Policy] = deque(maxlen=3)

        self._writing = threading.RLock()
        self.training: Lockstep | None = None
        self._writer_lock: BaseFileLock | None = None
        self._learners: set[object] = set()
        self._failure: AgentError | None = None
        self._trained_from = -1
        self._saved_at = self._idle_since = self._retry_at = 0.0

    def catalogue(self) -> Catalogue:
        """As it is on disk now, whichever process changed it."""
        (known_stamp, catalogue), stamp = self._known, self.store.stamp(self.name)
        if stamp is None or stamp != known_stamp:
            catalogue = self.store.catalogue(self.name, catalogue)
            if catalogue.id != self.id:
                raise NotFound(f"{self.name} was deleted, and another agent has its name; open that one")
            self._known = (stamp, catalogue)
        return catalogue

    def unsaved(self) -> Lockstep | None:
        """The learner, if it is ahead of the store."""
        training = self.training
        return training if training and training.active and training.unsaved and not training.failure else None

    def resolve(self, selector: Selector) -> tuple[Catalogue, int | Lockstep]:
        # In this order, a save between the two lines cannot hide the newest weights.
        training, catalogue = self.unsaved(), self.catalogue()
        return catalogue, training if training and catalogue.follows_learner(selector) else catalogue.resolve(selector)

    def policy(self, selector: Selector) -> Policy:
        """Weights that never change."""
        catalogue, source = self.resolve(selector)
        if isinstance(source, Lockstep):
            return source.snapshot()
        return self._policies.get(source) or self._load_policy(catalogue, source)

    def stats(self, selector: Selector) -> Stats:
        self._await_updates()
        return _stats(*self.resolve("latest" if selector == "served" else selector))

    def info(self, selector: Selector) -> AgentInfo:
        self._await_updates()
        catalogue, source = self.resolve(selector)
        return AgentInfo(
            name=self.name,
            spec=self.spec,
            version=None if isinstance(source, Lockstep) else source,
            stats=_stats(catalogue, source),
            versions=[version.info(number) for number, version in catalogue.versions.items()],
            published=catalogue.published,
            best=catalogue.best,
            shipped=self.shipped,
            description=describe(self.design.policy_type, self.design.blueprint),
        )

    def summary(self) -> AgentSummary:
        catalogue, source = self.resolve("latest")
        self.store.verify(catalogue, catalogue.newest, POLICY)
        if source == catalogue.newest and self.store.has_learner(catalogue, catalogue.newest):
            self.store.verify(catalogue, catalogue.newest, LEARNER, size_only=True)
        env, steps = self.spec.labels.get("env", ""), _stats(catalogue, source).steps
        return AgentSummary(
            self.name, self.spec.algorithm, env, steps, catalogue.newest, catalogue.published, self.shipped
        )

    def begin_learning(self, owner: object) -> Lockstep:
        """Takes the writer's lock, and holds it until every owner has ended and all is saved."""
        with self._writing:
            self._discard_if_failed()
            self._failure = None
            if self._writer_lock is None:
                self._writer_lock = self.store.lock_writer(self.name)
                self._saved_at = time.monotonic()
            try:
                catalogue = self.catalogue()
                # Between writer's locks, another process may have trained it further.
                if self.training is None or (not self.training.active and self._trained_from != catalogue.newest):
                    self.training = None
                    self.training, self._trained_from = self._load_learner(catalogue), catalogue.newest
            except BaseException:
                if self.training is None or not self.training.active:
                    self._unlock()
                raise
            self.training.activate()
            self._learners.add(owner)
            return self.training

    def end_learning(self, owner: object) -> None:
        """Never blocks: `maintain` does the rest."""
        self._idle_since = time.monotonic()
        self._learners.discard(owner)

    def save(self, score: float | None, kept: bool) -> int:
        with self._writing:
            self._discard_if_failed()
            if failure := self._failure:
                self._failure = None
                raise failure
            owner = object()
            try:
                return self._save(self.begin_learning(owner), score, kept)
            finally:
                self._learners.discard(owner)
                self._rest_if_idle()

    def maintain(self, save_every: float) -> None:
        """Saves on the timer, and lets go of the writer's lock once the last learning stream has gone."""
        if self._writer_lock is None or not self._writing.acquire(blocking=False):
            return
        try:
            self._discard_if_failed()
            now, training = time.monotonic(), self.training
            if training and training.active and now >= self._retry_at:
                if not self._learners:
                    training.finish_step()  # for a client that left in the middle of one
                idle = not self._learners and now - self._idle_since > _IDLE_SECONDS and not training.stats().lag
                if training.unsaved and (idle or now - self._saved_at > save_every):
                    self._retry_at = now + _RETRY_SECONDS
                    self._save(training, None, kept=False)
                self._rest_if_idle()
        finally:
            self._writing.release()

    def close(self) -> None:
        with self._writing:
            try:
                if training := self.unsaved():
                    self._save(training, None, kept=False)
            except Diverged:
                pass  # already logged, and nothing of it is worth keeping
            finally:
                self.discard_learner()

    def discard_learner(self) -> None:
        with self._writing:
            if self.training:
                self.training.deactivate()
            self.training = None
            self._learners.clear()
            self._unlock()

    def unload(self) -> None:
        """Frees the memory that no stream is using."""
        self._last_loaded.clear()
        if self._writing.acquire(blocking=False):
            if self._writer_lock is None:
                self.training = None
            self._writing.release()

    def _discard_if_failed(self) -> None:
        """Keeps the failure for the next `save`: after a run's last step, nothing else would report it."""
        if self.training and self.training.failure:
            self._failure = self.training.failure
            self.discard_learner()

    def _await_updates(self) -> None:
        if training := self.training:
            training.await_updates()

    def _save(self, training: Lockstep, score: float | None, kept: bool) -> int:
        started = time.monotonic()
        number = training.save(partial(self.store.add_version, self.catalogue(), score=score, kept=kept))
        self._trained_from, self._saved_at, self._retry_at = number, time.monotonic(), 0.0
        seconds = round(self._saved_at - started, 3)
        log.info("saved", extra={"agent": self.name, "version": number, "kept": kept, "seconds": seconds})
        return number

    def _rest_if_idle(self) -> None:
        if not self._learners and self.training and self.training.deactivate(unless_unsaved=True):
            self._unlock()

    def _unlock(self) -> None:
        if self._writer_lock:
            self._writer_lock.release()
        self._writer_lock = None

    def _load_policy(self, catalogue: Catalogue, number: int) -> Policy:
        with self._loading:
            if policy := self._policies.get(number):
                return policy
            make = partial(self.design.policy_type, self.design.blueprint, self._device)
            policy = self._budget.build(make, self.policy_bytes)
            with self.store.policy(catalogue, number) as saved:
                policy.load(saved)
            # Any compiling happens here, and not in a step that a daemon runs on its event loop.
            policy.act([part.starts.astype(part.dtype)[None] for part in self.layout.parts], None)
            self._policies[number] = policy
            self._last_loaded.append(policy)
            return policy

    def _load_learner(self, catalogue: Catalogue) -> Lockstep:
        learner_type, blueprint = self.design.learner_type, self.design.blueprint
        assert learner_type
        number, settings = catalogue.newest, blueprint.settings
        stats, values = catalogue.versions[number].stats, catalogue.versions[number].learner or {}
        learner = self._budget.build(partial(learner_type, blueprint, self._device), self.design.learner_bytes)
        with self.store.policy(catalogue, number) as saved:
            learner.adopt(saved, stats.steps, stats.updates)
        if self.store.has_learner(catalogue, number):
            with self.store.learner(catalogue, number) as state:
                learner.restore(*state)
        budget, size = self._budget, self.policy_bytes
        arguments = (
            self.name,
            learner,
            stats,
            values.get("returns", []),
            lambda policy: budget.build(policy.snapshot, size),
        )
        log.info("learner loaded", extra={"agent": self.name, "version": number, "steps": stats.steps})
        if settings.pacing == "background":
            return Background(*arguments, max_lag=settings.max_lag)
        return Lockstep(*arguments)


def _stats(catalogue: Catalogue, source: int | Lockstep) -> Stats:
    return source.stats() if isinstance(source, Lockstep) else catalogue.versions[source].stats
