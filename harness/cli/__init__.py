"""The `harness` command. Each subcommand is the function `command` of a module below, imported only when it is used."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from harness.cli.options import HomeOption, StrictCommand, StrictGroup, use_home
from harness.core.errors import Divergence, HarnessError

COMMANDS = {  # by package, and heading in --help
    ("run", "Run and look"): {
        "demo": "See it all work, with no key.",
        "run": "Run an agent and record it.",
        "chat": "Talk to an agent, a run for each turn.",
        "runs": "List recorded runs.",
        "show": "Show a run's spans, or exactly what one step sent.",
        "replay": "Drive the loop from a cassette, offline.",
        "sql": "Query all runs with SQL.",
    },
    ("debug", "Debug and test"): {
        "why": "Say what went wrong, and what to try next.",
        "patterns": "Say what failed conversations have in common.",
        "diff": "Compare two runs, from where they part.",
        "fork": "Take a run up to a step, then go live.",
        "bisect": "Find the step at which a run was lost.",
        "resume": "Continue a run that did not complete.",
        "keep": "Keep a run as a regression test.",
        "test": "Replay kept runs against today's agent.",
        "textconv": "Print a cassette for git diff, without ids and times.",
    },
    ("judge", "Judge"): {
        "score": "Note how good a run was.",
        "tag": "Change the tags of a recorded run.",
        "eval": "Run an agent on a suite of cases, and score it.",
        "cases": "Write recorded runs to a file of eval cases.",
        "rescore": "Apply a suite's scorers to runs that already exist.",
        "quality": "Compare scores, and say whether one group is better.",
    },
    ("programs", "Other programs and formats"): {
        "record": "Record any program's model calls.",
        "proxy": "Record model calls as a standing proxy.",
        "collect": "Receive OpenTelemetry traces, and make runs of them.",
        "import": "Import traces, transcripts or cassettes.",
        "export": "Export to vcrpy, OTLP or Parquet.",
    },
    ("analyse", "Analyse"): {
        "cost": "Say what runs cost, why, and what to change.",
        "dashboard": "Print a dashboard, or write it as a page.",
        "ui": "Browse runs in a local web viewer.",
        "prune": "Remove old runs.",
    },
}


def main(args: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if args is None else args)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, for a terminal that lacks a character
    try:
        _app(words)(_repeat_list_options(words), prog_name="harness")
    except HarnessError as error:
        from harness.cli.output import complain

        complain(error)
        sys.exit(1 if isinstance(error, Divergence) else 2)


def _app(words: list[str]) -> typer.Typer:
    app = typer.Typer(cls=StrictGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_before_any_command)
    for (package, panel), commands in COMMANDS.items():
        for name, summary in commands.items():
            module = f"harness.cli.{package}.{'import_' if name == 'import' else name}"
            function = import_module(module).command if name in words[:3] else _only_listed
            settings = {"ignore_unknown_options": name == "score"}  # so that its value may be negative
            add = app.command(
                name, cls=StrictCommand, short_help=summary, rich_help_panel=panel, context_settings=settings
            )
            add(function)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("replay-harness"))
        raise typer.Exit


def _before_any_command(
    home: HomeOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run agents so that every run can be replayed, queried with SQL and turned into a test."""
    use_home(home)


def _only_listed() -> None:
    raise typer.BadParameter("put the command first, and its options after it")


def _repeat_list_options(words: list[str]) -> list[str]:
    """`--live-tools a b` as the parser wants it: `--live-tools a --live-tools b`."""
    spelled: list[str] = []
    for position, word in enumerate(words):
        if word == "--":
            return spelled + words[position:]
        if spelled[-2:-1] == ["--live-tools"] and not word.startswith("-"):
            spelled.append("--live-tools")
        spelled.append(word)
    return spelled
