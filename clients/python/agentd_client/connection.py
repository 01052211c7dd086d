"""A gRPC connection to a daemon: credentials, waiting for it, and its failures as typed errors."""

import contextlib
import os
import time
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import grpc

from agentd_client import limits
from agentd_client.addresses import Address
from agentd_client.errors import BY_STATUS, AgentError, InvalidInput, TimedOut, Unreachable, WrongState
from agentd_client.messages import SERVICE
from agentd_client.v1 import agentd_pb2 as pb

File = str | os.PathLike[str]

# Both ends use these. A message may hold a full batch and a little besides.
SIZE_OPTION = ("grpc.max_receive_message_length", limits.MESSAGE_BYTES + 2**20)
KEEPALIVE_OPTIONS = [
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_RECONNECT_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.use_local_subchannel_pool", 1),
]


def read_file(path: File | None) -> bytes | None:
    try:
        return Path(path).expanduser().read_bytes() if path else None
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None


def is_token(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


class Link:
    """A channel to any gRPC server, under the rules on TLS and tokens. Each kind of server has a subclass."""

    _OPTIONS: ClassVar[list[tuple[str, int]]] = []
    _INSECURE_VARIABLE: ClassVar[str]
    _NOBODY_THERE: ClassVar[str]

    def __init__(
        self,
        address: Address,
        *,
        token: str | None,
        ca: File | None,
        certificate: File | None,
        key: File | None,
        insecure: bool,
        timeout: float,
        patience: float,
    ) -> None:
        self.address, self.timeout, self.patience = address, timeout, patience
        self.closed = False
        tls = bool(address.tls or ca or certificate)
        # `$(cat FILE)` keeps the byte order mark that some editors write.
        token = (token or "").removeprefix("\ufeff").strip()
        if not is_token(token):
            raise InvalidInput("a token is one line of printable ASCII, without spaces")
        if token and not (tls or address.is_local or insecure):
            raise InvalidInput(
                f"the token would reach {address} unencrypted; use tls://{address}, or set {self._INSECURE_VARIABLE}=1"
            )
        if bool(certificate) != bool(key):
            raise InvalidInput("a client certificate and its key go together")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else None
        options = [
            SIZE_OPTION,
            *self._OPTIONS,
            *_RECONNECT_OPTIONS,
            ("grpc.enable_http_proxy", int(not address.is_local)),
        ]
        if tls:
            credentials = grpc.ssl_channel_credentials(read_file(ca), read_file(key), read_file(certificate))
            self._channel = grpc.secure_channel(str(address), credentials, options)
        else:
            self._channel = grpc.insecure_channel(str(address), options)
        self._health: Any = self._channel.unary_unary("/grpc.health.v1.Health/Check")

    def wait(self) -> None:
        """Gives a server that is starting or restarting some time to answer."""
        self._check_open()
        deadline = time.monotonic() + self.patience
        while True:
            try:
                self._health(b"", timeout=max(1.0, deadline - time.monotonic()))
                return
            except grpc.RpcError as error:
                if self._is_an_answer(error):
                    return
                if time.monotonic() > deadline:
                    reason = str(error.details()).rpartition("last error: ")[2]
                    nobody = self._NOBODY_THERE.format(self.address)
                    raise Unreachable(f"{nobody}, or check the address and TLS settings ({reason})") from None
                time.sleep(0.05)
                # The call above fails at once and says why, but older gRPC reconnects only while a call waits.
                with contextlib.suppress(grpc.RpcError):
                    self._health(b"", timeout=deadline - time.monotonic(), wait_for_ready=True)

    def close(self) -> None:
        self.closed = True
        self._channel.close()

    def _is_an_answer(self, error: grpc.RpcError) -> bool:
        """Whether a health check that failed in this way still shows that the server is up."""
        return False

    def _check_open(self) -> None:
        if self.closed:
            raise WrongState("the host is closed")


class Connection(Link):
    _OPTIONS = KEEPALIVE_OPTIONS
    _INSECURE_VARIABLE = "AGENTD_INSECURE"
    _NOBODY_THERE = "no daemon answers at {}; start one with `agentd serve`"

    @cached_property
    def _methods(self) -> dict[str, Any]:
        return {
            method.name: (self._channel.stream_stream if method.client_streaming else self._channel.unary_unary)(
                f"/{SERVICE.full_name}/{method.name}",
                getattr(pb, method.input_type.name).SerializeToString,
                getattr(pb, method.output_type.name).FromString,
            )
            for method in SERVICE.methods
        }

    def read(self, method: str, request: Any) -> Any:
        """A call that changes nothing, and so may be tried again."""
        try:
            return self._call(method, request)
        except Unreachable:
            return self.write(method, request)

    def write(self, method: str, request: Any) -> Any:
        """A call that is sent once."""
        self.wait()
        return self._call(method, request)

    def interact(self, requests: Any) -> Any:
        self._check_open()
        return self._methods["Interact"](requests, metadata=self._metadata)

    def error(self, error: grpc.RpcError) -> AgentError:
        status = error.code().name
        if status == TimedOut.status:
            return TimedOut(f"the daemon at {self.address} gave no answer within {self.timeout:g} s")
        # A proxy whose replica died resets the stream, which gRPC reports as INTERNAL.
        if status in (Unreachable.status, "CANCELLED") or "RST_STREAM" in str(error.details()):
            return Unreachable(f"lost the daemon at {self.address} ({error.details()})")
        if status == "UNIMPLEMENTED":
            return AgentError(f"the server at {self.address} is no daemon, or an older one ({error.details()})")
        return BY_STATUS.get(status, AgentError)(error.details())

    def _call(self, method: str, request: Any) -> Any:
        self._check_open()
        try:
            return self._methods[method](request, timeout=self.timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            raise self.error(error) from None
