"""The harness's one link to agentd: opening a host, and the conventions that both commands share."""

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
    run,
    say,
)

__all__ = [
    "Device",
    "Json",
    "Server",
    "Store",
    "chosen_server",
    "make_app",
    "messages",
    "number",
    "open_host",
    "output",
    "print_json",
    "print_table",
    "run",
    "say",
]
