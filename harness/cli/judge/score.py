"""harness score"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.cassette.locate import locate
from harness.cassette.scores import ScoreRecord, value_and_verdict
from harness.cassette.scores_file import scores_of
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, RunArgument, use_home
from harness.cli.output import err, print_json, score_text, text
from harness.core.errors import SetupError
from harness.runtime.score import add_score

_BOOLEANS = {"true": True, "false": False}


def command(
    run: RunArgument,
    name: Annotated[str, typer.Argument(help="What was judged, such as resolved.")],
    value: Annotated[str, typer.Argument(help="A number, true or false. Higher is better.")],
    comment: Annotated[str, typer.Option(help="Why.")] = "",
    who: Annotated[str | None, typer.Option(metavar="NAME", help="Who says so.")] = None,
    at: Annotated[str, typer.Option(metavar="PATH", help="The step or call that it is about, such as 3.1.")] = "",
    agent: Annotated[str | None, typer.Option(metavar="AGENT", help="Whose masks the text goes through.")] = None,
    mask: agents.MaskOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Note how good a run was. It replaces an earlier score of the same name by the same --who."""
    number, passed = value_and_verdict(name, _parse(value))
    folder = use_home(home)
    recording = locate(run, folder)
    record = ScoreRecord(name=name, value=number, passed=passed, comment=comment, who=who, at=at)
    stored = add_score(recording, record, folder, agents.masks_given(mask, agent))
    result = scores_of(recording)[stored.name]
    scorers = f", the mean of {len(result.records)} scorers" if len(result.records) > 1 else ""
    err().print(text(f"Run {recording.id}: ") + score_text(result.name, result.value, result.passed) + f"{scorers}.")
    if style == "json":
        print_json({"run_id": recording.id} | vars(result))


def _parse(value: str) -> float | bool:
    try:
        return _BOOLEANS[value.lower()] if value.lower() in _BOOLEANS else float(value)
    except ValueError:
        raise SetupError(f"A score is a number, true or false, not {value!r}.") from None
