"""`--help` as plain text. At 80 columns, Typer's boxes leave a few words a line, and give each switch a type."""

import re
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

# What Typer shows for a value that has no metavar. After a flag, it gives way to a placeholder.
_TYPE = re.compile(r" <([a-z]+)[a-z ]*>")
_PLACEHOLDERS = {"int": "N", "float": "X", "str": "NAME"}


def _placeholder(found: re.Match[str]) -> str:
    return f" {_PLACEHOLDERS.get(found[1], found[1].upper())}" if found.string.startswith("-") else ""


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                sections.setdefault(title, []).append((_TYPE.sub(_placeholder, record[0]), record[1]))
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


class _Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Wraps each summary, which Typer would cut short."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.get_short_help_str(200)) for name, command in self.commands.items()])


class App(typer.Typer):
    def __init__(self, description: str) -> None:
        super().__init__(
            cls=_Group,
            help=description,
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
        )

    def command(self, *arguments: Any, **options: Any) -> Any:
        return super().command(*arguments, cls=_Command, **options)
