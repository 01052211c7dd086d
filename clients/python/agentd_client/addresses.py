"""Addresses, as the daemon listens on them and clients dial them."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from agentd_client.errors import InvalidInput

DEFAULT = "127.0.0.1:50051"


class Address(NamedTuple):
    """A Unix socket has a `path`; anything else has a `host` and a `port`."""

    host: str = ""
    port: int = 0
    path: str = ""
    tls: bool = False

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Takes HOST:PORT, tls://HOST:PORT or unix:PATH."""
        text = text.strip()
        if text.startswith("unix:") and (path := text.removeprefix("unix:").removeprefix("//")):
            return cls(path=path)
        try:
            url = urlsplit(text if "://" in text else f"//{text}")
            known = url.scheme in ("", "grpc", "tls") and url.path in ("", "/")
            if known and url.hostname and url.port is not None:
                return cls(url.hostname, url.port, tls=url.scheme == "tls")
        except ValueError:
            pass
        raise InvalidInput(f"{text!r} is not an address; write HOST:PORT, as in {DEFAULT}, or unix:PATH")

    @property
    def is_local(self) -> bool:
        if self.path or self.host == "localhost":
            return True
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
