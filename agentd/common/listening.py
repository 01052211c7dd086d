"""How a server takes its address. The daemon and the harness's environment server both do it this way."""

import contextlib
import os
import socket

import grpc

from agentd.common.access import Security
from agentd_client.addresses import Address
from agentd_client.connection import KEEPALIVE_OPTIONS, SIZE_OPTION
from agentd_client.errors import InvalidInput

OPTIONS = [
    SIZE_OPTION,
    *KEEPALIVE_OPTIONS,
    # By default, a second server would silently share the port.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
]


def bind(server: grpc.Server | grpc.aio.Server, address: Address, security: Security) -> Address:
    """The address with its port filled in. From here on, the process's sockets and files are its owner's alone."""
    os.umask(0o077)
    credentials = security.credentials()
    if address.host == "localhost":
        # gRPC is content with either of its two addresses, so two servers could split them.
        address = address._replace(host="127.0.0.1")
    taken = InvalidInput(f"cannot listen on {address}; is a daemon there already? Choose another with --listen")
    if address.path:
        # gRPC would unlink a live server's socket.
        with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
            probe.connect(address.path)
            raise taken
    try:
        port = (
            server.add_secure_port(str(address), credentials) if credentials else server.add_insecure_port(str(address))
        )
    except RuntimeError:
        raise taken from None
    return address._replace(port=port)
