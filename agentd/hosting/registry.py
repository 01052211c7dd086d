"""All the agents of one process. An embedded client calls this directly, and the daemon over gRPC."""

import atexit
import contextlib
import logging
import os
import threading
from functools import partial
from pathlib import Path

import numpy as np

from agentd.algorithms import table
from agentd.common import plugins
from agentd.common.folders import ZOO, default_root
from agentd.hosting.agents import HostedAgent
from agentd.hosting.answers import Answerer
from agentd.hosting.devices import Devices
from agentd.hosting.failures import raises_typed, typed
from agentd.hosting.journal import Journal
from agentd.hosting.kinds import kind_of, learning_kind
from agentd.hosting.resources import Budget, Limits
from agentd.hosting.sessions import EvaluationSession, LearningSession, Session, check_batch, check_log
from agentd.store import formats, references
from agentd.store.formats import Checkpoint
from agentd.store.reading import Unsupported
from agentd.store.stamps import folder_stamp
from agentd.store.writing import Store
from agentd_client import limits as fixed_limits
from agentd_client.errors import (
    AgentError,
    Damaged,
    InvalidInput,
    LimitExceeded,
    NotAllowed,
    NotFound,
    WrongState,
)
from agentd_client.layout import ActionLayout, Layout, Observations
from agentd_client.records import (
    AgentInfo,
    AgentSpec,
    AgentSummary,
    AlgorithmInfo,
    LocalPolicy,
    Mode,
    Open,
    RecentEpisode,
    Stats,
)

log = logging.getLogger(__name__)


class Registry:
    def __init__(
        self,
        store: str | os.PathLike[str] | None,
        *,
        device: str,
        read_only: bool,
        save_every: float,
        limits: Limits | None = None,
    ) -> None:
        plugins.load()
        self.devices = Devices(device)
        self.store, self._zoo = Store(Path(store) if store else default_root()), Store(ZOO)
        self._read_only, self._save_every, self.limits = read_only, save_every, limits or Limits()
        self.budget = Budget(self.limits, self._unload_idle)
        self.journal = Journal()
        self.loaded: dict[str, HostedAgent] = {}
        self._listed: dict[str, tuple[str | None, AgentSummary | None]] = {}
        self.streams: set[object] = set()
        self._lock, self._creating = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._maintainer = threading.Thread(target=self._maintain, name="agentd-saves", daemon=True)
        self._maintainer.start()
        atexit.register(self.close)

    def algorithms(self) -> list[AlgorithmInfo]:
        return [algorithm.describe() for algorithm in table.rows()]

    @raises_typed
    def agents(self) -> list[AgentSummary]:
        """A summary reads the weights, so it is made again only once its files have changed."""
        known, listed = self._listed, {}
        for store in (self.store, self._zoo):
            for name in store.names():
                is_learning = (agent := self.loaded.get(name)) and agent.unsaved()
                stamp = None if is_learning else folder_stamp(f"{store.root}/agents/{name}")
                is_known = stamp and name in known and known[name][0] == stamp
                listed[name] = known[name] if is_known else (stamp, self.summary(name))
        self._listed = listed
        return [summary for _, summary in listed.values() if summary]

    def summary(self, name: str) -> AgentSummary | None:
        """None if there is no such agent, as just after a deletion."""
        try:
            return self.find(name)[0].summary() if references.NAME.fullmatch(name) else None
        except NotFound:
            return None
        except Exception as error:
            return AgentSummary(name, damage=str(typed(error)), unsupported=isinstance(error, Unsupported))

    @raises_typed
    def find(self, reference: str) -> tuple[HostedAgent, references.Selector]:
        if self._closed.is_set():
            raise WrongState("the host is closed")
        name, selector = references.parse(reference)
        if agent := self.loaded.get(name):
            if agent.is_stored():
                return agent, selector
            self._forget(agent)
        shipped = name in references.RESERVED
        agent = HostedAgent(name, self._zoo if shipped else self.store, self.devices, self.budget, shipped)
        return self.loaded.setdefault(name, agent), selector

    @raises_typed
    def create(self, name: str, spec: AgentSpec) -> AgentInfo:
        self._check_new(name, spec)
        kind = learning_kind(spec)
        assert kind.learner_type
        make = partial(kind.learner_type, kind.blueprint, self.devices.for_learner(kind))
        learner = self.budget.build(make, kind.learner_bytes)
        return self._add(name, kind.spec, Checkpoint(learner.policy.arrays(), Stats()), kept=False)

    @raises_typed
    def import_(self, name: str, file: bytes) -> AgentInfo:
        spec, checkpoint = formats.read_export(file)
        self._check_new(name, spec)
        made = kind_of(spec)
        make = partial(made.policy_type, made.blueprint, self.devices.for_policy(made))
        policy = self.budget.build(make, made.policy_bytes)
        try:
            policy.load(checkpoint.policy)
        except Damaged as error:
            raise InvalidInput(f"the file is not a valid agent: {error}") from None
        return self._add(name, made.spec, Checkpoint(policy.arrays(), checkpoint.stats), kept=True)

    @raises_typed
    def export(self, agent: str) -> bytes:
        hosted, selector = self.find(agent)
        player = hosted.player(selector)
        return formats.export(hosted.spec, Checkpoint(player.policy.arrays(), player.stats))

    @raises_typed
    def export_onnx(self, agent: str) -> bytes:
        # Late, since most hosts never need onnx.
        from agentd.hosting import exporting

        return exporting.greedy_file(*self.find(agent))

    @raises_typed
    def local_policy(self, agent: str, explore: bool, tag: str) -> LocalPolicy:
        from agentd.hosting import exporting

        if explore:
            return exporting.exploring_local_policy(self._learner(agent)[0], tag)
        return exporting.greedy_local_policy(*self.find(agent), tag)

    def is_answering(self) -> bool:
        return True

    @raises_typed
    def describe(self, agent: str) -> AgentInfo:
        hosted, selector = self.find(agent)
        return hosted.info(selector)

    @raises_typed
    def stats(self, agent: str) -> Stats:
        hosted, selector = self.find(agent)
        return hosted.stats(selector)

    @raises_typed
    def recent_episodes(self, agent: str) -> list[RecentEpisode]:
        hosted, selector = self.find(agent)
        version = None if selector in ("served", "latest") else hosted.info(selector).version
        return [episode for episode in self.journal.read(hosted) if version in (None, episode.version)]

    def answerer(self, reference: str) -> Answerer:
        name, selector = references.parse(reference)
        # Resolving a policy checks that the agent is still the stored one, so `find` need not.
        if hosted := self.loaded.get(name):
            try:
                return Answerer(hosted, hosted.policy(selector))
            except NotFound:
                pass
        hosted, selector = self.find(reference)
        return Answerer(hosted, hosted.policy(selector))

    @raises_typed
    def act(self, agent: str, layout: Layout, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return self.answerer(agent).act(layout, observations, masks)

    @raises_typed
    def values(self, agent: str, layout: Layout, observations: Observations, actions: np.ndarray) -> np.ndarray:
        return self.answerer(agent).values(layout, observations, actions)

    @raises_typed
    def open(self, request: Open) -> Session:
        evaluating = request.mode is Mode.EVALUATE
        hosted, selector = self.find(request.agent) if evaluating else self._learner(request.agent)
        if request.lanes > fixed_limits.LANES:
            raise LimitExceeded(f"a stream may have at most {fixed_limits.LANES:,} environments")
        if not evaluating and (request.with_values or request.hold):
            raise InvalidInput("with_values and hold are for streams that do not learn")
        if request.with_estimators and not (request.with_values and request.hold):
            raise InvalidInput("with_estimators needs with_values and hold")
        if (request.mode is Mode.LOCAL) != bool(request.local_id):
            raise InvalidInput("MODE_LOCAL and a local_id go together")
        check_batch(hosted, request.lanes)
        check_log(hosted, request.log_steps)
        place = object()
        with self._lock:
            if len(self.streams) >= self.limits.streams:
                raise LimitExceeded(f"the host's limit of {self.limits.streams:,} open streams is reached")
            self.streams.add(place)
        release = partial(self.streams.discard, place)
        try:
            if evaluating:
                return EvaluationSession(hosted, selector, request, release, self.journal)
            return LearningSession(hosted, request, release)
        except BaseException:
            release()
            raise

    @raises_typed
    def pretrain(self, name: str, done: int, total: int) -> tuple[int, int]:
        if done > total:
            raise InvalidInput(f"{done:,} updates cannot be done of {total:,}")
        hosted, owner = self._learner(name)[0], object()
        try:
            return hosted.begin_learning(owner).pretrain(done, total)
        finally:
            hosted.end_learning(owner)

    @raises_typed
    def save(self, name: str, score: float | None, prunable: bool) -> int:
        if score is not None and not np.isfinite(score):
            raise InvalidInput(f"score must be a finite number, not {score}")
        return self._learner(name)[0].save(score, kept=not prunable)

    @raises_typed
    def publish(self, agent: str) -> AgentInfo:
        hosted, selector = self._changeable(agent)
        if selector == "served":
            raise InvalidInput(f"say which version to publish: {agent}@3, {agent}@best or {agent}@latest")
        self.store.publish(hosted.name, selector)
        log.info("published", extra={"agent": hosted.name, "version": selector})
        return hosted.info("served")

    @raises_typed
    def roll_back(self, name: str) -> AgentInfo:
        hosted, _ = self._changeable(references.check_name(name))
        self.store.roll_back(hosted.name)
        info = hosted.info("served")
        log.info("rolled back", extra={"agent": hosted.name, "version": info.version})
        return info

    @raises_typed
    def delete(self, agent: str) -> None:
        name, selector = references.parse(agent)
        if selector != "served":
            self.store.delete_version(self._changeable(agent)[0].name, selector)
        else:
            with contextlib.suppress(Damaged):
                self._changeable(name)
            if hosted := self.loaded.get(name):
                self._forget(hosted)
            self.store.delete(name)
        log.info("deleted", extra={"agent": agent})

    def close(self) -> None:
        """Saves every learner, even if one fails, and then raises the first failure."""
        self._closed.set()
        self._maintainer.join()
        atexit.unregister(self.close)
        failures = []
        while self.loaded:
            name, agent = self.loaded.popitem()
            self.journal.forget(agent)
            try:
                agent.close()
            except Exception as error:
                failures.append(typed(error))
                log.info("last save failed", extra={"agent": name, "reason": str(failures[-1])})
        if failures:
            raise failures[0]

    def _check_writable(self) -> None:
        if self._read_only:
            raise NotAllowed("this host is read-only")

    def _changeable(self, reference: str) -> tuple[HostedAgent, references.Selector]:
        self._check_writable()
        hosted, selector = self.find(reference)
        if hosted.shipped:
            raise NotAllowed(
                f"{hosted.name} ships with agentd and cannot change; "
                "to train on from it, export it and import it under another name"
            )
        return hosted, selector

    def _learner(self, reference: str) -> tuple[HostedAgent, references.Selector]:
        hosted, selector = self._changeable(reference)
        if hosted.kind.learner_type is None:
            raise NotAllowed(
                f"{hosted.name} is an imported {hosted.spec.algorithm} model, which is frozen: it cannot learn or "
                "save; train it on in Stable-Baselines3 and import it again, or create a learner"
            )
        if selector not in ("served", "latest"):
            raise InvalidInput(f"{reference} is frozen; only {hosted.name} itself learns and saves")
        return hosted, selector

    def _check_new(self, name: str, spec: AgentSpec) -> None:
        self._check_writable()
        if references.check_name(name).lower() in references.RESERVED:
            raise InvalidInput(f"the name {name!r} is reserved for a shipped policy; choose another")
        Layout(spec.observation_space)
        ActionLayout(spec.action_space)
        texts = [*spec.labels, *spec.labels.values()]
        if len(spec.labels) > fixed_limits.LABELS or max(map(len, texts), default=0) > fixed_limits.LABEL_LENGTH:
            most = f"{fixed_limits.LABELS} labels of {fixed_limits.LABEL_LENGTH:,} characters"
            raise LimitExceeded(f"an agent may have at most {most}")

    def _add(self, name: str, spec: AgentSpec, checkpoint: Checkpoint, kept: bool) -> AgentInfo:
        with self._creating:
            if len(self.store.names()) >= self.limits.agents:
                raise LimitExceeded(f"the store's limit of {self.limits.agents:,} agents is reached; delete some")
            self.store.create(name, spec, checkpoint, kept=kept)
        log.info("created", extra={"agent": name, "algorithm": spec.algorithm})
        return self.describe(name)

    def _forget(self, agent: HostedAgent) -> None:
        with self._lock:
            if self.loaded.get(agent.name) is agent:
                del self.loaded[agent.name]
        self.journal.forget(agent)
        agent.discard_learner()

    def _unload_idle(self) -> None:
        for agent in self.loaded.copy().values():
            self.journal.forget(agent)
            agent.unload()

    def _maintain(self) -> None:
        while not self._closed.wait(0.2):
            for name in list(self.loaded):
                try:
                    if agent := self.loaded.get(name):
                        agent.maintain(self._save_every)
                except Exception as error:
                    unforeseen = type(typed(error)) is AgentError
                    log.error("automatic save of %s failed: %s", name, typed(error), exc_info=unforeseen)
                agent = None
