"""What each thing in one run or one conversation cost, as tables."""

from __future__ import annotations

from collections.abc import Callable
from heapq import nlargest

from harness.analysis.cost.cache import CacheMiss
from harness.analysis.cost.items import CostItem
from harness.analysis.cost.run import CallCost, ConversationCost, RunCost, TurnCost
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
from harness.core.formatting import count, dollars
from harness.core.values import sum_known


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
