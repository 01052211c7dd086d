"""The options that several commands take, and how their text is read."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentd.common.options import counted, pairs
from agentd.common.values import GROUPED

if TYPE_CHECKING:
    from harness.envs.task import Task

Env = Annotated[
    str,
    typer.Option(metavar="NAME", help="A short name, a Gymnasium id, module:Id, file.py:factory or grpc://HOST:PORT."),
]
Workers = Annotated[
    int | None, typer.Option(min=0, max=64, help="The most extra processes for environments. Default: as many as help.")
]
Envs = Annotated[int | None, counted("Environments that step together.")]
MaxSteps = Annotated[int | None, counted("Cut episodes here. Default: the environment's limit, or else 10,000.")]
Judged = Annotated[
    str | None,
    typer.Option(metavar="NAME[@VERSION]", help="Default: the policy that ships for this environment."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting; see `harness algos NAME`."),
]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the episodes.")]
Recipe = Annotated[str | None, typer.Option(help="tuned (the default) or paper.")]
EvalEvery = Annotated[int | None, counted("Steps between evaluations. Default: a tenth of the run.")]


def settings(items: list[str] | None) -> dict[str, Any]:
    """Only the host knows whether 256,512 is one count or two widths, so that goes to it as text."""
    return pairs(items, "--set", keep=GROUPED)


def task(
    env: str, arguments: list[str] | None, max_steps: int | None, wrappers: list[str] | None, history: int | None
) -> "Task":
    from harness.envs.task import Task

    return Task.named(env, pairs(arguments, "--env-arg"), max_steps, wrappers, history)
