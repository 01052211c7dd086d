"""The options that several commands take, and how their text is read."""

import ast
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

import typer

Env = Annotated[str, typer.Option(help="A short name, a Gymnasium id, module:Id, file.py:factory or grpc://HOST:PORT.")]
EnvArgs = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="For the environment's constructor.")]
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

_WORDS = {"true": True, "false": False, "none": None, "null": None}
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


def pairs(items: list[str] | None, flag: str) -> dict[str, Any]:
    """KEY=VALUE items. A value is a Python literal, true, false or none, or else plain text."""
    from agentd_client import InvalidInput

    values: dict[str, Any] = {}
    for item in items or ():
        key, equals, text = (part.strip() for part in item.partition("="))
        if not (key and equals):
            raise InvalidInput(f"{flag} takes KEY=VALUE, not {item!r}")
        try:
            value = _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = text
        if values.setdefault(key.replace("-", "_"), value) != value:
            raise InvalidInput(f"{flag} gives {key} two different values")
    return values
