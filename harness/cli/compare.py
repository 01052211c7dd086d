"""`harness compare`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from agentd.common.options import EnvArgs, History, Wrappers, counted, pairs
from agentd.common.prints import prints_diverted
from agentd.common.terminal import Device, Json, Plugins, on_stop, output, print_json, say
from harness.cli import options
from harness.cli.options import Envs, MaxSteps


def compare(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results. Runs that are there are not repeated.")],
    file: Annotated[Path | None, typer.Argument(help="A TOML file of what to compare. Flags outrank it.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="E1,E2", help="The environments.")] = None,
    algo: Annotated[list[str] | None, typer.Option(metavar="A1,A2", help="The first is the baseline.")] = None,
    seeds: Annotated[int | None, counted("Runs of each algorithm on each environment. Default: 5.")] = None,
    first_seed: Annotated[int | None, typer.Option(min=0, help="Seeds count up from this. Default: 0.")] = None,
    steps: Annotated[int | None, counted("Steps in each run. Default: see `harness envs`.")] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="KEY=V1,V2", help="Try each value, in the algorithms that have it.")
    ] = None,
    episodes: Annotated[int | None, counted("Greedy episodes that score each run. Default: 10.")] = None,
    eval_every: options.EvalEvery = None,
    eval_episodes: Annotated[int | None, counted("Episodes in each, or 0. Default: 5.", least=0)] = None,
    envs: Envs = None,
    env_arg: EnvArgs = None,
    wrapper: Wrappers = None,
    history: History = None,
    max_steps: MaxSteps = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Runs at a time. Default: one for each core.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Train algorithms on environments over several seeds, and say what the results support."""
    from harness.experiments.compare import design

    flags = {
        "env": ",".join(env) if env else None,
        "algo": ",".join(algo) if algo else None,
        "seeds": seeds,
        "first_seed": first_seed,
        "steps": steps,
        "recipe": recipe,
        "settings": options.settings(settings),
        "sweep": pairs(sweep, "--sweep"),
        "episodes": episodes,
        "eval_every": eval_every,
        "eval_episodes": eval_episodes,
        "envs": envs,
        "env_args": pairs(env_arg, "--env-arg"),
        "wrapper": wrapper or None,
        "history": history,
        "max_steps": max_steps,
    }
    wanted, out = design.read(file, flags), out.expanduser()

    from harness.experiments.compare import completion, summary
    from harness.report import comparison, content, progress

    on_stop()
    try:
        # Environments and Ray both print, and standard output is for the results.
        with prints_diverted():
            completion.complete(wanted, out, jobs, ray, device.strip().lower(), progress.counting)
    except KeyboardInterrupt:
        say("Stopped. The runs that ended are kept, and the same command resumes.")
        raise typer.Exit(130) from None
    found = summary.summarise(out)
    if json:
        print_json({"out": str(out), **found.describe()})
    else:
        content.print_sections(comparison.sections(found))
        output.print("For a page with the figures and numbers:")
        say(f"  harness report {shlex.quote(str(out))}", output)
    if any(attempt.status == "failed" for attempt in found.attempts):
        raise typer.Exit(1)
