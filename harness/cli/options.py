"""How every command reads its options, and the arguments and options that several of them share."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand, TyperGroup

from harness.core.errors import SetupError
from harness.core.home import Home

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help="Where cassettes/ and traces/ lie. Default: HARNESS_HOME, else the project folder."),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run or trace id, a unique part of one, 'last', a kept name or a path.")
]
ProgramArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="A recorded program, to be served its recording.")
]
FormatOption = Annotated[Literal["table", "json"], typer.Option("--format", help="How to print the data.")]
TabularFormatOption = Annotated[
    Literal["table", "csv", "json"], typer.Option("--format", help="How to print the data.")
]
TagOption = Annotated[list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="May be repeated.")]
AgentFilterOption = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's runs.")]
SinceOption = Annotated[str | None, typer.Option("--since", metavar="TIME", help="An age such as 7d, or a date.")]
UntilOption = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Only runs that began before it.")]
ScoreFilterOption = Annotated[
    list[str] | None,
    typer.Option(
        "--score", metavar="TEST", help="NAME, NAME=true, NAME=false, NAME=none or like 'NAME<0.5'. May be repeated."
    ),
]
FindingOption = Annotated[
    str | None, typer.Option("--finding", metavar="CAUSE", help="Only runs with this finding, such as tool_error.")
]

_AFTER_DASHES = "harness.after_dashes"


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeated_and_empty(self, ctx, args)
        ctx.meta[_AFTER_DASHES] = args[args.index("--") + 1 :] if "--" in args else []
        return super().parse_args(ctx, args)


class StrictGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeated_and_empty(self, ctx, args)
        return super().parse_args(ctx, args)


def _refuse_repeated_and_empty(command: TyperCommand | TyperGroup, ctx: Any, args: list[str]) -> None:
    """The parser would keep only the last of a repeated option, and an unset shell variable would filter nothing."""
    values, _, given = command.make_parser(ctx).parse_args(list(args))
    before_the_command = ctx.parent.params if ctx.parent else {}
    for parameter, times in Counter(given).items():
        is_option, value = parameter.param_type_name == "option", values.get(parameter.name or "")
        name = " or ".join(parameter.opts + parameter.secondary_opts) if is_option else str(parameter.name).upper()
        if (times > 1 and not parameter.multiple) or (is_option and before_the_command.get(parameter.name)):
            raise SetupError(f"{name} is given more than once, and only one would count. Give it once.")
        words = value if isinstance(value, list | tuple) else [value]
        is_a_program = not is_option and parameter.nargs == -1 and "--" in args  # whose own arguments may be empty
        if not is_a_program and any(isinstance(word, str) and not word.strip() for word in words):
            raise SetupError(f"{name} is empty. Give it a value{', or leave it out' * (not parameter.required)}.")


def after_dashes(context: typer.Context) -> list[str]:
    """The words after `--`, for a command whose last argument takes several, and so has them too."""
    return list(context.meta[_AFTER_DASHES])


def use_home(given: Path | None) -> Home:
    """It goes into the environment, so that agents and child processes use it too."""
    if given:
        os.environ["HARNESS_HOME"] = str(given.expanduser().absolute())
    return Home.find()


def parse_pairs(pairs: Sequence[str] | None, option: str = "--tag") -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (name.strip() and equals) or (option == "--tag" and not value.strip()):
            raise SetupError(f"{option} takes NAME=VALUE, not {pair!r}.")
        if parsed.setdefault(name, value) != value:
            raise SetupError(
                f"{option} gives {name} two values, {parsed[name]!r} and {value!r}, and it can have only one. "
                "Run the command once for each."
            )
    return parsed
