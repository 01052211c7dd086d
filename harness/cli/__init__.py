"""The `harness` command. Each command imports its work late, so that `--help` is quick."""

import dataclasses
from typing import Annotated

import typer

from agentd.common import terminal
from agentd.common.help import App
from agentd.common.terminal import Json, Plugins, Server, Store, open_host, print_json
from harness.cli import judging, reproduce
from harness.cli.compare import compare
from harness.cli.pretrain import pretrain
from harness.cli.report import report
from harness.cli.serve import serve_env
from harness.cli.train import train

app = App("Train agents on Gymnasium environments, and judge their scores and Q-value bias.")


def main() -> None:
    terminal.run(app)


app.command("eval")(judging.evaluate)
app.command("bias")(judging.measure_bias)
app.command("watch")(judging.watch)
app.command()(train)
app.command()(pretrain)
app.command()(compare)
app.command()(report)
app.command()(serve_env)
app.add_typer(reproduce.app, name="reproduce")


@app.command("envs")
def list_envs(json: Json = False) -> None:
    """List the short names of environments."""
    from agentd.common.environments.names import SHORT_NAMES

    if json:
        return print_json({"envs": [{"name": name, **short._asdict()} for name, short in SHORT_NAMES.items()]})
    rows = [(name, short.id, f"{short.steps:,}", short.envs) for name, short in SHORT_NAMES.items()]
    terminal.print_table("", ["name", "Gymnasium id", ">default --steps", ">default --envs"], rows)
    terminal.output.print(
        "\n--env also takes any Gymnasium id (CartPole-v1), module:Id, file.py:factory or grpc://HOST:PORT. "
        "Those train for 100,000 steps on one environment by default. "
        "Atari games (ALE/Asterix-v5) need the atari extra."
    )


@app.command("algos")
def list_algorithms(
    name: Annotated[str | None, typer.Argument(help="Show this algorithm's settings.")] = None,
    server: Server = None,
    store: Store = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """List the algorithms, or the settings of one."""
    from agentd_client import InvalidInput
    from harness.report import tables

    with open_host(server, store) as host:
        algorithms = [row for row in host.algorithms() if name is None or row.name == name.lower()]
    if not algorithms:
        raise InvalidInput(f"unknown algorithm {name!r}; `harness algos` lists them all")
    if json:
        print_json({"algorithms": [dataclasses.asdict(row) for row in algorithms]})
    elif name:
        tables.print_settings(algorithms[0])
    else:
        tables.print_algorithms(algorithms)
