"""One Interact stream, which reopens itself after a loss but never sends a step twice."""

import contextlib
import math
import queue
import time
from typing import Any

import grpc

from agentd_client import messages, tensors
from agentd_client.connection import Connection
from agentd_client.errors import BY_STATUS, AgentError, EpisodeLost, TimedOut, Unreachable, WrongState
from agentd_client.layout import Layout
from agentd_client.records import Event, Mode, Open, Reply, Step
from agentd_client.v1 import agentd_pb2 as pb

_STATUS_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class RemoteChannel:
    def __init__(self, connection: Connection, request: Open) -> None:
        self._connection, self._request = connection, request
        self._call: Any = None
        self._deadline = math.inf
        self._closed = False
        self._sequence = 0

    def connect(self) -> None:
        """Opening changes nothing, so it is tried again: a load balancer may first pick a dead replica."""
        deadline = time.monotonic() + self._connection.patience
        while True:
            self._connection.wait()
            try:
                return self._open()
            except Unreachable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _open(self) -> None:
        requests: queue.SimpleQueue[pb.InteractRequest | None] = queue.SimpleQueue()
        self._requests, self._sequence = requests, 0
        self._call = self._connection.interact(iter(requests.get, None))
        opening = pb.Open(**{**self._request._asdict(), "mode": int(self._request.mode)})
        self.info = messages.decode(self._round_trip(pb.InteractRequest(open=opening)).opened.info)
        self._layout = Layout(self.info.spec.observation_space)

    def exchange(self, step: Step) -> Reply:
        if self._closed:
            raise WrongState("the stream is closed")
        if self._call is None:
            if any(event != Event.START for event in step.events):
                raise EpisodeLost("this episode was lost with the connection; call start")
            self.connect()
        try:
            return self._send(step)
        except TimedOut as error:
            raise TimedOut(f"{error}; the episode is lost, and the next start reconnects") from None
        except Unreachable as error:
            if step.events == [Event.START] * self._request.lanes and not self._request.hold:
                # No episode goes on, so nothing was lost.
                self.connect()
                return self._send(step)
            raise self._lost(error) from None

    def cancel_if_late(self) -> None:
        """gRPC has deadlines only for whole streams, so a watchdog enforces each step's."""
        call = self._call
        if call is not None and time.monotonic() > self._deadline:
            call.cancel()

    def close(self) -> None:
        if self._call is not None:
            # Waiting for the daemon's end of the stream frees its place before this returns.
            with contextlib.suppress(AgentError):
                self._round_trip(None)
        self._closed = True

    def __del__(self) -> None:
        self._drop()

    def _send(self, step: Step) -> Reply:
        request = pb.InteractRequest()
        message = request.step
        message.sequence = self._sequence + 1
        message.lanes.extend(step.lanes)
        message.events.extend(step.events)  # type: ignore[arg-type]
        message.rewards.extend(step.rewards)
        for part, array in zip(self._layout.parts, step.observations, strict=True):
            tensors.fill(message.observations.add(), array, part.name)
        if step.masks is not None:
            tensors.fill(message.masks, step.masks)
        if step.taken_actions is not None:
            tensors.fill(message.taken_actions, step.taken_actions)
        response = self._round_trip(request)
        if response.HasField("refusal"):
            raise BY_STATUS.get(_STATUS_NAMES[response.refusal.code], AgentError)(response.refusal.message)
        self._sequence += 1
        reply = response.actions
        actions = tensors.decode(reply.actions).copy()
        if not reply.HasField("values"):
            return Reply(actions)
        estimators = {tensor.name: tensors.decode(tensor).copy() for tensor in reply.estimators}
        gaps = tensors.decode(reply.gaps).copy() if reply.HasField("gaps") else None
        return Reply(actions, tensors.decode(reply.values).copy(), estimators or None, gaps)

    def _round_trip(self, request: pb.InteractRequest | None) -> pb.InteractResponse:
        self._deadline = time.monotonic() + self._connection.timeout
        try:
            self._requests.put(request)
            return next(self._call)
        except BaseException as error:
            # After Ctrl-C too: the unread reply would otherwise answer the next request.
            self._drop()
            if time.monotonic() > self._deadline:
                raise TimedOut(f"the daemon gave no answer within {self._connection.timeout:g} s") from None
            if isinstance(error, grpc.RpcError):
                raise self._connection.error(error) from None
            if isinstance(error, StopIteration):
                raise Unreachable(f"the daemon at {self._connection.address} ended the stream") from None
            raise
        finally:
            self._deadline = math.inf

    def _drop(self) -> None:
        call, self._call = self._call, None
        if call is not None:
            self._requests.put(None)
            call.cancel()

    def _lost(self, cause: Unreachable) -> EpisodeLost:
        name = self.info.name
        try:
            # Not `read`, whose first try at a daemon that hangs would outlast the patience.
            steps = self._connection.write("GetStats", pb.GetStatsRequest(agent=name)).stats.steps
        except AgentError:
            return EpisodeLost(f"episode lost: {cause}; once the daemon is back, {name} resumes from its last save")
        learned = ", and holds nothing sent after that" if self._request.mode is not Mode.EVALUATE else ""
        return EpisodeLost(f"episode lost: {cause}; {name} now stands at step {steps:,}{learned}", steps)
