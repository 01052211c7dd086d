"""The harness's one link to agentd: hosts, simulated runs, the rules for servers, and both commands' conventions."""

from pathlib import Path
from types import ModuleType
from typing import Any

from agentd.durable import replace_file
from agentd.terminal import (
    Device,
    Json,
    Server,
    Store,
    chosen_server,
    make_app,
    messages,
    number,
    open_host,
    output,
    print_json,
    print_table,
    printable,
    run,
    say,
)

__all__ = [
    "Device",
    "Json",
    "Server",
    "Store",
    "chosen_server",
    "default_store",
    "make_app",
    "messages",
    "number",
    "open_host",
    "output",
    "print_json",
    "print_table",
    "printable",
    "replace_file",
    "run",
    "say",
    "server_rules",
    "simulation",
]


def default_store() -> Path:
    from agentd.folders import default_root

    return default_root()


def server_rules() -> tuple[ModuleType, ModuleType, ModuleType]:
    """The daemon's `access`, `listening` and `logs`. Imported late, since `--help` should not wait for gRPC."""
    from agentd.server import access, listening, logs

    return access, listening, logs


def simulation(algorithm: str, settings: dict[str, Any], model: Any) -> Any:
    """An `agentd.simulation.Simulation`. Imported late, since `--help` should not wait for numba."""
    from agentd.simulation import Simulation

    return Simulation(algorithm, settings, model)
