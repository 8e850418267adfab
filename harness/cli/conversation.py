"""What show, why, diff and cost share for conversations: --whole, and the word that a run is one turn of several."""

from __future__ import annotations

from typing import Annotated

import typer
from rich.text import Text

from harness.analysis.loading import turn_number
from harness.analysis.timeline import overview
from harness.cassette.recording import Recording
from harness.cli.output import text
from harness.cli.views import answer_lines, headline, lines, prompt_lines, run_body, totals
from harness.core.formatting import count

WholeOption = Annotated[bool, typer.Option("--whole", help="Every turn of the run's conversation.")]


def other_turns(run: Recording, turns: list[Recording], subject: str = "This") -> Text | None:
    if len(turns) == 1:
        return None
    return text(
        f"{subject} is turn {turn_number(run, turns)} of {len(turns)}. Add --whole for the conversation.", "dim"
    )


def all_turns(run: Recording, turns: list[Recording]) -> Text | None:
    """What was said in each, with the id to fork it by."""
    if len(turns) == 1:
        return None
    shown = [Text()]
    for number, turn in enumerate(turns, 1):
        shown.append(text(f"Turn {number}  {turn.id}", "bold" if turn.id == run.id else "dim"))
        shown += [*prompt_lines(turn), *answer_lines(turn, brief=True)]
    return lines(shown)


def conversation_headline(turns: list[Recording]) -> Text:
    return headline(overview(*turns), f"conversation {turns[0].conversation_id} of {count(len(turns), 'turn')}")


def conversation_view(turns: list[Recording], width: int) -> Text:
    shown: list[Text | None] = [conversation_headline(turns), text(totals(overview(*turns)), "dim")]
    for number, turn in enumerate(turns, 1):
        shown.append(Text.assemble("\n", (f"Turn {number}", "bold underline"), "  ", headline(overview(turn))))
        shown.append(run_body(turn, width))
    return lines(shown)
