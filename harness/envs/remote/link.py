"""The connection to an environment server: its credentials, and its failures as typed errors."""

import math
import os
from typing import Any

import grpc
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from pydantic import ValidationError

from agentd.common.terminal import printable
from agentd_client import AgentError, InvalidInput, LimitExceeded, TimedOut, Unauthenticated, Unreachable
from agentd_client.addresses import Address
from agentd_client.connection import Link
from agentd_client.watchdog import WatchedCall
from harness.envs.remote import description

SERVICE = pb.DESCRIPTOR.services_by_name["Environment"].full_name
TOKEN_VARIABLE = "AGENTD_ENV_TOKEN"
_TIMEOUT, _PATIENCE = 60.0, 10.0


class EnvironmentLink(Link):
    """Sends no keepalive pings: a server with gRPC's defaults would hang up on a world that idles."""

    _VARIABLES = "AGENTD_ENV_"
    _NOBODY_THERE = "no environment answers at {}; start one with `harness serve-env`"

    def __init__(self, address: Address, token: str | None, timeout: float | None, **security: Any) -> None:
        """What is left out comes from the AGENTD_ENV_ variables, and never from the daemon's."""
        timeout = _seconds(os.getenv("AGENTD_ENV_TIMEOUT") or _TIMEOUT if timeout is None else timeout)
        token = token or _token_for(address)
        super().__init__(address, token=token, timeout=timeout, patience=min(timeout, _PATIENCE), **security)

    def describe(self) -> description.Description | None:
        """None from any server but `harness serve-env`."""
        method: Any = self._channel.unary_unary(f"/{description.SERVICE}/{description.METHOD}")
        try:
            answer = method(b"", timeout=self.timeout, metadata=self._metadata)
            return description.Description.model_validate_json(answer)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNIMPLEMENTED:
                return None
            raise self.error(error) from None
        except ValidationError as error:
            raise self.unusable(f"its description is not valid: {error.errors()[0]['msg']}") from None

    def process(self) -> WatchedCall:
        return self._stream(self._channel.stream_stream(f"/{SERVICE}/Process"))

    def error(self, error: grpc.RpcError) -> AgentError:
        match error.code():
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                return self.late()
            case grpc.StatusCode.UNAUTHENTICATED:
                return Unauthenticated(f"{self} needs a valid token; set {TOKEN_VARIABLE} to {self.address}=TOKEN")
            case grpc.StatusCode.RESOURCE_EXHAUSTED:
                return LimitExceeded(self.quote(error.details()))
            case grpc.StatusCode.UNIMPLEMENTED:
                return InvalidInput(f"the server at {self.address} does not speak dm_env_rpc; is it a daemon?")
        return Unreachable(f"lost {self} ({_tame(error.details())})")

    def late(self) -> TimedOut:
        return TimedOut(f"{super().late()}; AGENTD_ENV_TIMEOUT allows longer")

    def unusable(self, reason: object) -> InvalidInput:
        return InvalidInput(f"cannot use {self}: {_tame(reason)}")

    def quote(self, words: object) -> str:
        return f"{self} says: {_tame(words)}"

    def __str__(self) -> str:
        return f"the environment at {self.address}"

    def _is_an_answer(self, error: grpc.RpcError) -> bool:
        return error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def _tame(words: object) -> str:
    """A server's words, made fit for a message that may be printed as it is."""
    return printable(f"{words!s:.500}")


def _seconds(given: str | float) -> float:
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e6:
        raise InvalidInput(f"the timeout (AGENTD_ENV_TIMEOUT) must be above 0 and at most 1e6 seconds, not {given!r}")
    return seconds


def _token_for(address: Address) -> str | None:
    """Each token is written beside its server's address, so that no other server is ever sent it."""
    for entry in os.getenv(TOKEN_VARIABLE, "").split():
        place, _, token = entry.partition("=")
        try:
            if str(Address.parse(place)) == str(address):
                return token
        except InvalidInput:
            # The parser's own message would show what may be a token.
            raise InvalidInput(f"{TOKEN_VARIABLE} takes ADDRESS=TOKEN, as in {address}=TOKEN") from None
    return None
