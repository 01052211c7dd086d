"""`harness pretrain`."""

import dataclasses
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from agentd.common import terminal
from agentd.common.options import EnvArgs, History, Wrappers, counted
from agentd.common.prints import prints_diverted
from agentd.common.terminal import Device, Json, Plugins, Server, Store, open_host, print_json, say
from harness.cli import options
from harness.cli.options import MaxSteps

_LOG_SECONDS = 10


def pretrain(
    data: Annotated[
        Path, typer.Option(metavar="FILE", help="CSV, .parquet, .npz, or a Minari dataset's folder or id.")
    ],
    agent: Annotated[str, typer.Option(metavar="NAME", help="A new agent, or one that exists.")],
    env: Annotated[
        str | None, typer.Option(metavar="NAME", help="Gives the spaces. Default: assume them from the log.")
    ] = None,
    updates: Annotated[int | None, counted("Default: chosen from the log's size.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME,NAME",
            help="The columns of observation, next_observation, action, reward, cost, terminated, truncated, done, "
            "episode, step or time. Default: by their names.",
        ),
    ] = None,
    algo: Annotated[str | None, typer.Option(help="Default: the adaptive one that suits the spaces.")] = None,
    recipe: options.Recipe = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Seeds the agent. Default: 0.")] = None,
    settings: options.Settings = None,
    env_arg: EnvArgs = None,
    wrapper: Wrappers = None,
    history: History = None,
    max_steps: MaxSteps = None,
    server: Server = None,
    store: Store = None,
    plugin: Plugins = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Teach an agent from a controller's log. Ctrl-C saves."""
    from agentd_client import InvalidInput
    from harness.logs import columns
    from harness.running import pretraining, training

    if not env and (env_arg or wrapper or history or max_steps):
        raise InvalidInput("--env-arg, --wrapper, --history and --max-steps need --env")
    # With no --env, this name is only a blank for the user to fill in the next commands.
    task = options.task(env or "ENV", env_arg, max_steps, wrapper, history)
    plan, roles = (
        training.Plan(task, agent, algo, recipe, seed, options.settings(settings)),
        columns.parse(column or ()),
    )
    terminal.on_stop()
    with prints_diverted(), ExitStack() as stack:
        plant = stack.enter_context(task.instances(1))[0] if env else None
        host = stack.enter_context(open_host(server, store, device))
        existing = pretraining.find(host, plan, plant)
        log = pretraining.read(data, roles, existing, plant)
        say(f"Read {log.steps:,} steps in {len(log.episodes):,} episode{'s' * (len(log.episodes) > 1)} from {data}.")
        for note in log.notes:
            say(f"  {note}")
        with _progress(agent) as progress:
            outcome = pretraining.pretrain(host, plan, log, existing, plant, updates, progress)

    address = terminal.chosen_server(server, store)
    flags = [
        ("--env", task.name),
        *(("--env-arg", item) for item in env_arg or ()),
        *(("--wrapper", item) for item in task.wrappers),
        ("--history", history),
        ("--max-steps", max_steps),
        *(("--plugin", item) for item in plugin or () if not address),
        ("--server", address) if address else ("--store", store),
    ]
    shared = shlex.join(str(word) for flag in flags if flag[1] for word in flag)
    saved = f"{outcome.agent}@{outcome.version or 'latest'}"
    judge = f"harness eval --agent {saved} {shared} --against random"
    go_online = f"harness train --agent {outcome.agent} {shared} --steps {outcome.online_goal}"
    if json:
        spaces = {"observation_space": str(log.observation_space), "action_space": str(log.action_space)}
        reading = {"columns": log.columns, **spaces, "notes": log.notes}
        print_json({**dataclasses.asdict(outcome), **reading, "eval_command": judge, "train_command": go_online})
    else:
        lines = [
            f"{'Stopped early. ' * outcome.interrupted}Saved {saved} ({outcome.algorithm}) "
            f"after {outcome.updates:,} updates.",
            "To judge it (for your own controller, write FILE.py:FUNCTION in place of random):",
            f"  {judge}",
            f"To go on learning online (--steps includes the {outcome.steps:,} that it has):",
            f"  {go_online}",
        ]
        for line in lines if env else [*lines, "ENV is your plant or its simulator, such as sim.py:make."]:
            say(line, terminal.output)
    if outcome.interrupted:
        raise typer.Exit(130)


@contextmanager
def _progress(name: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line now and then elsewhere."""
    from rich.progress import Progress

    say(f"Pretraining {name}. Ctrl-C saves.")
    is_live, said = terminal.messages.is_terminal, time.monotonic()
    with Progress(console=terminal.messages, transient=True, disable=not is_live) as bars:
        bar = bars.add_task("Updates", total=None)

        def show(done: int, total: int) -> None:
            nonlocal said
            bars.update(bar, completed=done, total=total)
            if not is_live and time.monotonic() - said > _LOG_SECONDS:
                said = time.monotonic()
                say(f"{done:,}/{total:,} updates")

        yield show
