"""harness tag"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.cassette.locate import locate
from harness.cassette.scores_file import tags_of
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, RunArgument, parse_pairs, use_home
from harness.cli.output import out, print_json, text
from harness.core.errors import SetupError
from harness.runtime.tag import change_tags


def command(
    run: RunArgument,
    tags: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE...", help="To add or replace.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="To take off. May be repeated.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Every turn of its conversation.")] = False,
    agent: Annotated[str | None, typer.Option(metavar="AGENT", help="Whose masks the tags go through.")] = None,
    mask: agents.MaskOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Change a recorded run's tags, and print those that it then has. Its cassette stays as it is."""
    given = parse_pairs(tags, "harness tag")
    if both := given.keys() & (remove or ()):
        raise SetupError(f"The tag {min(both)} is both given and removed. Leave one of the two out.")
    folder, changes = use_home(home), given | dict.fromkeys(remove or ())
    runs = change_tags(locate(run, folder), changes, folder, agents.masks_given(mask, agent), whole=whole)
    if style == "json":
        print_json([{"run_id": each.id, "tags": tags_of(each)} for each in runs])
        return
    for each in runs:
        listed = ", ".join(f"{name}={value}" for name, value in tags_of(each).items())
        out().print(text(f"Run {each.id}: {listed or 'no tags'}"))
