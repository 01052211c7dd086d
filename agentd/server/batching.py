"""Answers together whichever steps are already waiting on one agent. There is no timer.

They are decoded and encoded together too: between two gRPC calls, the same code would run on cold caches.
"""

import asyncio
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from agentd.hosting.sessions import Session, exchange_together
from agentd.server.conversation import Conversation
from agentd.server.metrics import Metrics
from agentd_client.errors import AgentError
from agentd_client.records import Step

# A few milliseconds' work at most. Less than this runs on the event loop, where it saves two thread switches.
_INLINE_MULTIPLICATIONS = 160_000_000
_WEIGHT_ROWS = 7  # reading a network's weights takes about as long as this many rows
_INLINE_BYTES = 2**20


@dataclass(slots=True)
class _Request:
    conversation: Conversation
    raw: bytes
    future: asyncio.Future[bytes | Exception]
    step: Step = field(init=False)
    outcome: bytes | Exception = b""


class Queue:
    """Answers one batch at a time, so a slow agent holds up only its own clients."""

    def __init__(self, metrics: Metrics | None) -> None:
        self.streams = 0
        self._metrics, self._loop = metrics, asyncio.get_running_loop()
        self._waiting: list[_Request] = []
        self._is_busy = False

    def submit(self, conversation: Conversation, raw: bytes) -> asyncio.Future[bytes | Exception]:
        """The reply, or why the step was refused."""
        future = self._loop.create_future()
        self._waiting.append(_Request(conversation, raw, future))
        if not self._is_busy:
            self._is_busy = True
            if self.streams > 1:
                self._loop.call_soon(self._dispatch)
            else:
                self._dispatch()
        return future

    def _dispatch(self) -> None:
        batch, self._waiting = [request for request in self._waiting if not request.future.cancelled()], []
        if sum(len(request.raw) for request in batch) > _INLINE_BYTES:
            return self._in_thread(batch, lambda: self._answer(_decode(batch)))
        steps = _decode(batch)
        row_cost = max([each.conversation.session.row_cost(each.step) for each in steps], default=0)
        if row_cost * sum([len(each.step.events) for each in steps], _WEIGHT_ROWS) >= _INLINE_MULTIPLICATIONS:
            return self._in_thread(batch, lambda: self._answer(steps))
        self._answer(steps)
        self._deliver(batch)

    def _in_thread(self, batch: list[_Request], work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                self._loop.call_soon_threadsafe(self._deliver, batch)
            for request in batch:
                request.conversation.session.finish_step()

        self._loop.run_in_executor(None, run)

    def _answer(self, requests: list[_Request]) -> None:
        try:
            outcomes, sizes = exchange_together([(each.conversation.session, each.step) for each in requests])
            for request, outcome in zip(requests, outcomes, strict=True):
                request.outcome = outcome if isinstance(outcome, AgentError) else request.conversation.encode(outcome)
        except Exception as error:
            for request in requests:
                request.outcome = request.outcome or error
        else:
            if self._metrics:
                for size in sizes:
                    self._metrics.batch_rows.observe(size)

    def _deliver(self, batch: list[_Request]) -> None:
        for request in batch:
            if not request.future.cancelled():
                request.future.set_result(request.outcome)
        if self._waiting:
            self._dispatch()
        else:
            self._is_busy = False


def _decode(batch: list[_Request]) -> list[_Request]:
    """The requests that hold a new step. The others have their outcome."""
    steps = []
    for request in batch:
        try:
            step = request.conversation.decode(request.raw)
        except Exception as error:
            request.outcome = error
            continue
        if step is None:
            request.outcome = request.conversation.last_reply
        else:
            request.step = step
            steps.append(request)
    return steps


class Batcher:
    """An agent's streams of one mode share a queue."""

    def __init__(self, metrics: Metrics | None) -> None:
        self._metrics = metrics
        self._queues: weakref.WeakValueDictionary[object, Queue] = weakref.WeakValueDictionary()

    @contextmanager
    def join(self, session: Session) -> Iterator[Queue]:
        queue = self._queues.setdefault((session.agent, session.request.mode), Queue(self._metrics))
        queue.streams += 1
        try:
            yield queue
        finally:
            queue.streams -= 1
