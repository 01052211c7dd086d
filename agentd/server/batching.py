"""Answers together whichever steps are already waiting on one agent. There is no timer."""

import asyncio
from typing import NamedTuple

from agentd.hosting.failures import typed
from agentd.hosting.sessions import Session, exchange_together
from agentd.server.metrics import Metrics
from agentd_client.errors import AgentError
from agentd_client.records import Reply, Step

# About a millisecond's work. Less than this runs on the event loop, where it saves two thread switches.
_INLINE_MULTIPLICATIONS = 20_000_000


class _Waiting(NamedTuple):
    session: Session
    step: Step
    outcome: asyncio.Future[Reply | AgentError]


class Batcher:
    """An agent's learning streams share one queue and its evaluating streams another.

    Each queue uses at most one thread, so a slow agent holds up only its own clients.
    """

    def __init__(self, metrics: Metrics | None) -> None:
        self._metrics = metrics
        self._queues: dict[object, list[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, session: Session, step: Step) -> asyncio.Future[Reply | AgentError]:
        loop, key = asyncio.get_running_loop(), (session.agent, session.request.mode)
        if key not in self._queues:
            self._queues[key] = []
            loop.call_soon(self._dispatch, key)
        waiting = _Waiting(session, step, loop.create_future())
        self._queues[key].append(waiting)
        return waiting.outcome

    def _dispatch(self, key: object) -> None:
        batch = [waiting for waiting in self._queues.pop(key) if not waiting.outcome.cancelled()]
        if sum(session.blocking_cost(step) for session, step, _ in batch) < _INLINE_MULTIPLICATIONS:
            _deliver(batch, self._answer(batch))
        else:
            self._queues[key] = []
            task = asyncio.create_task(self._answer_in_thread(key, batch))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _answer_in_thread(self, key: object, batch: list[_Waiting]) -> None:
        _deliver(batch, await asyncio.to_thread(self._answer, batch))
        self._dispatch(key)

    def _answer(self, batch: list[_Waiting]) -> list[Reply | AgentError]:
        try:
            outcomes, sizes = exchange_together([(session, step) for session, step, _ in batch])
        except Exception as error:
            return [typed(error)] * len(batch)
        if self._metrics:
            for size in sizes:
                self._metrics.batch_rows.observe(size)
        return outcomes


def _deliver(batch: list[_Waiting], outcomes: list[Reply | AgentError]) -> None:
    for waiting, outcome in zip(batch, outcomes, strict=True):
        if not waiting.outcome.cancelled():
            waiting.outcome.set_result(outcome)
