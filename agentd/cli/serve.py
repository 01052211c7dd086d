"""`agentd serve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentd.common.terminal import (
    Device,
    Plugins,
    Store,
)

if TYPE_CHECKING:
    pass

_SECURITY, _LIMITS = "Security", "Limits"


def _file(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help, rich_help_panel=_SECURITY)


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    return int(TypeAdapter(ByteSize).validate_python(text))


def _memory(help: str) -> typer.models.OptionInfo:
    return typer.Option(parser=_size, metavar="SIZE", help=help, rich_help_panel=_LIMITS)


def serve(
    listen: Annotated[str, typer.Option(metavar="ADDRESS", help="HOST:PORT or unix:PATH.")] = "127.0.0.1:50051",
    store: Store = None,
    plugin: Plugins = None,
    device: Device = "auto",
    read_only: Annotated[bool, typer.Option("--read-only", help="Serve the store, and never change it.")] = False,
    save_every: Annotated[float, typer.Option(min=0.01, help="Seconds between a learner's saves.")] = 300,
    metrics: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics.")] = None,
    tls_cert: Annotated[Path | None, _file("The daemon's PEM certificate.")] = None,
    tls_key: Annotated[Path | None, _file("Its private key.")] = None,
    client_ca: Annotated[Path | None, _file("Require client certificates signed by this CA.")] = None,
    token_file: Annotated[Path | None, _file("Tokens, one a line, that may do anything.")] = None,
    act_token_file: Annotated[Path | None, _file("Tokens that may only act and evaluate.")] = None,
    insecure: Annotated[
        bool,
        typer.Option("--insecure", help="Allow an open address without TLS or tokens.", rich_help_panel=_SECURITY),
    ] = False,
    max_agents: Annotated[int, typer.Option(min=1, help="Agents in the store.", rich_help_panel=_LIMITS)] = 1000,
    max_streams: Annotated[int, typer.Option(min=1, help="Open streams.", rich_help_panel=_LIMITS)] = 1024,
    max_agent_memory: Annotated[int | None, _memory("For one agent, as in 8GB. Default: half the RAM.")] = None,
    max_memory: Annotated[int | None, _memory("For all loaded agents. Default: 3/4 of the RAM.")] = None,
) -> None:
    """Run the gRPC daemon until SIGTERM or Ctrl-C, which save every learner."""
    from agentd.common.access import Security
    from agentd_client.addresses import Address

    address, metrics_address = Address.parse(listen), Address.parse(metrics) if metrics else None
    security = Security(tls_cert, tls_key, client_ca, token_file, act_token_file, insecure)
    security.check(address, metrics_address)

    from agentd.common import logs
    from agentd.hosting.registry import Registry
    from agentd.hosting.resources import Limits
    from agentd.server import daemon

    memory = {"agent_memory": max_agent_memory, "total_memory": max_memory}
    limits = Limits(max_agents, max_streams, **{key: size for key, size in memory.items() if size is not None})
    logs.configure()
    registry = Registry(store, device=device, read_only=read_only, save_every=save_every, limits=limits)
    daemon.serve(registry, address, security, metrics_address)
