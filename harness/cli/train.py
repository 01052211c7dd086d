"""`harness train`."""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated

import typer

from agentd.common import terminal
from agentd.common.options import EnvArgs, History, Wrappers, counted
from agentd.common.prints import prints_diverted
from agentd.common.terminal import Device, Json, Plugins, Server, Store, print_json
from harness.cli import options
from harness.cli.options import Env, Envs, MaxSteps


def train(
    env: Env,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Default: ENV-ALGO.")] = None,
    algo: Annotated[str | None, typer.Option(help="Default: the adaptive one that suits the spaces.")] = None,
    recipe: options.Recipe = None,
    steps: Annotated[int | None, counted("Steps in all. Default: see `harness envs`.")] = None,
    envs: Envs = None,
    workers: options.Workers = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Seeds the agent and its episodes. Default: 0.")] = None,
    settings: options.Settings = None,
    eval_every: options.EvalEvery = None,
    eval_episodes: Annotated[int, counted("Episodes in each; 0 for no evaluations.", least=0)] = 5,
    env_arg: EnvArgs = None,
    wrapper: Wrappers = None,
    history: History = None,
    max_steps: MaxSteps = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the run's settings and curves. Default: in the store.")
    ] = None,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Also write TensorBoard events there.")] = False,
    server: Server = None,
    store: Store = None,
    plugin: Plugins = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train an agent, or resume it if it exists. Ctrl-C saves."""
    from harness.api.training import run
    from harness.report import single_run
    from harness.running import training

    task = options.task(env, env_arg, max_steps, wrapper, history)
    given = options.settings(settings)
    plan = training.Plan(task, agent, algo, recipe, seed, given, steps, envs, eval_every, eval_episodes, workers)
    address = terminal.chosen_server(server, store)
    with prints_diverted():
        outcome, kept, published = run(plan, out, tensorboard, server, store, device)

    version = f"@{outcome.better_version.version}" if outcome.better_version else "@latest" * published
    flags = [
        ("--env", task.name),
        ("--agent", outcome.agent + version),
        *(("--env-arg", item) for item in env_arg or ()),
        *(("--wrapper", item) for item in task.wrappers),
        ("--history", history),
        *(("--plugin", item) for item in plugin or () if not address),
        ("--max-steps", max_steps),
        ("--server", address) if address else ("--store", store),
    ]
    command = shlex.join(["harness", "eval", *(str(word) for flag in flags if flag[1] for word in flag)])
    if json:
        print_json(
            {"env": task.name, **dataclasses.asdict(outcome), "out": kept and str(kept), "eval_command": command}
        )
    else:
        single_run.print_training(outcome, kept, command)
    if outcome.interrupted:
        raise typer.Exit(130)
