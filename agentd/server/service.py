"""AgentService on grpc.aio. Whatever might block runs in a thread, so the event loop always answers."""

import asyncio
import logging
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import grpc

from agentd.common.access import Tokens
from agentd.hosting.failures import typed
from agentd.hosting.registry import Registry
from agentd.hosting.sessions import Session
from agentd.server.batching import Batcher
from agentd.server.calls import Calls, parse
from agentd.server.conversation import Conversation
from agentd.server.metrics import Metrics
from agentd_client import limits, messages
from agentd_client.errors import AgentError, InvalidInput, TimedOut, WrongState
from agentd_client.records import Mode, Open
from agentd_client.v1 import agentd_pb2 as pb

log = logging.getLogger(__name__)

_OPEN_SECONDS = 30
_THREADS_PER_AGENT = 4
_MESSAGE_LENGTH = 1000  # a status travels in a header, which clients cap


class Service:
    def __init__(self, registry: Registry, tokens: Tokens, metrics: Metrics | None) -> None:
        self._registry, self._tokens, self._metrics = registry, tokens, metrics
        self._calls, self._batcher = Calls(registry), Batcher(metrics)
        self._threads: weakref.WeakValueDictionary[object, asyncio.Semaphore] = weakref.WeakValueDictionary()

    def handler(self) -> grpc.GenericRpcHandler:
        """Handlers take bytes, so that a request that does not parse gets a proper status."""

        def unary(method: str) -> Any:
            async def handle(raw: bytes, context: grpc.aio.ServicerContext) -> bytes:
                return await self._unary(method, raw, context)

            return grpc.unary_unary_rpc_method_handler(handle)

        handlers = {method.name: unary(method.name) for method in messages.SERVICE.methods}
        handlers["Interact"] = grpc.stream_stream_rpc_method_handler(self._interact)
        return grpc.method_handlers_generic_handler(messages.SERVICE.full_name, handlers)

    async def _unary(self, method: str, raw: bytes, context: grpc.aio.ServicerContext) -> bytes:
        started = time.perf_counter()
        try:
            request = parse(getattr(pb, f"{method}Request"), raw)
            agent = getattr(request, "agent", "") or getattr(request, "name", "")
            response = await self._in_thread(method, agent, partial(getattr(self._calls, method), request))
            return response.SerializeToString()
        except Exception as error:
            await context.abort(*self._status(method, error))
        finally:
            if self._metrics:
                self._metrics.latency.labels(method).observe(time.perf_counter() - started)

    async def _in_thread(self, method: str, agent: str, work: Callable[[], Any]) -> Any:
        """Calls that pile up on a slow agent wait here, and leave the threads to the others."""
        key = (method, agent.partition("@")[0][: limits.NAME_LENGTH])
        places = self._threads.setdefault(key, asyncio.Semaphore(_THREADS_PER_AGENT))
        await places.acquire()
        future = asyncio.get_running_loop().run_in_executor(None, work)
        future.add_done_callback(lambda _: places.release())
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            future.add_done_callback(_close_unwanted)
            raise

    async def _interact(self, requests: Any, context: grpc.aio.ServicerContext) -> None:
        try:
            session = await self._open(context)
        except Exception as error:
            await context.abort(*self._status("Interact", error))
        if session is None:
            return
        try:
            opened = pb.Opened(info=messages.encode(session.info), local_steps=session.local_steps)
            await context.write(pb.InteractResponse(opened=opened).SerializeToString())
            await self._answer_steps(session, context)
        finally:
            session.close()

    async def _open(self, context: grpc.aio.ServicerContext) -> Session | None:
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                raw = await context.read()
        except TimeoutError:
            raise TimedOut(f"a stream must send `open` within {_OPEN_SECONDS} s") from None
        if raw is grpc.aio.EOF:
            return None
        request = parse(pb.InteractRequest, raw)
        if not request.HasField("open"):
            raise WrongState("a stream's first request must be `open`")
        opening = request.open
        if opening.mode not in pb.Mode.values():
            raise InvalidInput(f"unknown mode {opening.mode}")
        mode = Mode(opening.mode or Mode.EVALUATE)
        self._tokens.check(context.invocation_metadata(), writes=mode is not Mode.EVALUATE)
        options = opening.with_values, opening.hold, opening.with_estimators, opening.log_steps, opening.local_id
        wanted = Open(opening.agent, mode, opening.lanes or 1, *options)
        return await self._in_thread(mode.name, opening.agent, partial(self._registry.open, wanted))

    async def _answer_steps(self, session: Session, context: grpc.aio.ServicerContext) -> None:
        """Reads a step only after answering the last, so flow control holds back a client that runs ahead."""
        latency = self._metrics and self._metrics.latency.labels("Step")
        conversation = Conversation(session)
        with self._batcher.join(session) as queue:
            while (raw := await context.read()) is not grpc.aio.EOF:
                started = time.perf_counter()
                reply = await queue.submit(conversation, raw or b"")
                if isinstance(reply, Exception):
                    code, message = self._status("Step", reply)
                    refusal = pb.Refusal(code=code.value[0], message=message)
                    reply = pb.InteractResponse(refusal=refusal).SerializeToString()
                if latency:
                    latency.observe(time.perf_counter() - started)
                await context.write(reply)

    def _status(self, method: str, failure: Exception) -> tuple[grpc.StatusCode, str]:
        error = typed(failure)
        if type(error) is AgentError:
            log.error("internal error", extra={"method": method}, exc_info=error.__cause__ or error)
        if self._metrics:
            self._metrics.errors.labels(error.status).inc()
        return grpc.StatusCode[error.status], str(error)[:_MESSAGE_LENGTH]


def _close_unwanted(future: asyncio.Future[Any]) -> None:
    """A stream may finish opening after its client has gone."""
    if not future.cancelled() and future.exception() is None and isinstance(future.result(), Session):
        future.result().close()
