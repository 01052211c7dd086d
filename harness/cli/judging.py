"""The commands `eval`, `bias` and `watch`. Each imports its work late, so that `--help` is quick."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentd.common import terminal
from agentd.common.options import EnvArgs, History, Wrappers, counted
from agentd.common.prints import prints_diverted
from agentd.common.terminal import Device, Json, Plugins, Server, Store, open_host, print_json
from harness.cli import options
from harness.cli.options import Env, Envs, Episodes, Judged, MaxSteps, Seed

if TYPE_CHECKING:
    from agentd_client import Host
    from harness.envs.task import Task
    from harness.running.evaluation import Evaluation

_EPISODES, _ENVS = 10, 16
_FEWEST_SHARED_ENVS = 4  # with fewer, a worker's messages would outweigh its steps


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number")
    return value


Workers = Annotated[
    int | None,
    typer.Option(min=0, max=64, help="Extra processes for a long run. Default: spare cores, for short names."),
]


def evaluate(
    env: Env,
    agent: Judged = None,
    episodes: Episodes = _EPISODES,
    envs: Envs = None,
    workers: Workers = None,
    seed: Seed = 0,
    min_return: Annotated[
        float | None, typer.Option(callback=_finite, metavar="X", help="Exit with status 1 if the mean is lower.")
    ] = None,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Film the first episode: mp4, webm or gif.")
    ] = None,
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
    """Score an agent on greedy episodes, and measure its bias."""
    from harness.report import judgements

    task = options.task(env, env_arg, max_steps, wrapper, history)
    result, others = _play(task, agent, episodes, envs, workers, seed, lambda: open_host(server, store, device), video)
    if json:
        print_json(dataclasses.asdict(result) | {"other_agents": others})
    else:
        judgements.print_evaluation(result, others, in_full=False)
    if video:
        terminal.say(f"The first episode is in {video}")
    if min_return is not None and result.mean_return < min_return:
        terminal.say(f"failed: the mean return {result.mean_return:,.10g} is below --min-return {min_return:,.10g}")
        raise typer.Exit(1)


def measure_bias(
    env: Annotated[
        str | None, typer.Option(help="As for eval. Without it, use the episodes that the daemon's clients streamed.")
    ] = None,
    agent: Judged = None,
    episodes: Annotated[int | None, counted("Episodes to play. Default: 10.", most=1_000_000)] = None,
    envs: Envs = None,
    workers: Workers = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Chooses the episodes. Default: 0.")] = None,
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
    """Compare an agent's Q estimates with the returns it collects."""
    from agentd_client import InvalidInput
    from harness.report import judgements

    if env is None:
        if env_arg or wrapper or {episodes, envs, workers, seed, max_steps, history} != {None}:
            raise InvalidInput(
                "--episodes, --envs, --workers, --seed, --env-arg, --wrapper, --history and --max-steps need --env"
            )
        if agent is None or not terminal.chosen_server(server, store):
            raise InvalidInput(
                "pass --env to play episodes, or --agent and --server to use those that clients streamed"
            )
        with open_host(server, store, device) as host:
            return _measure_streamed(host, agent, json)
    task, count = options.task(env, env_arg, max_steps, wrapper, history), episodes or _EPISODES
    result, others = _play(task, agent, count, envs, workers, seed or 0, lambda: open_host(server, store, device))
    if json:
        names = {"env": result.env, "agent": result.agent, "version": result.version}
        print_json(names | dataclasses.asdict(result.bias))
    else:
        judgements.print_evaluation(result, others, in_full=True)


def watch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The agent.")],
    every: Annotated[float, typer.Option(min=0.1, max=86_400, callback=_finite, help="Seconds between looks.")] = 2,
    once: Annotated[bool, typer.Option("--once", help="Look once, and exit. --json implies this.")] = False,
    server: Server = None,
    store: Store = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Follow an agent's returns, values and bias while clients use it. Ctrl-C ends."""
    from harness.report import watching

    with open_host(server, store) as host:
        agent = host.agent(name)
        if not terminal.chosen_server(server, store):
            terminal.say("note: without --server, only saved versions can be seen")
        if json:
            print_json(dataclasses.asdict(watching.look(agent)))
        elif once:
            watching.print_once(agent)
        else:
            terminal.on_stop()
            watching.follow(agent, every)


def _play(
    task: Task,
    agent: str | None,
    episodes: int,
    envs: int | None,
    workers: int | None,
    seed: int,
    connect: Callable[[], Host],
    video: Path | None = None,
) -> tuple[Evaluation, list[str]]:
    """The result, and the user's other agents for this task."""
    from harness.envs.seeding import unseeded_note
    from harness.report import progress
    from harness.running import evaluation
    from harness.running.video import filmed
    from harness.running.workers import EpisodePool, spare_cores

    # A simulator that we do not know may not allow a second instance.
    count = min(episodes, envs or (_ENVS if task.short else 1))
    if workers is None:
        workers = spare_cores() if task.short else 0
    is_slow = task.short is not None and task.short.is_slow
    if is_slow and not envs:
        count = min(count, max(_FEWEST_SHARED_ENVS, math.ceil(episodes / (1 + workers))))
    with prints_diverted(), contextlib.ExitStack() as stack:
        pool = stack.enter_context(EpisodePool(task, count, episodes, workers))
        if is_slow:
            # They get ready while this process loads the agent.
            pool.start(episodes - count)
        instances = [stack.enter_context(filmed(task, video))] if video else []
        instances += stack.enter_context(task.instances(count - len(instances), len(instances)))
        host = stack.enter_context(connect())
        judged, others = evaluation.choose_agent(host, task, instances[0], agent)
        with progress.counting("Playing", episodes) as advance:
            result = evaluation.evaluate(judged, task, instances, episodes, seed, advance, pool)
    if result.mask_source:
        terminal.say(progress.mask_note(result.mask_source))
    if result.seed is None:
        terminal.say(unseeded_note(task.name))
    if not task.wrapping and (wrapping := judged.spec.labels.get("wrapping")) and not task.is_remote:
        terminal.say(f"note: {judged.name} was trained with {wrapping}, and has played without")
    return result, others


def _measure_streamed(host: Host, reference: str, json: bool) -> None:
    from agentd_client import NotFound
    from harness.analysis.bias import streamed
    from harness.report import judgements

    agent = host.agent(reference)
    result = streamed.judge(agent, agent.recent_episodes())
    if result is None:
        raise NotFound(f"no client has lately streamed a greedy episode of {reference}; stream some, or pass --env")
    if json:
        document = dataclasses.asdict(result)
        bias = document.pop("bias")
        print_json({"env": None, "agent": reference, "version": result.version, **bias, "streamed": document})
    else:
        judgements.print_streamed(agent, result)
