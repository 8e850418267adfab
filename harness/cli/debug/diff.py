"""harness diff"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from harness.analysis.changes import FieldChange
from harness.analysis.diff import RunDiff, StepOutline, StepPair, diff_runs, diff_turns, measures, verdict
from harness.analysis.loading import load_run, load_turns
from harness.cli.conversation import WholeOption, other_turns
from harness.cli.options import FormatOption, HomeOption, use_home
from harness.cli.output import diff_text, out, print_json, table, text
from harness.cli.views import headline, lines
from harness.core.formatting import count

_MOST_LINES = 12  # of one change


def command(
    a: Annotated[str, typer.Argument(metavar="A", help="A run: an id, 'last', a kept name or a path.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to compare it with.")],
    whole: WholeOption = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Align two runs, say where they part, and show what differs: inputs, calls, answer, tokens, cost and time."""
    folder = use_home(home)
    runs = load_run(a, folder), load_run(b, folder)
    turns = [load_turns(run, folder) for run in runs]
    diff = diff_turns(*turns) if whole else diff_runs(*runs)
    if style == "json":
        print_json(diff)
    else:
        notes = [] if whole else list(map(other_turns, runs, turns, "AB"))
        out().print(lines(_report(diff, notes)), end="\n\n")
        out().print(_totals(diff), soft_wrap=False)


def _report(diff: RunDiff, notes: list[Text | None]) -> Iterator[Text | None]:
    yield text(verdict(diff), "bold")
    if diff.parting:
        yield from _changes(diff.parting.changes)
    yield Text.assemble(("\n- A  ", "red"), headline(diff.a))
    yield Text.assemble(("+ B  ", "green"), headline(diff.b))
    yield from notes
    if diff.inputs:
        yield text("\nInputs", "bold")
        yield from _changes(diff.inputs)
    if diff.parting:
        yield text("\nSteps", "bold")
        yield from _steps(diff.steps)
    shown = [(change.a, change.b) for change in (diff.parting.changes if diff.parting else ())]
    if outcome := [change for change in diff.outcome if (change.a, change.b) not in shown]:
        yield text("\nOutcome", "bold")
        yield from _changes(outcome)


def _steps(pairs: list[StepPair]) -> Iterator[Text]:
    for differs, group in groupby(pairs, lambda pair: bool(pair.changes)):
        if not differs:
            yield text(f"  = {count(len(list(group)), 'step')} the same", "dim")
            continue
        for pair in group:
            if pair.a and pair.b and pair.a.action == pair.b.action:
                yield _step("~", pair.a, "yellow", f"  differs in {', '.join(each.field for each in pair.changes)}")
            else:
                sides = (("-", pair.a, "red"), ("+", pair.b, "green"))
                yield from (_step(sign, step, style) for sign, step, style in sides if step)


def _step(sign: str, step: StepOutline, style: str, remark: str = "") -> Text:
    place = f"turn {step.turn}, {step.at}" if step.turn else step.at
    return Text.assemble(text(f"  {sign} {place}  {step.action}", style), text(remark, "dim"))


def _changes(changes: Iterable[FieldChange]) -> Iterator[Text]:
    for change in changes:
        shown = change.diff.split("\n")
        if len(shown) > _MOST_LINES + 1:
            shown[_MOST_LINES:] = [f"@ {len(shown) - _MOST_LINES:,} more lines, in --format json"]
        yield text(f"  {change.field}")
        yield from (Text("    ") + diff_text(line) for line in shown)


def _totals(diff: RunDiff) -> Table:
    grid = table(("", "A", "B", "change"), measures(diff))
    for column in grid.columns[1:]:
        column.justify = "right"
    return grid
