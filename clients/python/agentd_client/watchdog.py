"""Deadlines for each answer on a stream. gRPC itself has them only for whole streams."""

import math
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from agentd_client.errors import AgentError

_CHECK_SECONDS = 0.25

Explain = Callable[[Exception], AgentError]
"""The error to raise for a `grpc.RpcError`, a `TimeoutError` or, if the server ended the stream, a `StopIteration`."""


class WatchedCall:
    """A stream of requests and answers. Any failure to get an answer closes it."""

    is_open = False

    def __init__(self, start: Callable[[Iterator[Any]], Any], explain: Explain) -> None:
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._explain, self._deadline = explain, math.inf
        self._call = start(iter(self._requests.get, None))
        self.is_open = True

    def send(self, request: Any) -> None:
        """None tells the server that no more will come."""
        self._requests.put(request)

    def receive(self, seconds: float) -> Any:
        self._deadline = time.monotonic() + seconds
        try:
            return next(self._call)
        except BaseException as error:
            # After Ctrl-C too: the unread answer would otherwise be taken for the next one.
            self.close()
            if not isinstance(error, grpc.RpcError | StopIteration):
                raise
            raise self._explain(TimeoutError() if time.monotonic() > self._deadline else error) from None
        finally:
            self._deadline = math.inf

    def cancel_if_late(self) -> None:
        if time.monotonic() > self._deadline:
            self._call.cancel()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._requests.put(None)
            self._call.cancel()

    __del__ = close


class Watchdog:
    """One thread for any number of calls. It ends on `stop`, or once this is dropped."""

    def __init__(self) -> None:
        self._calls: weakref.WeakValueDictionary[int, WatchedCall] = weakref.WeakValueDictionary()
        stopped = threading.Event()
        self.stop = weakref.finalize(self, stopped.set)
        threading.Thread(target=_watch, args=(self._calls, stopped), name="agentd-deadlines", daemon=True).start()

    def watch(self, call: WatchedCall) -> WatchedCall:
        self._calls[id(call)] = call
        return call


def _watch(calls: weakref.WeakValueDictionary[int, WatchedCall], stopped: threading.Event) -> None:
    while not stopped.wait(_CHECK_SECONDS):
        for reference in calls.valuerefs():
            if call := reference():
                call.cancel_if_late()
            del call
