"""The commands `eval`, `bias` and `watch`. Each imports its work late, so that `--help` is quick."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentd.common import terminal
from agentd.common.options import EnvArgs, History, Wrappers, counted, pairs
from agentd.common.prints import prints_diverted
from agentd.common.terminal import Device, Json, Plugins, Server, Store, open_host, print_json
from harness.cli.options import Env, Envs, Judged, MaxSteps, Seed, Workers

if TYPE_CHECKING:
    from agentd_client import Host
    from harness.api.judging import Found


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number")
    return value


def evaluate(
    env: Env,
    agent: Judged = None,
    episodes: Annotated[int | None, counted("Episodes to play. Default: 10, or 30 with --against.", most=10**6)] = None,
    envs: Envs = None,
    workers: Workers = None,
    seed: Seed = 0,
    min_return: Annotated[
        float | None, typer.Option(callback=_finite, metavar="X", help="Exit with status 1 if the mean is lower.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="POLICY", help="Compare on the same seeds with NAME@VERSION, random or file.py:function."),
    ] = None,
    min_gain: Annotated[
        float | None,
        typer.Option(
            callback=_finite, metavar="X", help="Exit with status 1 unless the gain's whole interval is above X."
        ),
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
    from agentd_client import InvalidInput
    from harness.report import content, decision, judgements

    if min_gain is not None and against is None:
        raise InvalidInput("--min-gain needs --against, to say what the gain is over")
    place = {"server": server, "store": store, "device": device}
    playing = {"seed": seed, "envs": envs, "workers": workers, "history": history, "max_steps": max_steps}
    found = _play(agent, env, episodes, env_arg, wrapper, against=against, video=video, **playing, **place)
    if json:
        print_json(found.describe())
    else:
        content.print_sections(judgements.score_sections(found, found.other_agents))
    if video:
        terminal.say(f"The first episode is in {video}")
    failures = []
    if min_return is not None and found.mean_return < min_return:
        failures.append(f"the mean return {found.mean_return:,.10g} is below --min-return {min_return:,.10g}")
    if min_gain is not None and found.against and not found.against.clears(min_gain):
        failures.append(decision.shortfall(found.against, min_gain))
    for failure in failures:
        terminal.say(f"failed: {failure}")
    if failures:
        raise typer.Exit(1)


def measure_bias(
    env: Annotated[
        str | None, typer.Option(help="As for eval. Without it, use the episodes that the daemon's clients streamed.")
    ] = None,
    agent: Judged = None,
    episodes: Annotated[
        int | None,
        counted("Episodes to play. Default: until it can tell, for about 30 seconds at most.", most=1_000_000),
    ] = None,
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
    from harness.report import content, judgements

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
    place = {"server": server, "store": store, "device": device}
    playing = {"seed": seed or 0, "envs": envs, "workers": workers, "history": history, "max_steps": max_steps}
    found = _play(agent, env, episodes or "auto", env_arg, wrapper, **playing, **place)
    if json:
        print_json({"env": found.env, "agent": found.agent, "version": found.version} | dataclasses.asdict(found.bias))
    else:
        content.print_sections(judgements.bias_sections(found, found.other_agents))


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


def _play(agent: str | None, env: str, episodes: Any, env_arg: EnvArgs, wrapper: Wrappers, **options: Any) -> Found:
    from harness.api.judging import evaluate

    with prints_diverted():
        return evaluate(agent, env, episodes, env_args=pairs(env_arg, "--env-arg"), wrappers=wrapper or (), **options)


def _measure_streamed(host: Host, reference: str, json: bool) -> None:
    from agentd_client import NotFound
    from harness.analysis.bias import streamed
    from harness.report import content, judgements

    agent = host.agent(reference)
    result = streamed.judge(agent, agent.recent_episodes())
    if result is None:
        raise NotFound(f"no client has lately streamed a greedy episode of {reference}; stream some, or pass --env")
    if json:
        document = dataclasses.asdict(result)
        bias = document.pop("bias")
        print_json({"env": None, "agent": reference, "version": result.version, **bias, "streamed": document})
    else:
        content.print_sections(judgements.streamed_sections(agent, result))
