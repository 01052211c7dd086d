"""The options that say which environment to make, and how their text is read. `--help` waits for this file."""

import ast
import re
from typing import Annotated, Any

import typer

from agentd.common import values

LONGEST_HISTORY = 1000

EnvArgs = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="For the environment's constructor.")]
Wrappers = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE:CLASS[,KEY=VALUE]", help="Wrap the environment. Repeat it, innermost first."),
]
History = Annotated[
    int | None, typer.Option(min=1, max=LONGEST_HISTORY, metavar="N", help="Observe the last N observations.")
]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def counted(help: str, least: int = 1, most: int = values.LARGEST_COUNT) -> typer.models.OptionInfo:
    def parse(text: str) -> int:
        try:
            return values.count(text, least, most)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(parser=parse, metavar="N", help=help)


def _value(text: str) -> Any:
    if values.PADDED.fullmatch(text):
        return values.count(text)
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def pairs(items: list[str] | None, flag: str, keep: re.Pattern[str] | None = None) -> dict[str, Any]:
    """KEY=VALUE items. A value is a Python literal, true, false or none, or else plain text, as is any to `keep`."""
    from agentd_client import InvalidInput

    found: dict[str, Any] = {}
    for item in items or ():
        key, equals, text = (part.strip() for part in item.partition("="))
        if not (key and equals):
            raise InvalidInput(f"{flag} takes KEY=VALUE, not {item!r}")
        try:
            value = text if keep and keep.fullmatch(text) else _value(text)
        except ValueError as error:
            raise InvalidInput(f"{flag} {key}: {error}; in a list, write numbers without commas") from None
        if found.setdefault(key.replace("-", "_"), value) != value:
            raise InvalidInput(f"{flag} gives {key} two different values")
    return found
