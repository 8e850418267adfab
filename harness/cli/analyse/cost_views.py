"""Cost analyses as tables, CSV and JSON."""

from __future__ import annotations

from dataclasses import astuple

from harness.cli.analyse.cost_tables import (
    MOST_ROWS,
    export,
    hint_at_prices,
    paid_cells,
    print_table,
    say,
    share,
    thousands,
)
from harness.cli.output import err
from harness.core.formatting import count, dollars
from harness.reports.cost.periods import Spend, SpendChange, SpendComparison, SpendRow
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


def show_spend(spend: Spend, style: str) -> None:
    total = spend.total
    if style != "table":
        export(spend, SpendRow, spend.rows, style, key=spend.by)
    elif not spend.rows:
        err().print("No model calls match. `harness run` and `harness import` add some.")
    else:
        columns = ["runs", "calls", "input", "cache read", "cache write", "output"][: 1 if spend.by == "tool" else None]
        rows = [
            [
                _key(spend.by, row.key),
                *map(thousands, astuple(row)[1 : len(columns) + 1]),
                *paid_cells(row, total.cost_usd),
            ]
            for row in spend.rows
        ]
        end = None if total.unpriced_calls else -1
        print_table([spend.by, *columns, "cost", "share", "unpriced calls"][:end], [row[:end] for row in rows])
        say(f"\nTotal: {dollars(total.cost_usd, total.unpriced_calls)} in {count(total.runs, 'run')}", "bold")
        if 0 < (forks := spend.forks).runs < total.runs:
            paid = dollars(forks.cost_usd, forks.unpriced_calls)
            say(f"Of that, {paid} is in {count(forks.runs, 'fork')}. --no-forks leaves forks out.")
    hint_at_prices(total.unpriced_calls)


def show_comparison(comparison: SpendComparison, style: str) -> None:
    total = comparison.total
    if style != "table":
        export(comparison, SpendChange, comparison.rows or [total], style, key=comparison.by)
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
                [_key(comparison.by, row.key), dollars(row.before_usd), dollars(row.after_usd)]
                + [_signed(getattr(row, name)) for name in factors]
                for row in comparison.rows
            ]
            say("")
            print_table([comparison.by, "before", "after", *map(_FACTORS.__getitem__, factors)], rows)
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


def _key(by: str, key: str | None) -> str:
    return _NO_KEY.get(by.partition(":")[0], "") if key is None else key


def _signed(amount: float) -> str:
    return ("+" if amount > 0 else "") + dollars(amount)
