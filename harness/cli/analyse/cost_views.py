"""What `harness cost` prints: its analyses as tables, CSV and JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, fields
from heapq import nlargest
from typing import Any

from harness.analysis.cost.cache import CacheMiss
from harness.analysis.cost.items import CostItem
from harness.analysis.cost.run import CallCost, ConversationCost, RunCost, TurnCost
from harness.cli.output import err, out, print_json, print_rows, table, text
from harness.core.formatting import count, dollars
from harness.core.values import sum_known
from harness.reports.cost.periods import Spend, SpendChange, SpendComparison, SpendRow, as_list
from harness.reports.cost.savings import Advice, MissGroup, Saving, WhatIf

_FACTORS = {
    "runs_usd": "number of runs",
    "steps_usd": "steps per run",
    "tokens_usd": "tokens per step",
    "cache_usd": "cache rate",
    "model_usd": "model mix",
    "fees_usd": "search fees",
}
_NO_KEY = {"tag": "(untagged)", "tool": "(not a tool's)", "release": "(no release)", "total": "all"}

MOST_ROWS = 30  # of one run's items, calls or misses


def show_spend(spend: Spend, style: str) -> None:
    total, by = spend.total, as_list(spend.by)
    if style != "table":
        export(spend, SpendRow, spend.rows, style, by)
    elif not spend.rows:
        err().print("No model calls match. `harness run` and `harness import` add some.")
    else:
        columns = ["runs", "calls", "input", "cache read", "cache write", "output"][: 1 if "tool" in by else None]
        rows = [
            [
                *_labels(by, row),
                *map(thousands, astuple(row)[1 : len(columns) + 1]),
                *paid_cells(row, total.cost_usd),
            ]
            for row in spend.rows
        ]
        end = None if total.unpriced_calls else -1
        headings = [*by, *columns, "cost", "share", "unpriced calls"]
        print_table(headings[:end], [row[:end] for row in rows], labels=len(by))
        say(f"\nTotal: {dollars(total.cost_usd, total.unpriced_calls)} in {count(total.runs, 'run')}", "bold")
        if 0 < (forks := spend.forks).runs < total.runs:
            paid = dollars(forks.cost_usd, forks.unpriced_calls)
            say(f"Of that, {paid} is in {count(forks.runs, 'fork')}. --no-forks leaves forks out.")
    hint_at_prices(total.unpriced_calls)


def show_comparison(comparison: SpendComparison, style: str) -> None:
    total, by = comparison.total, as_list(comparison.by)
    if style != "table":
        export(comparison, SpendChange, comparison.rows or [total], style, by)
    else:
        say(f"{comparison.before:%Y-%m-%d %H:%M} to {comparison.since:%Y-%m-%d %H:%M}  {dollars(total.before_usd)}")
        say(f"{comparison.since:%Y-%m-%d %H:%M} to {comparison.until:%Y-%m-%d %H:%M}  {dollars(total.after_usd)}")
        say(f"Change: {_signed(total.change_usd)}\n", "bold")
        factors = [
            name for name in _FACTORS if name != "fees_usd" or any(r.fees_usd for r in (total, *comparison.rows))
        ]
        print_table(["because of", "change"], [[_FACTORS[name], _signed(getattr(total, name))] for name in factors])
        if comparison.rows:
            rows = [
                [*_labels(by, row), dollars(row.before_usd), dollars(row.after_usd)]
                + [_signed(getattr(row, name)) for name in factors]
                for row in comparison.rows
            ]
            say("")
            print_table([*by, "before", "after", *map(_FACTORS.__getitem__, factors)], rows, labels=len(by))
        for onset in comparison.onsets:
            new = ", ".join(f"release {onset.release}" if what == "release" else what for what in onset.changed)
            say(
                f"\nA run of {onset.agent} went from {dollars(onset.before_usd)} to {dollars(onset.after_usd)} at "
                f"{onset.started_at.astimezone(comparison.since.tzinfo):%Y-%m-%d %H:%M}, with run {onset.run_id}.\n"
                f"New in that run: {new}."
            )
    hint_at_prices(total.unpriced_calls)


def show_misses(groups: list[MissGroup], style: str) -> None:
    if style != "table":
        export(groups, MissGroup, groups, style)
    elif groups:
        rows = [
            [g.cause, g.field or "", g.agent, g.example_run_id, g.misses, thousands(g.tokens), dollars(g.cost_usd)]
            for g in groups
        ]
        print_table(["cause", "field", "agent", "for example", "misses", "tokens", "cost"], rows, labels=4)
    else:
        say("No cache misses.")
    hint_at_prices(sum(group.unpriced_calls for group in groups))


def show_what_ifs(answers: list[WhatIf], style: str) -> None:
    if style != "table":
        export(answers, WhatIf, answers, style)
    else:
        rows = [
            [a.change, *map(dollars, (a.recorded_usd, a.cost_usd, a.saving_usd)), share(a.saving_usd, a.recorded_usd)]
            for a in answers
        ]
        print_table(["with", "recorded", "would cost", "saving", "share"], rows)
        for answer in answers:
            if (extra := answer.unpriced_would_cost_usd) is not None:
                say(f"At {answer.change}, the unpriced calls with known usage would add {dollars(extra)}.")
        say(f"\n{answers[0].assumption}", "dim")
    hint_at_prices(answers[0].unpriced_calls)


def show_advice(advice: Advice, style: str) -> None:
    if style != "table":
        export(advice, Saving, advice.savings, style)
    elif advice.savings:
        rows = [[s.change, dollars(s.saving_usd), share(s.saving_usd, advice.recorded_usd)] for s in advice.savings]
        say(f"Spent: {dollars(advice.recorded_usd, advice.unpriced_calls)}\n", "bold")
        print_table(["change", "saving", "share"], rows[:MOST_ROWS])
        for saving in advice.savings[:MOST_ROWS]:
            if saving.commands:
                say(f"\n{saving.change}:")
                say("\n".join(f"  {command}" for command in saving.commands), "cyan")
        if any(" SUITE " in command for saving in advice.savings for command in saving.commands):
            say("SUITE is your eval, as file.py:name. `harness cases` makes its cases from recorded runs.", "dim")
        say(f"\n{advice.assumption}\nThe savings overlap, so they do not add up.", "dim")
    else:
        say(f"Found nothing to save in {dollars(advice.recorded_usd, advice.unpriced_calls)}.")
    hint_at_prices(advice.unpriced_calls)


def _keys(by: list[str], row: SpendRow | SpendChange) -> list[str | None]:
    return row.key if isinstance(row.key, list) else [row.key] * len(by)


def _labels(by: list[str], row: SpendRow | SpendChange) -> list[str]:
    named = zip(by, _keys(by, row), strict=True)
    return [_NO_KEY.get(name.partition(":")[0], "") if key is None else key for name, key in named]


def _signed(amount: float) -> str:
    return ("+" if amount > 0 else "") + dollars(amount)


def show_run(run: RunCost, style: str) -> None:
    if style != "table":
        export(run, CostItem, run.items, style)
        return hint_at_prices(run.unpriced_calls)
    turns = run.turns if isinstance(run, ConversationCost) else []
    numbers = {turn.run_id: number for number, turn in enumerate(turns, 1)}

    def place(of: CostItem | CallCost | CacheMiss) -> str:
        return "earlier" if of.at is None else f"{of.at} of turn {numbers[of.run_id]}" if turns else of.at

    what = f"Conversation {run.conversation_id}" if isinstance(run, ConversationCost) else f"Run {run.run_id}"
    say(f"{what}: {dollars(run.cost_usd, run.unpriced_calls)}\n", "bold")
    if turns:
        _show_turns(turns)
    _show_items(run, place)
    _show_growth(run, place)
    if misses := sorted(run.cache_misses, key=lambda miss: -(miss.cost_usd or 0))[:MOST_ROWS]:
        say(f"\nCache misses: {len(run.cache_misses):,}", "bold")
        for miss in misses:
            say(f"step {place(miss)}, {count(miss.tokens, 'token')}, {dollars(miss.cost_usd)}: {miss.detail}")
    return hint_at_prices(run.unpriced_calls)


def _show_turns(turns: list[TurnCost]) -> None:
    dearest = nlargest(MOST_ROWS, range(len(turns)), key=lambda n: turns[n].cost_usd or 0)
    rows = [[n + 1, turns[n].run_id, dollars(turns[n].cost_usd, turns[n].unpriced_calls)] for n in sorted(dearest)]
    print_table(["turn", "run", "cost"], rows, labels=2)
    say(f"The {len(rows)} dearest of {len(turns):,} turns.\n" if len(turns) > len(rows) else "", "dim")


def _show_items(run: RunCost, place: Callable[[CostItem], str]) -> None:
    shown, rest = run.items[:MOST_ROWS], run.items[MOST_ROWS:]
    rows = [
        [i.kind, i.name, place(i), "~" * i.estimated + thousands(i.tokens), i.calls, *paid_cells(i, run.cost_usd)[:2]]
        for i in shown
    ]
    if rest:
        left = sum_known(item.cost_usd for item in rest)
        rows.append([f"{len(rest):,} more", "", "", "", "", dollars(left), share(left, run.cost_usd)])
    print_table(["item", "name", "step", "tokens", "times sent", "lifetime cost", "share"], rows, labels=3)
    say("~ marks an estimate.\n" if any(item.estimated for item in shown) else "", "dim")


def _show_growth(run: RunCost, place: Callable[[CallCost], str]) -> None:
    """Of a long run, the first call, the last, and those whose input changed the most."""
    ranked = sorted(range(len(run.calls)), key=lambda n: (0 < n < len(run.calls) - 1, -abs(run.calls[n].growth or 0)))
    peak = max((call.tokens.all_input for call in run.calls), default=0) or 1
    rows = [
        [
            *(place(call), call.model, "█" * round(12 * call.tokens.all_input / peak)),
            thousands(None if call.tokens.input is None else call.tokens.all_input),
            "" if call.growth is None else f"{call.growth:+,}",
            *(
                thousands(call.tokens.cache_read),
                thousands(call.tokens.output),
                dollars(call.cost_usd) + "+" * call.usage_incomplete,
            ),
        ]
        for call in (run.calls[n] for n in sorted(ranked[:MOST_ROWS]))
    ]
    print_table(["step", "model", "", "input", "growth", "cached", "output", "cost"], rows, labels=3)
    if stated := sum(call.stated for call in run.calls):
        say(f"The cost of {count(stated, 'call')} is the provider's own figure.", "dim")
    if len(run.calls) > len(rows):
        say(f"The {len(rows)} of {len(run.calls):,} calls that grew the most. --format json has all.", "dim")


def export(whole: object, kind: type[Any], rows: Iterable[Any], style: str, by: list[str] | None = None) -> None:
    """JSON is the whole answer, and CSV its main rows, with a column for each grouping in `by`."""
    if style == "json":
        print_json(whole)
    else:
        names = [field.name for field in fields(kind) if field.name not in ("key", "commands")]
        cells = ([*(_keys(by, row) if by else ()), *(getattr(row, name) for name in names)] for row in rows)
        print_rows([*(by or ()), *names], cells, style)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], labels: int = 1) -> None:
    grid = table(columns, rows)
    for column in grid.columns[labels:]:
        column.justify = "right"
    out().print(grid, soft_wrap=False)


def say(line: str, style: str = "") -> None:
    out().print(text(line, style))


def hint_at_prices(unpriced_calls: int) -> None:
    if unpriced_calls:
        left_out = count(unpriced_calls, "call")
        advice = 'For a missing price, add ["MODEL"] with input = and output = to prices.toml.'
        err().print(
            f"Left out, wholly or in part: {left_out} with no known price or no final usage. {advice}", style="yellow"
        )


def paid_cells(row: SpendRow | CostItem, total: float | None) -> list[str]:
    return [dollars(row.cost_usd), share(row.cost_usd, total), thousands(row.unpriced_calls)]


def thousands(amount: int | None) -> str:
    return "" if amount is None else f"{amount:,}"


def share(part: float | None, whole: float | None) -> str:
    return f"{part / whole:.0%}" if part is not None and whole else ""
