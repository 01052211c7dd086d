"""The `harness` command. Each command imports its work late, so that `--help` is quick."""

import dataclasses
import shlex
import signal
import threading
from collections.abc import Callable
from typing import Annotated

import typer

from harness import judging, options, terminal
from harness.options import Env, EnvArgs, Envs, MaxSteps
from harness.reproduce import cli as reproduce
from harness.terminal import Device, Json, Server, Store, open_host, print_json

app = terminal.make_app("Train agents on Gymnasium environments, and judge their scores and Q-value bias.")


def main() -> None:
    terminal.run(app)


app.command("eval")(judging.evaluate)
app.command("bias")(judging.measure_bias)
app.command("watch")(judging.watch)


def _count(help: str) -> typer.models.OptionInfo:
    return typer.Option(parser=options.count, metavar="N", help=help)


@app.command()
def train(
    env: Env,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Default: ENV-ALGO.")] = None,
    algo: Annotated[str | None, typer.Option(help="Default: the adaptive one that suits the spaces.")] = None,
    recipe: Annotated[str | None, typer.Option(help="tuned (the default) or paper.")] = None,
    steps: Annotated[int | None, _count("Steps in all. Default: see `harness envs`.")] = None,
    envs: Envs = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Seeds the agent and its episodes. Default: 0.")] = None,
    settings: options.Settings = None,
    eval_every: Annotated[int | None, _count("Steps between evaluations. Default: a tenth of the run.")] = None,
    eval_episodes: Annotated[int, typer.Option(min=0, help="Episodes in each; 0 for no evaluations.")] = 5,
    env_arg: EnvArgs = None,
    max_steps: MaxSteps = None,
    server: Server = None,
    store: Store = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train an agent, or resume it if it exists. Ctrl-C saves."""
    from harness import training
    from harness.envs.task import Task
    from harness.report import progress, tables

    task = Task.named(env, options.pairs(env_arg, "--env-arg"), max_steps)
    given = options.pairs(settings, "--set")
    plan = training.Plan(task, agent, algo, recipe, seed, given, steps, envs, eval_every, eval_episodes)
    with open_host(server, store, device) as host, progress.TrainingProgress() as watcher:
        outcome = training.train(host, plan, watcher, _stop_on_signals())
        published = host.agent(outcome.agent).info().published is not None

    address = terminal.chosen_server(server, store)
    flags = [
        ("--env", task.name),
        ("--agent", outcome.agent + "@latest" * published),
        *(("--env-arg", item) for item in env_arg or ()),
        ("--max-steps", max_steps),
        ("--server", address) if address else ("--store", store),
    ]
    command = shlex.join(["harness", "eval", *(str(word) for flag in flags if flag[1] for word in flag)])
    if json:
        print_json({"env": task.name, **dataclasses.asdict(outcome), "eval_command": command})
    else:
        tables.print_training(outcome, command)
    if outcome.interrupted:
        raise typer.Exit(130)


def _stop_on_signals() -> Callable[[], bool]:
    """The first Ctrl-C or SIGTERM lets the step finish; a second breaks out of an environment that hangs."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop.is_set


app.add_typer(reproduce.app, name="reproduce")


@app.command("envs")
def list_envs(json: Json = False) -> None:
    """List the short names of environments."""
    from harness.envs.names import SHORT_NAMES

    if json:
        return print_json({"envs": [{"name": name, **short._asdict()} for name, short in SHORT_NAMES.items()]})
    rows = [(name, short.id, f"{short.steps:,}", short.envs) for name, short in SHORT_NAMES.items()]
    terminal.print_table("", ["name", "Gymnasium id", ">default --steps", ">default --envs"], rows)
    terminal.output.print(
        "\n--env also takes any Gymnasium id (CartPole-v1), module:Id or file.py:factory. "
        "Those train for 100,000 steps on one environment by default. "
        "Atari games (ALE/Asterix-v5) need the atari extra."
    )


@app.command("algos")
def list_algorithms(
    name: Annotated[str | None, typer.Argument(help="Show this algorithm's settings.")] = None,
    server: Server = None,
    store: Store = None,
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
