"""An open Interact stream's messages: their sequence numbers, and their steps and replies as bytes."""

from agentd.hosting.sessions import Session
from agentd.server.calls import decode_actions, decode_masks, is_plain, parse
from agentd_client import limits, tensors
from agentd_client.errors import LimitExceeded, WrongState
from agentd_client.records import Reply, Step
from agentd_client.v1 import agentd_pb2 as pb


class Conversation:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.last_reply = b""
        self._sequence = 0
        self._plain = False

    def decode(self, raw: bytes) -> Step | None:
        """None if the request repeats the last one, which `last_reply` answers."""
        request = parse(pb.InteractRequest, raw)
        if not request.HasField("step"):
            raise WrongState("the stream is open, so each request must be a `step`")
        message = request.step
        if message.sequence != self._sequence + 1:
            if message.sequence == self._sequence > 0:
                return None
            raise WrongState(f"expected sequence number {self._sequence + 1}, not {message.sequence}")
        most = limits.STEP_ROWS
        if len(raw) > most and max(len(message.lanes), len(message.events), len(message.rewards)) > most:
            raise LimitExceeded(f"a step may have at most {most:,} rows")
        agent, events, given = self.session.agent, message.events[:], message.observations
        observations = tensors.decode_observations(given, agent.layout)
        rows, taken = len(observations[0]), None
        if message.HasField("taken_actions"):
            taken = decode_actions(message.taken_actions, agent, rows, "taken action")
        self._plain = is_plain(given)
        return Step(
            message.lanes[:] or list(range(len(events))),
            events,
            observations,
            message.rewards[:] or [0.0] * events.count(pb.EVENT_START),
            decode_masks(message, agent, rows),
            taken,
            message.foreign_rows[:most] if taken is not None else (),
        )

    def encode(self, reply: Reply) -> bytes:
        """Answers the step decoded last, and moves on to the next sequence number."""
        response, plain = pb.InteractResponse(), self._plain
        message = response.actions
        message.sequence = self._sequence + 1
        tensors.fill(message.actions, reply.actions, plain=plain)
        if reply.values is not None:
            tensors.fill(message.values, reply.values, plain=plain)
            for name, column in (reply.estimators or {}).items():
                tensors.fill(message.estimators.add(), column, name, plain=plain)
            if reply.gaps is not None:
                tensors.fill(message.gaps, reply.gaps, plain=plain)
        self.last_reply = response.SerializeToString()
        self._sequence += 1
        return self.last_reply
