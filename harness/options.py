"""The options that several commands take, and how their text is read."""

from decimal import Decimal, InvalidOperation
from typing import Annotated

import typer

from agentd.common.options import EnvArgs as EnvArgs
from agentd.common.options import History as History
from agentd.common.options import Wrappers as Wrappers
from agentd.common.options import pairs as pairs

Env = Annotated[str, typer.Option(help="A short name, a Gymnasium id, module:Id, file.py:factory or grpc://HOST:PORT.")]
Envs = Annotated[int | None, typer.Option(min=1, help="Environments that step together.")]
MaxSteps = Annotated[
    int | None,
    typer.Option(min=1, help="Cut episodes here. Default: the environment's limit, or else 10,000."),
]
Judged = Annotated[
    str | None,
    typer.Option(metavar="NAME[@VERSION]", help="Default: the policy that ships for this environment."),
]
Episodes = Annotated[int, typer.Option(min=1, max=1_000_000, help="Episodes to play.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting; see `harness algos NAME`."),
]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the episodes.")]
Recipe = Annotated[str | None, typer.Option(help="tuned (the default) or paper.")]

_SUFFIXES = {"k": 10**3, "m": 10**6}


def count(text: str) -> int:
    """A positive whole number, written as 300000, 300,000, 3e5 or 300k."""
    digits = str(text).strip().lower()
    factor = _SUFFIXES.get(digits[-1:], 1)
    digits = digits[:-1] if factor > 1 else digits
    try:
        value = Decimal(digits.replace(",", "")) * factor
        # "1,5M" might mean a decimal comma, so commas must stand between thousands.
        if 1 <= value <= 10**12 and value == int(value) and ("," not in digits or f"{int(value):,}" == digits):
            return int(value)
    except (InvalidOperation, ArithmeticError):
        pass
    raise typer.BadParameter(f"{text!r} is not a positive whole number such as 300000, 3e5 or 300k")


def counted(help: str) -> typer.models.OptionInfo:
    return typer.Option(parser=count, metavar="N", help=help)


EvalEvery = Annotated[int | None, counted("Steps between evaluations. Default: a tenth of the run.")]
