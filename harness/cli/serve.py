"""`harness serve-env`."""

from pathlib import Path
from typing import Annotated

import typer

from agentd.common.options import EnvArgs, History, Wrappers
from harness.cli import options


def _file(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help)


def serve_env(
    env: Annotated[str, typer.Option(help="A short name, a Gymnasium id, module:Id or file.py:factory.")],
    listen: Annotated[str, typer.Option(metavar="ADDRESS", help="HOST:PORT or unix:PATH.")] = "127.0.0.1:50052",
    env_arg: EnvArgs = None,
    wrapper: Wrappers = None,
    history: History = None,
    max_worlds: Annotated[int, typer.Option(min=1, max=4096, help="Instances that may exist at once.")] = 64,
    tls_cert: Annotated[Path | None, _file("The server's PEM certificate.")] = None,
    tls_key: Annotated[Path | None, _file("Its private key.")] = None,
    client_ca: Annotated[Path | None, _file("Require client certificates signed by this CA.")] = None,
    token_file: Annotated[Path | None, _file("Require one of these tokens, one a line.")] = None,
    insecure: Annotated[bool, typer.Option("--insecure", help="Allow an open address without TLS or tokens.")] = False,
) -> None:
    """Serve an environment over dm_env_rpc, until SIGTERM or Ctrl-C."""
    from agentd.common.access import Security
    from agentd_client.addresses import Address
    from harness.envs.serving import server

    address, security = Address.parse(listen), Security(tls_cert, tls_key, client_ca, token_file, None, insecure)
    task = options.task(env, env_arg, None, wrapper, history)
    server.serve(task, address, security, max_worlds)
