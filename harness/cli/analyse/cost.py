"""harness cost"""

from __future__ import annotations

from typing import Annotated, Any, Literal

import typer

from harness import cost
from harness.analysis.loading import load_run, load_turns
from harness.cli.analyse import cost_views as views
from harness.cli.conversation import WholeOption, other_turns
from harness.cli.options import (
    AgentFilterOption,
    HomeOption,
    SinceOption,
    TabularFormatOption,
    TagOption,
    parse_pairs,
    use_home,
)
from harness.cli.output import out
from harness.core.errors import SetupError

_CHANGES = "model=NAME, cache=off, cache=5m, cache=1h or tool-output=TOKENS"


def command(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="One run: what each thing in it cost.")] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="GROUPING", help="day, model, agent, tool, conversation, release, tag or tag:NAME."),
    ] = None,
    whole: WholeOption = False,
    agent: AgentFilterOption = None,
    tag: TagOption = None,
    forks: Annotated[
        bool | None, typer.Option("--forks/--no-forks", help="Only forks, or no forks. Default: all.")
    ] = None,
    since: SinceOption = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The first moment that is left out.")] = None,
    time_zone: Annotated[
        str | None, typer.Option("--time-zone", metavar="ZONE", help="Of days and dates. Default: local.")
    ] = None,
    compare: Annotated[
        Literal["previous"] | None, typer.Option(help="Say why spend differs from the period before.")
    ] = None,
    cache_misses: Annotated[bool, typer.Option("--cache-misses", help="List them by cause, with prices.")] = False,
    what_if: Annotated[list[str] | None, typer.Option(metavar="CHANGE", help=f"{_CHANGES}. May be repeated.")] = None,
    advice: Annotated[bool, typer.Option("--advice", help="Rank the changes that would save the most.")] = False,
    style: TabularFormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Say what runs cost, why, and what to change."""
    folder = use_home(home)
    reports = {"--cache-misses": cache_misses, "--what-if": what_if, "--advice": advice}
    _refuse_together(reports | {"--compare": compare})
    _refuse_together(reports | {"--by": by})
    narrowing = {
        "--since": since,
        "--until": until,
        "--agent": agent,
        "--tag": tag,
        "--forks": forks,
        "--no-forks": forks is False,
    }
    for name, value in ({"--by": by, "--compare": compare} | narrowing).items():
        _refuse_together({"RUN": run, name: value})
    if whole and run is None:
        raise SetupError("--whole needs a RUN. For each conversation's spend, use --by conversation.")

    chosen = cost.Selection(
        since=since, until=until, time_zone=time_zone, agent=agent, tags=parse_pairs(tag), forks=forks
    )
    if cache_misses:
        views.show_misses(cost.cache_misses(run=run, whole=whole, **chosen), style)
    elif what_if:
        views.show_what_ifs(
            [cost.what_if(**_change(words), run=run, whole=whole, **chosen) for words in what_if], style
        )
    elif advice:
        views.show_advice(cost.advice(run=run, whole=whole, **chosen), style)
    elif compare:
        views.show_comparison(cost.compare(by or "total", **chosen), style)
    elif run is not None:
        views.show_run(cost.of_run(run, whole=whole), style)
    else:
        views.show_spend(cost.spend(by or "day", **chosen), style)
    if run is not None and not whole and style == "table":
        recording = load_run(run, folder)
        if note := other_turns(recording, load_turns(recording, folder)):
            out().print(note)


def _refuse_together(options: dict[str, Any]) -> None:
    if len(given := [name for name, value in options.items() if value]) > 1:
        raise SetupError(f"{given[0]} does not go with {given[1]}. Leave one of them out.")


def _change(words: str) -> dict[str, Any]:
    name, _, value = words.partition("=")
    if name in ("model", "cache") and value:
        return {name: value}
    if name in ("tool-output", "tool_output") and value.isdecimal() and len(value) < 20:
        return {"tool_output": int(value)}
    raise SetupError(f"--what-if takes {_CHANGES}; not {words!r}.")
