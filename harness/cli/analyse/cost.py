"""harness cost"""

from __future__ import annotations

import re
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
from harness.cli.output import err, out
from harness.core.errors import SetupError
from harness.core.formatting import count, dollars
from harness.reports.cost.periods import SpendChange

_CHANGES = "model=NAME, cache=off, cache=5m, cache=1h or tool-output=TOKENS"
_GROUPINGS = "day, week, month, model, agent, tool, conversation, release, tag or tag:NAME"
_ALARM = "For a scheduled job"


def command(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="One run: what each thing in it cost.")] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="GROUPING", help=f"{_GROUPINGS}. May be repeated.")] = None,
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
    most: Annotated[
        str | None, typer.Option("--max", metavar="USD", help="Exit 1 if the total is higher.", rich_help_panel=_ALARM)
    ] = None,
    max_rise: Annotated[
        str | None,
        typer.Option(metavar="USD|N%", help="With --compare, exit 1 if spend rose more.", rich_help_panel=_ALARM),
    ] = None,
    allow_unpriced: Annotated[
        bool, typer.Option("--allow-unpriced", help="Pass on the priced calls alone.", rich_help_panel=_ALARM)
    ] = False,
    style: TabularFormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Say what runs cost, why, and what to change."""
    folder = use_home(home)
    reports = {"--cache-misses": cache_misses, "--what-if": what_if, "--advice": advice}
    _refuse_together(reports | {"--compare": compare})
    _refuse_together(reports | {"--by": by})
    _refuse_together(reports | {"--max": most})
    narrowing = {
        "--since": since,
        "--until": until,
        "--agent": agent,
        "--tag": tag,
        "--forks": forks,
        "--no-forks": forks is False,
    }
    for name, value in ({"--by": by, "--compare": compare, "--max": most} | narrowing).items():
        _refuse_together({"RUN": run, name: value})
    if whole and run is None:
        raise SetupError("--whole needs a RUN. For each conversation's spend, use --by conversation.")
    if max_rise and not compare:
        raise SetupError("--max-rise needs --compare previous. For a limit on the total, use --max.")
    if allow_unpriced and not (most or max_rise):
        raise SetupError("--allow-unpriced needs --max or --max-rise.")
    ceiling = _amount("--max", most) if most else None
    rise = _amount("--max-rise", max_rise.removesuffix("%")) if max_rise else None

    grouping = by[0] if by and len(by) == 1 else by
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
        comparison = cost.compare(grouping or "total", **chosen)
        views.show_comparison(comparison, style)
        total = comparison.total
        alarms = [_over(total.after_usd, ceiling), _rose(total, rise, is_percent=str(max_rise).endswith("%"))]
        if most or max_rise:
            _raise_alarm(alarms, 0 if allow_unpriced else total.unpriced_calls)
    elif run is not None:
        views.show_run(cost.of_run(run, whole=whole), style)
    else:
        spend = cost.spend(grouping or "day", **chosen)
        views.show_spend(spend, style)
        if most:
            _raise_alarm([_over(spend.total.cost_usd, ceiling)], 0 if allow_unpriced else spend.total.unpriced_calls)
    if run is not None and not whole and style == "table":
        recording = load_run(run, folder)
        if note := other_turns(recording, load_turns(recording, folder)):
            out().print(note)


def _amount(option: str, typed: str) -> float:
    if not re.fullmatch(r"\$?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)", typed.strip()):
        examples = "500 or 12.50" if option == "--max" else "50 for dollars, or 20%"
        raise SetupError(f"{option} takes an amount such as {examples}, not {typed!r}.")
    return float(typed.strip().lstrip("$"))


def _over(spent: float | None, ceiling: float | None) -> str | None:
    if ceiling is None or (spent or 0) <= ceiling:
        return None
    return f"The total, {dollars(spent)}, is over {dollars(ceiling)}."


def _rose(total: SpendChange, allowed: float | None, *, is_percent: bool) -> str | None:
    if allowed is None or total.change_usd <= round(total.before_usd * allowed / 100 if is_percent else allowed, 10):
        return None
    limit = f"{allowed:g}%" if is_percent else dollars(allowed)
    return f"Spend rose from {dollars(total.before_usd)} to {dollars(total.after_usd)}, by more than {limit}."


def _raise_alarm(alarms: list[str | None], unpriced_calls: int) -> None:
    """A new model has no price at first, and must not pass for free."""
    reasons = list(filter(None, alarms))
    if unpriced_calls and not reasons:
        reasons.append(
            f"Spend may be over the limit, since it leaves out {count(unpriced_calls, 'unpriced call')}. "
            "Add the price, or pass --allow-unpriced."
        )
    for reason in reasons:
        err().print(reason, style="bold red")
    raise typer.Exit(1 if reasons else 0)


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
