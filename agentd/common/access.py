"""Who may connect and what they may do: TLS, client certificates and bearer tokens."""

import hashlib
import ssl
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from agentd_client.addresses import Address
from agentd_client.connection import is_token, read_file
from agentd_client.errors import AgentError, InvalidInput, NotAllowed, Unauthenticated
from agentd_client.messages import SERVICE

SHORTEST_TOKEN = 16
_READING_METHODS = {
    "ListAlgorithms",
    "GetAgent",
    "ListAgents",
    "GetStats",
    "GetRecentEpisodes",
    "Act",
    "Values",
    "Interact",
}


@dataclass(frozen=True)
class Security:
    certificate: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    token_file: Path | None = None
    act_token_file: Path | None = None
    insecure: bool = False

    def check(self, address: Address, metrics: Address | None = None) -> None:
        if address.tls and not self.certificate:
            raise InvalidInput("TLS needs both --tls-cert and --tls-key")
        if metrics and (metrics.path or not (metrics.is_local or self.insecure)):
            raise InvalidInput("metrics have no authentication; give a loopback HOST:PORT, or pass --insecure")
        authenticated = self.client_ca or self.token_file or self.act_token_file
        if not (address.is_local or self.insecure or (self.certificate and authenticated)):
            raise InvalidInput(
                f"{address} can be reached from other machines; give --tls-cert and --tls-key with "
                "--token-file or --client-ca, or pass --insecure"
            )

    def credentials(self) -> grpc.ServerCredentials | None:
        if not (self.certificate or self.key or self.client_ca):
            return None
        key, certificate, client_ca = map(read_file, (self.key, self.certificate, self.client_ca))
        if not (self.certificate and key and certificate):
            raise InvalidInput("TLS needs both --tls-cert and --tls-key")
        # gRPC would report a bad file only as a failure to bind.
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.key, password="")
            if self.client_ca:
                context.load_verify_locations(self.client_ca)
        except ssl.SSLError as error:
            raise InvalidInput(f"the TLS files must be PEM, with an unencrypted key that matches: {error}") from None
        return grpc.ssl_server_credentials([(key, certificate)], client_ca, require_client_auth=bool(client_ca))


class Tokens(grpc.aio.ServerInterceptor):
    """Refuses a call before its request is read. Health and reflection need no token."""

    def __init__(self, security: Security, refusal: str = "this daemon needs a valid token; set AGENTD_TOKEN") -> None:
        self._refusal = refusal
        # Looking up digests leaks nothing about a token through timing.
        self._may_write = dict.fromkeys(_digests(security.token_file), True)
        for digest in _digests(security.act_token_file):
            if self._may_write.setdefault(digest, False):
                raise InvalidInput("the same token is in both token files")

    def check(self, metadata: Iterable[Any] | None, *, writes: bool) -> None:
        if not self._may_write:
            return
        scheme, _, token = dict(metadata or ()).get("authorization", "").partition(" ")
        may_write = self._may_write.get(_digest(token)) if scheme.lower() == "bearer" else None
        if may_write is None:
            raise Unauthenticated(self._refusal)
        if writes and not may_write:
            raise NotAllowed("this token may only act and evaluate")

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        service, _, method = details.method.lstrip("/").partition("/")
        try:
            if service == SERVICE.full_name:
                self.check(details.invocation_metadata, writes=method not in _READING_METHODS)
        except AgentError as error:
            code, message = grpc.StatusCode[error.status], str(error)

            async def refuse(requests: Any, context: grpc.aio.ServicerContext) -> None:
                await context.abort(code, message)

            return grpc.stream_stream_rpc_method_handler(refuse)
        return await continuation(details)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _digests(path: Path | None) -> list[bytes]:
    if path is None:
        return []
    lines = [line.strip() for line in (read_file(path) or b"").decode("utf-8-sig", "replace").splitlines()]
    tokens = {number: line for number, line in enumerate(lines, 1) if line and not line.startswith("#")}
    rule = f"one token a line, each of {SHORTEST_TOKEN} or more ASCII characters without spaces"
    if not tokens:
        raise InvalidInput(f"{path} has no token; it must hold {rule}")
    for number, token in tokens.items():
        if not is_token(token) or len(token) < SHORTEST_TOKEN:
            raise InvalidInput(f"line {number} of {path} is no token; the file must be UTF-8, and hold {rule}")
    return [_digest(token) for token in tokens.values()]
