"""A gRPC connection to a daemon: credentials, waiting for it, and its failures as typed errors."""

import contextlib
import os
import time
from abc import ABC, abstractmethod
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import grpc

from agentd_client import limits
from agentd_client.addresses import Address
from agentd_client.errors import BY_STATUS, AgentError, InvalidInput, TimedOut, Unreachable, WrongState
from agentd_client.messages import SERVICE
from agentd_client.v1 import agentd_pb2 as pb
from agentd_client.watchdog import Watchdog, WatchedCall

File = str | os.PathLike[str]
STATUS_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}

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


class Link(ABC):
    """A channel to any gRPC server, under the rules on TLS and tokens. Each kind of server has a subclass."""

    _OPTIONS: ClassVar[list[tuple[str, int]]] = []
    _VARIABLES: ClassVar[str]
    """How the environment variables start that stand in for missing TLS arguments."""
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
        ca = ca or os.getenv(f"{self._VARIABLES}CA")
        certificate = certificate or os.getenv(f"{self._VARIABLES}CERTIFICATE")
        key = key or os.getenv(f"{self._VARIABLES}KEY")
        insecure = insecure or os.getenv(f"{self._VARIABLES}INSECURE") == "1"
        tls = bool(address.tls or ca or certificate)
        # `$(cat FILE)` keeps the byte order mark that some editors write.
        token = (token or "").removeprefix("\ufeff").strip()
        if not is_token(token):
            raise InvalidInput("a token is one line of printable ASCII, without spaces")
        if token and not (tls or address.is_local or insecure):
            raise InvalidInput(
                f"the token would reach {address} unencrypted; use tls://{address}, or set {self._VARIABLES}INSECURE=1"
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
        self._watchdog = Watchdog()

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
        self._watchdog.stop()
        self._channel.close()

    @abstractmethod
    def error(self, error: grpc.RpcError) -> AgentError: ...

    def late(self) -> TimedOut:
        return TimedOut(f"{self} gave no answer within {self.timeout:g} s")

    def _stream(self, method: Any) -> WatchedCall:
        self._check_open()
        return self._watchdog.watch(WatchedCall(partial(method, metadata=self._metadata), self._explain))

    def _explain(self, failure: Exception) -> AgentError:
        if isinstance(failure, grpc.RpcError):
            return self.error(failure)
        return self.late() if isinstance(failure, TimeoutError) else Unreachable(f"{self} ended the stream")

    def _is_an_answer(self, error: grpc.RpcError) -> bool:
        """Whether a health check that failed in this way still shows that the server is up."""
        return False

    def _check_open(self) -> None:
        if self.closed:
            raise WrongState("the host is closed")


class Connection(Link):
    _OPTIONS = KEEPALIVE_OPTIONS
    _VARIABLES = "AGENTD_"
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
            return self.call(method, request)
        except Unreachable:
            return self.write(method, request)

    def write(self, method: str, request: Any) -> Any:
        """A call that is sent once."""
        self.wait()
        return self.call(method, request)

    def is_answering(self) -> bool:
        """Tells a daemon that is slow from one that is frozen or cut off."""
        try:
            self._health(b"", timeout=1)
        except grpc.RpcError:
            return False
        return True

    def interact(self) -> WatchedCall:
        return self._stream(self._methods["Interact"])

    def __str__(self) -> str:
        return f"the daemon at {self.address}"

    def error(self, error: grpc.RpcError) -> AgentError:
        status = error.code().name
        if status == TimedOut.status:
            return self.late()
        # A proxy whose replica died resets the stream, which gRPC reports as INTERNAL.
        if status in (Unreachable.status, "CANCELLED") or "RST_STREAM" in str(error.details()):
            return Unreachable(f"lost {self} ({error.details()})")
        if status == "UNIMPLEMENTED":
            return AgentError(f"the server at {self.address} is no daemon, or an older one ({error.details()})")
        return BY_STATUS.get(status, AgentError)(error.details())

    def call(self, method: str, request: Any) -> Any:
        self._check_open()
        try:
            return self._methods[method](request, timeout=self.timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            raise self.error(error) from None
