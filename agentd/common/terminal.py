"""What the two command-line programs share. Imports are late wherever `--help` would wait for them."""

from __future__ import annotations

import atexit
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agentd.common import plugins

if TYPE_CHECKING:
    from agentd_client import Host


def _add_plugins(names: list[str] | None) -> list[str] | None:
    plugins.add_sources(names or ())
    return names


Server = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use the daemon here, not embedded agents. Or AGENTD_SERVER."),
]
Store = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where agents are kept. Or AGENTD_STORE; else the data folder."),
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE",
        callback=_add_plugins,
        help="A file.py or module that registers networks, encoders or rules. Or AGENTD_PLUGINS.",
    ),
]
"""Any host that the command then opens loads them."""
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

output = Console(markup=False, emoji=False, highlight=False)
messages = Console(stderr=True, markup=False, emoji=False, highlight=False)


def run(app: typer.Typer) -> None:
    """Runs a program, turning each foreseen failure into one line and exit status 1."""
    # gRPC's own log lines would repeat, less clearly, what the errors say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # The collector would otherwise spend a second walking torch's objects, as they load and again at exit.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        from agentd_client import AgentError

        if not isinstance(error, AgentError) or (type(error) is AgentError and error.__cause__):
            raise
        say(f"error: {' '.join(str(error).split())}")
        sys.exit(1)


def chosen_server(server: str | None, store: Path | None) -> str | None:
    """A flag outranks the environment."""
    return server or (None if store else os.getenv("AGENTD_SERVER") or None)


def open_host(server: str | None, store: Path | None, device: str = "auto") -> Host:
    if address := chosen_server(server, store):
        from agentd_client import connect

        if store or device != "auto" or plugins.sources():
            say("note: the daemon's own store, device and plug-ins apply")
        return connect(address)
    from agentd import embedded

    return embedded(store, device=device)


def printable(value: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def say(line: str, console: Console = messages) -> None:
    """One line, never wrapped, so that a command in it can be copied."""
    console.print(printable(line), soft_wrap=True)


def number(value: float | None, digits: int = 2, *, signed: bool = False) -> str:
    if value is None:
        return "-"
    style = "g" if abs(value) >= 1e9 or 0 < abs(value) < 10**-digits else "f"
    return f"{value:{'+' if signed else ''},.{digits}{style}}"


def print_table(title: str, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """A column whose name starts with '>' is aligned right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        right = column.startswith(">")
        table.add_column(column.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if title:
        output.print(printable(title), style="bold")
    output.print(table)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, allow_nan=False))


def on_stop(handler: Callable[..., object] = signal.default_int_handler) -> None:
    """For Ctrl-C and SIGTERM alike. By default, both raise KeyboardInterrupt."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, handler)
