"""One dm_env_rpc stream. Requests may run ahead of their answers, and each answer has a deadline."""

import math
import queue
import time
from collections.abc import Iterator
from typing import Any

import grpc
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from google.protobuf.message import DecodeError

from agentd_client import AgentError, Unreachable
from agentd_client.errors import BY_STATUS
from harness.envs.remote.link import EnvironmentLink

_CHECK_SECONDS = 0.25
_STATUS_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class Unimplemented(AgentError):
    """The server has no such request."""

    status = "UNIMPLEMENTED"


_REFUSALS = BY_STATUS | {Unimplemented.status: Unimplemented}


class Stream:
    def __init__(self, link: EnvironmentLink) -> None:
        self._link = link
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._deadline = math.inf
        self.unanswered = 0
        self.is_open = True
        self._call = link.process(self._outgoing())

    def ask(self, kind: str, **fields: Any) -> Any:
        self.send(pb.EnvironmentRequest(**{kind: fields}))
        return self.parse(kind, self.receive())

    def send(self, request: pb.EnvironmentRequest | bytes) -> None:
        self.unanswered += 1
        self._requests.put(request if isinstance(request, bytes) else request.SerializeToString())

    def receive(self) -> bytes:
        """The oldest answer that is due."""
        return self._next(self._link.timeout)

    def parse(self, kind: str, answer: bytes) -> Any:
        """A refusal is raised, and leaves the stream open."""
        try:
            response = pb.EnvironmentResponse.FromString(answer)
        except DecodeError as error:
            raise self._link.unusable(error) from None
        found = response.WhichOneof("payload")
        if found == kind:
            return getattr(response, kind)
        if found == "error":
            refusal = _REFUSALS.get(_STATUS_NAMES.get(response.error.code, ""), AgentError)
            raise refusal(self._link.quote(response.error.message))
        raise self._link.unusable(f"it answered {kind} with {found or 'nothing'}")

    def drain(self, seconds: float) -> None:
        """Drops the answers that are due, waiting up to `seconds` for each."""
        while self.unanswered:
            self._next(seconds)

    def close(self) -> None:
        self.is_open = False
        self._requests.put(None)
        self._call.cancel()

    def _next(self, seconds: float) -> bytes:
        if not self.is_open:
            raise Unreachable(f"the connection to {self._link} has ended; make a new RemoteEnv")
        self._deadline = time.monotonic() + seconds
        try:
            response = next(self._call)
            self.unanswered -= 1
            return response
        except BaseException as error:
            # After Ctrl-C too, since gRPC may have been left in the middle of a read.
            self.close()
            if not isinstance(error, grpc.RpcError | StopIteration):
                raise
            if time.monotonic() > self._deadline:
                raise self._link.late() from None
            ended = Unreachable(f"{self._link} ended the stream")
            raise self._link.error(error) if isinstance(error, grpc.RpcError) else ended from None
        finally:
            self._deadline = math.inf

    def _outgoing(self) -> Iterator[bytes]:
        """gRPC has deadlines only for whole streams, so its sending thread watches each answer's while it idles."""
        while True:
            try:
                if (request := self._requests.get(timeout=_CHECK_SECONDS)) is None:
                    return
                yield request
            except queue.Empty:
                if time.monotonic() > self._deadline:
                    self._call.cancel()
