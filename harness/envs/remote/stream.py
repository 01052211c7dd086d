"""One dm_env_rpc stream. Requests may run ahead of their answers, and each answer has a deadline."""

from typing import Any

from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from google.protobuf.message import DecodeError

from agentd_client import AgentError, Unreachable
from agentd_client.connection import STATUS_NAMES
from agentd_client.errors import BY_STATUS
from harness.envs.remote.link import EnvironmentLink


class Unimplemented(AgentError):
    """The server has no such request."""

    status = "UNIMPLEMENTED"


_REFUSALS = BY_STATUS | {Unimplemented.status: Unimplemented}


class Stream:
    def __init__(self, link: EnvironmentLink) -> None:
        self._link, self._call = link, link.process()
        self.unanswered = 0

    def ask(self, kind: str, **fields: Any) -> Any:
        self.send(pb.EnvironmentRequest(**{kind: fields}))
        return self.receive(kind)

    def send(self, request: pb.EnvironmentRequest) -> None:
        self.unanswered += 1
        self._call.send(request.SerializeToString())

    def receive(self, kind: str) -> Any:
        """The oldest answer that is due. A refusal is raised, and leaves the stream open."""
        try:
            response = pb.EnvironmentResponse.FromString(self._next(self._link.timeout))
        except DecodeError as error:
            raise self._link.unusable(error) from None
        found = response.WhichOneof("payload")
        if found == kind:
            return getattr(response, kind)
        if found == "error":
            refusal = _REFUSALS.get(STATUS_NAMES.get(response.error.code, ""), AgentError)
            raise refusal(self._link.quote(response.error.message))
        raise self._link.unusable(f"it answered {kind} with {found or 'nothing'}")

    def drain(self, seconds: float) -> None:
        """Drops the answers that are due, waiting up to `seconds` for each."""
        while self.unanswered:
            self._next(seconds)

    def close(self) -> None:
        self._call.close()

    def _next(self, seconds: float) -> bytes:
        if not self._call.is_open:
            raise Unreachable(f"the connection to {self._link} has ended; make a new RemoteEnv")
        answer = self._call.receive(seconds)
        self.unanswered -= 1
        return answer
