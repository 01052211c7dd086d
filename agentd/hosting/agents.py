"""One named agent: its stored versions, the policies loaded from them, and its learner."""

import logging
import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from filelock import BaseFileLock

from agentd.hosting.descriptions import describe
from agentd.hosting.devices import Devices
from agentd.hosting.kinds import kind_of, lacking
from agentd.hosting.pacing import Background, Lockstep
from agentd.hosting.resources import Budget
from agentd.hosting.returns import Returns
from agentd.hosting.training import Training
from agentd.learners.base import Policy
from agentd.store.catalogue import Catalogue
from agentd.store.reading import POLICY, Unsupported
from agentd.store.references import Selector
from agentd.store.writing import Store
from agentd_client import limits
from agentd_client.errors import AgentError, Damaged, Diverged, InvalidInput, NotFound
from agentd_client.layout import ActionLayout, Layout
from agentd_client.records import AgentInfo, AgentSummary, Stats

log = logging.getLogger(__name__)

# A client that opens a stream for each episode should not cause a save for each.
_IDLE_SECONDS = 1.0
_RETRY_SECONDS = 10.0
_LISTED_FAULTS = 5


class Player(NamedTuple):
    """Weights that never change, and whose they are."""

    policy: Policy
    version: int | None
    stats: Stats
    identity: Hashable


class HostedAgent:
    """Nothing is loaded until it is needed. Reading never waits for a save."""

    def __init__(self, name: str, store: Store, devices: Devices, budget: Budget, shipped: bool) -> None:
        self.name, self.store, self.shipped = name, store, shipped
        self._devices, self._budget = devices, budget
        self._known = store.catalogue(name)
        # A folder that was copied under another name has the same id.
        self.id, self.spec = f"{name}/{self._known.definition.id}", self._known.spec
        if missing := lacking(self.spec):
            raise Unsupported(
                f"{name} uses {missing}; load the plug-in that registers it with --plugin, or use a newer agentd"
            )
        try:
            self.layout, self.actions = (
                Layout(self.spec.observation_space),
                ActionLayout(self.spec.action_space),
            )
            self.kind = kind_of(self.spec)
        except InvalidInput as error:
            raise Damaged(f"the stored definition of {name} is not valid: {error}") from None
        self.policy_bytes = self.kind.policy_bytes
        # Bounds what a batch makes the host hold and send back.
        part = self.actions.part
        row_bytes = max(self.layout.row_bytes, part.size * part.dtype.itemsize, self.actions.choices)
        self.most_rows = min(limits.ACT_ROWS, limits.MESSAGE_BYTES // row_bytes)

        self._loading = threading.Lock()
        self._policies: weakref.WeakValueDictionary[Hashable, Policy] = weakref.WeakValueDictionary()
        self._last_loaded: deque[Policy] = deque(maxlen=3)

        self._writing = threading.RLock()
        self.training: Training | None = None
        self._writer_lock: BaseFileLock | None = None
        self._learners: set[object] = set()
        self._failure: AgentError | None = None
        self._trained_from: Hashable = None
        self._counting, self._earlier_work = threading.Lock(), Counter[str]()
        self._saved_at = self._idle_since = self._retry_at = 0.0

    def catalogue(self, selector: Selector | None = None) -> Catalogue:
        """As it is on disk now, whoever changed it. With a selector it is quick, and sure only of that version."""
        known = self._known
        found = self.store.catalogue(self.name, known) if selector is None else self.store.refreshed(known, selector)
        if found.spec is not self.spec:
            raise NotFound(f"{self.name} was deleted, and another agent has its name; open that one")
        self._known = found
        return found

    def is_stored(self) -> bool:
        return self.store.still_holds(self._known)

    def current_learner(self) -> Training | None:
        """The learner in memory, unless the store has gone another way since it was last in use."""
        training = self.training
        try:
            return (
                training if training and (training.active or self._is_from_newest(self.catalogue("latest"))) else None
            )
        except AgentError:
            return None

    def identities(self) -> set[Hashable]:
        """Of all the weights that it has."""
        stored: set[Hashable] = {version.identity for version in self.catalogue().versions.values()}
        return stored | ({training.identity} if (training := self.current_learner()) else set())

    def work_done(self) -> Counter[str]:
        """What this process has learned, also if it was lost since. It never falls."""
        with self._counting:
            return self._earlier_work + (self.training.work_done() if self.training else Counter())

    def unsaved(self) -> Training | None:
        """The learner, if it is ahead of the store."""
        training = self.training
        return training if training and training.active and training.unsaved and not training.failure else None

    def resolve(self, selector: Selector) -> tuple[Catalogue, int | Training]:
        # In this order, a save between the two lines cannot hide the newest weights.
        training, catalogue = self.unsaved(), self.catalogue(selector)
        return catalogue, training if training and catalogue.follows_learner(selector) else catalogue.resolve(selector)

    def policy(self, selector: Selector) -> Policy:
        """Weights that never change."""
        return self._policy(*self.resolve(selector))

    def player(self, selector: Selector) -> Player:
        catalogue, source = self.resolve(selector)
        policy = self._policy(catalogue, source)
        if isinstance(source, Training):
            return Player(policy, None, source.version_stats(), source.identity)
        return Player(policy, source, catalogue.versions[source].stats, catalogue.versions[source].identity)

    def stats(self, selector: Selector) -> Stats:
        """The learner's progress, unless the selector picks a version."""
        self._await_updates()
        is_progress = selector in ("served", "latest")
        catalogue, source = self.resolve("latest" if is_progress else selector)
        if isinstance(source, Training):
            return source.stats()
        version = catalogue.versions[source]
        is_resumable = is_progress and version.learner
        return replace(version.stats, recent_return=Returns(version).recent) if is_resumable else version.stats

    def info(self, selector: Selector) -> AgentInfo:
        self._await_updates()
        training, catalogue = self.unsaved(), self.catalogue()
        number = catalogue.meaning(selector)
        if training and catalogue.follows_learner(selector):
            number, stats = None, training.version_stats()
        elif selector == "served" and number is not None and number not in catalogue.versions:
            stats = Stats()  # NAME also stands for the learner and the other versions, so it must still open
        else:
            stats = catalogue.versions[catalogue.resolve(selector)].stats
        return AgentInfo(
            name=self.name,
            spec=self.spec,
            version=number,
            stats=stats,
            versions=catalogue.listing(),
            published=catalogue.published,
            best=catalogue.best,
            shipped=self.shipped,
            description=describe(self.kind.policy_type, self.kind.blueprint),
        )

    def summary(self) -> AgentSummary:
        training, catalogue = self.unsaved(), self.catalogue()
        newest = catalogue.versions.get(catalogue.newest)
        steps = training.stats().steps if training else newest.stats.steps if newest else 0
        facts = self.spec.algorithm, self.spec.labels.get("env", ""), steps, catalogue.newest, catalogue.published
        return AgentSummary(self.name, *facts, self.shipped, self._damage(catalogue))

    def _damage(self, catalogue: Catalogue) -> str:
        in_use = catalogue.newest, catalogue.published, catalogue.best
        faults = [self.store.damage(catalogue, number, [POLICY] * (number in in_use)) for number in catalogue.numbers]
        if catalogue.published not in catalogue.damaged and not catalogue.follows_learner("served"):
            try:
                catalogue.resolve("served")
            except Damaged as error:
                faults.append(str(error))
        faults = [fault for fault in reversed(faults) if fault]
        more = len(faults) - _LISTED_FAULTS
        return "; ".join(faults[:_LISTED_FAULTS] + [f"and {more:,} more"] * (more > 0))

    def begin_learning(self, owner: object) -> Training:
        """Takes the writer's lock, and holds it until every owner has ended and all is saved."""
        with self._writing:
            self._discard_if_failed()
            self._failure = None
            if self._writer_lock is None:
                self._writer_lock = self.store.lock_writer(self.name)
                self._saved_at = time.monotonic()
            try:
                catalogue = self.catalogue("latest")
                # Another process may have trained it further, or someone may have taken versions away.
                if not (self.training and (self._is_from_newest(catalogue) or self._learners or self.unsaved())):
                    self._drop_learner()
                    self.training = self._load_learner(catalogue)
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
                return self._save(self.begin_learning(owner), self._known, score, kept)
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
                    self._save(training, self.catalogue("latest"), None, kept=False)
                self._rest_if_idle()
        finally:
            self._writing.release()

    def close(self) -> None:
        with self._writing:
            try:
                if training := self.unsaved():
                    self._save(training, self.catalogue("latest"), None, kept=False)
            except Diverged:
                pass  # already logged, and nothing of it is worth keeping
            finally:
                self.discard_learner()

    def discard_learner(self) -> None:
        with self._writing:
            self._drop_learner()
            self._learners.clear()
            self._unlock()

    def unload(self) -> None:
        """Frees the memory that no stream is using."""
        self._last_loaded.clear()
        if self._writing.acquire(blocking=False):
            if self._writer_lock is None:
                self._drop_learner()
            self._writing.release()

    def _drop_learner(self) -> None:
        if self.training:
            self.training.deactivate()
            with self._counting:
                self._earlier_work += self.training.work_done()
                self.training = None

    def _is_from_newest(self, catalogue: Catalogue) -> bool:
        newest = catalogue.versions.get(catalogue.newest)
        return newest is not None and newest.identity == self._trained_from

    def _discard_if_failed(self) -> None:
        """Keeps the failure for the next `save`: after a run's last step, nothing else would report it."""
        if self.training and self.training.failure:
            self._failure = self.training.failure
            self.discard_learner()

    def _await_updates(self) -> None:
        if training := self.training:
            training.await_updates()

    def _save(self, training: Training, catalogue: Catalogue, score: float | None, kept: bool) -> int:
        started = time.monotonic()
        number, version = training.save(partial(self.store.add_version, catalogue, score=score, kept=kept))
        self._trained_from, self._saved_at, self._retry_at = version.identity, time.monotonic(), 0.0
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

    def _policy(self, catalogue: Catalogue, source: int | Training) -> Policy:
        if isinstance(source, Training):
            return source.snapshot()
        return self._policies.get(catalogue.versions[source].identity) or self._load_policy(catalogue, source)

    def _load_policy(self, catalogue: Catalogue, number: int) -> Policy:
        identity = catalogue.versions[number].identity
        with self._loading:
            if policy := self._policies.get(identity):
                return policy
            make = partial(self.kind.policy_type, self.kind.blueprint, self._devices.for_policy(self.kind))
            policy = self._budget.build(make, self.policy_bytes)
            with self.store.policy(catalogue, number) as saved:
                policy.load(saved)
            # Any compiling happens here, and not in a step that a daemon runs on its event loop.
            policy.act([part.starts.astype(part.dtype)[None] for part in self.layout.parts], None)
            self._policies[identity] = policy
            self._last_loaded.append(policy)
            return policy

    def _load_learner(self, catalogue: Catalogue) -> Training:
        learner_type, blueprint = self.kind.learner_type, self.kind.blueprint
        assert learner_type
        number, settings = catalogue.resolve("latest"), blueprint.settings
        version = catalogue.versions[number]
        stats = version.stats
        make = partial(learner_type, blueprint, self._devices.for_learner(self.kind))
        learner = self._budget.build(make, self.kind.learner_bytes)
        with self.store.policy(catalogue, number) as saved:
            learner.adopt(saved, stats.steps, stats.updates)
        if self.store.has_learner(catalogue, number):
            with self.store.learner(catalogue, number) as state:
                learner.restore(*state)
        budget, size = self._budget, self.policy_bytes
        arguments = self.name, learner, version, lambda policy: budget.build(policy.snapshot, size)
        self._trained_from = version.identity
        log.info("learner loaded", extra={"agent": self.name, "version": number, "steps": stats.steps})
        if settings.pacing == "background":
            return Background(*arguments, max_lag=settings.max_lag)
        return Lockstep(*arguments)
