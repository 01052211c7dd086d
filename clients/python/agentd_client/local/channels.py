"""Channels that answer steps by themselves, under the same rules as a host."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections import defaultdict

import numpy as np

from agentd_client import limits
from agentd_client.errors import LimitExceeded, TimedOut, Unreachable, WrongState
from agentd_client.lanes import Lanes
from agentd_client.layout import ActionLayout
from agentd_client.local.model import Model
from agentd_client.local.sender import CHECK_SECONDS, Sender
from agentd_client.records import START, STEP, AgentInfo, Reply, Step
from agentd_client.transport import Transport


class _LocalChannel(ABC):
    def __init__(self, info: AgentInfo, lanes: int) -> None:
        if lanes > limits.LANES:
            raise LimitExceeded(f"a stream may have at most {limits.LANES:,} environments")
        self.info, self._actions = info, ActionLayout(info.spec.action_space)
        self._lanes, self._is_closed = Lanes(lanes, self._actions), False

    def exchange(self, step: Step, meanwhile: object = None) -> Reply:
        if self._is_closed:
            raise WrongState("the stream is closed")
        carries_on = self._lanes.take(step)
        try:
            return Reply(self._answer(step, carries_on))
        except BaseException:
            self._lanes.abandon(step)
            raise

    def close(self) -> None:
        self._is_closed = True

    @abstractmethod
    def _answer(self, step: Step, carries_on: bool) -> np.ndarray: ...

    def _act(self, step: Step, asked: dict[Model, list[int]]) -> np.ndarray:
        """Each model's actions for its rows, in the order of the rows."""
        part = self._actions.part
        actions = np.empty((len(step.lanes), *part.shape), part.dtype)
        for model, rows in asked.items():
            if rows:
                masks = None if step.masks is None else step.masks[rows]
                actions[rows] = model.act([array[rows] for array in step.observations], masks)
        return actions[np.less_equal(step.events, STEP)]


class GreedyChannel(_LocalChannel):
    """Each episode is played by the weights that the reference meant when it began, or when the host last answered."""

    def __init__(self, transport: Transport, reference: str, lanes: int) -> None:
        super().__init__(transport.describe(reference), lanes)
        self._transport, self._reference = transport, reference
        self._newest = Model(transport.local_policy(reference, False, ""), self._actions)
        self._models: dict[int, Model] = {}
        self._playing: set[Model] = set()
        self._asking = threading.Thread()
        self._failures: list[Exception] = []

    def _answer(self, step: Step, carries_on: bool) -> np.ndarray:
        if carries_on and len(self._playing) == 1 and step.lanes:
            (model,) = self._playing
            return model.act(step.observations, step.masks)
        if START in step.events:
            self._refresh()
        asked, models, newest = defaultdict(list), self._models, self._newest
        for row, (lane, event) in enumerate(zip(step.lanes, step.events, strict=True)):
            if event == START:
                models[lane] = newest
            if event <= STEP:
                asked[models[lane]].append(row)
            else:
                del models[lane]
        self._playing = set(models.values())
        return self._act(step, asked)

    def _refresh(self) -> None:
        """A host that leaves a question unanswered is not waited for again until that question ends."""
        if not self._asking.is_alive():
            self._failures = []
            self._asking = asking = threading.Thread(target=self._ask, name="agentd-local-policy", daemon=True)
            asking.start()
            asking.join(CHECK_SECONDS)
            while asking.is_alive() and self._transport.is_answering():
                asking.join(CHECK_SECONDS)
            if self._failures:
                raise self._failures[0]

    def _ask(self) -> None:
        try:
            policy = self._transport.local_policy(self._reference, False, self._newest.tag)
            if policy.model:
                self._newest = Model(policy, self._actions)
        except (Unreachable, TimedOut):
            pass
        except Exception as error:
            self._failures.append(error)


class LearningChannel(_LocalChannel):
    """Explores with the newest model that its sender has fetched."""

    def __init__(self, transport: Transport, reference: str, lanes: int) -> None:
        self.sender = Sender(transport, reference, lanes)
        super().__init__(self.sender.info, lanes)
        self._given = self._actions.placeholders(lanes)
        weakref.finalize(self, self.sender.finish)

    def close(self) -> None:
        super().close()
        self.sender.close()

    def _answer(self, step: Step, carries_on: bool) -> np.ndarray:
        lanes, events, observations, rewards, masks, taken, _ = step
        if not lanes:
            return self._act(step, {})
        given, foreign = self._given.take(lanes, 0), []
        if taken is not None:
            differs = (taken != given).reshape(len(lanes), -1).any(1)
            foreign = np.flatnonzero(differs & np.not_equal(events, START)).tolist()
        self.sender.add(Step(lanes, events, observations, rewards, masks, given if taken is None else taken, foreign))
        if carries_on:
            self._given[lanes] = actions = self.sender.model.act(observations, masks)
        else:
            rows = [row for row, event in enumerate(events) if event <= STEP]
            self._given[[lanes[row] for row in rows]] = actions = self._act(step, {self.sender.model: rows})
        return actions
