"""One Interact stream, which reopens itself after a loss but never sends a step twice."""

import contextlib
import time
from typing import Any

from agentd_client import messages, tensors
from agentd_client.connection import STATUS_NAMES, Connection
from agentd_client.errors import BY_STATUS, AgentError, EpisodeLost, TimedOut, Unreachable, WrongState
from agentd_client.layout import Layout
from agentd_client.records import Event, Mode, Open, Reply, Step
from agentd_client.v1 import agentd_pb2 as pb


class RemoteChannel:
    def __init__(self, connection: Connection, request: Open) -> None:
        self._connection, self._request = connection, request
        self._call: Any = None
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
        self._call, self._sequence = self._connection.interact(), 0
        opening = pb.Open(**{**self._request._asdict(), "mode": int(self._request.mode)})
        opened = self._round_trip(pb.InteractRequest(open=opening)).opened
        self.info, self.local_steps = messages.decode(opened.info), opened.local_steps
        self._layout = Layout(self.info.spec.observation_space)

    def exchange(self, step: Step, meanwhile: object = None) -> Reply:
        if self._closed:
            raise WrongState("the stream is closed")
        if self._request.mode is Mode.LOCAL:
            return self._send(step)  # its sender opens again, to learn what arrived
        if not self._call.is_open:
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

    def close(self) -> None:
        if self._call and self._call.is_open:
            # Waiting for the daemon's end of the stream frees its place before this returns.
            with contextlib.suppress(AgentError):
                self._round_trip(None)
        self._closed = True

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
            message.foreign_rows.extend(step.foreign_rows)
        response = self._round_trip(request)
        if response.HasField("refusal"):
            raise BY_STATUS.get(STATUS_NAMES[response.refusal.code], AgentError)(response.refusal.message)
        self._sequence += 1
        reply = response.actions
        actions = tensors.decode(reply.actions).copy()
        if not reply.HasField("values"):
            return Reply(actions)
        estimators = {tensor.name: tensors.decode(tensor).copy() for tensor in reply.estimators}
        gaps = tensors.decode(reply.gaps).copy() if reply.HasField("gaps") else None
        return Reply(actions, tensors.decode(reply.values).copy(), estimators or None, gaps)

    def _round_trip(self, request: pb.InteractRequest | None) -> pb.InteractResponse:
        self._call.send(request)
        return self._call.receive(self._connection.timeout)

    def _lost(self, cause: Unreachable) -> EpisodeLost:
        name = self.info.name
        try:
            # Not `read`, whose first try at a daemon that hangs would outlast the patience.
            steps = self._connection.write("GetStats", pb.GetStatsRequest(agent=name)).stats.steps
        except AgentError:
            return EpisodeLost(f"episode lost: {cause}; once the daemon is back, {name} resumes from its last save")
        learned = ", and holds nothing sent after that" if self._request.mode is not Mode.EVALUATE else ""
        return EpisodeLost(f"episode lost: {cause}; {name} now stands at step {steps:,}{learned}", steps)
