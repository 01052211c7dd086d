"""The options that say which environment to make, and how their text is read. `--help` waits for this file."""

import ast
from typing import Annotated, Any

import typer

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
