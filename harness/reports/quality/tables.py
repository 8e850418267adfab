"""Groups as rows of text, for the terminal and for Markdown alike."""

from __future__ import annotations

from collections.abc import Sequence

from harness.core.formatting import dollars
from harness.reports.quality.comparisons import label
from harness.reports.quality.groups import Group

LEADS = "leads, not tested one by one"


def group_table(groups: Sequence[Group], heading: str) -> tuple[list[str], list[list[str | int]]]:
    """The headings and the rows. A column that no group has a figure for is left out."""
    k = min((len(group.pass_all) for group in groups if group.pass_all), default=0)
    has_several_scores = len({group.score for group in groups}) > 1
    rows: list[dict[str, str | int | None]] = [
        {
            "score": group.score if has_several_scores else None,
            heading: label(group.name),
            "cases": group.cases,
            "trials": group.trials,
            "unscored": group.unscored or None,
            "mean": figure(group.mean, group.is_rate),
            "95% interval": _interval(group),
            f"all of {k} pass": figure(group.pass_all[k - 1], True) if group.pass_all and k > 1 else None,
            f"one of {k} passes": figure(group.pass_any[k - 1], True) if group.pass_any and k > 1 else None,
            "cost": dollars(group.cost_usd, group.unpriced_calls) if group.trials or group.cost_usd else None,
            "cost per pass": _cost_per_pass(group),
            "judge's cost": _judges_cost(group),
        }
        for group in groups
    ]
    columns = [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
    return columns, [["" if (cell := row[name]) is None else cell for name in columns] for row in rows]


def figure(value: float | None, is_rate: bool) -> str | None:
    if value is None:
        return None
    return f"{value:.1%}" if is_rate else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def _interval(group: Group) -> str | None:
    return None if group.low is None else f"{figure(group.low, group.is_rate)} to {figure(group.high, group.is_rate)}"


def _cost_per_pass(group: Group) -> str | None:
    if group.cost_per_pass_usd is None:
        return None
    return ("at least " if group.unpriced_calls else "") + dollars(group.cost_per_pass_usd)


def _judges_cost(group: Group) -> str | None:
    has_judge = group.judge_cost_usd is not None or group.judge_unpriced_calls
    return dollars(group.judge_cost_usd, group.judge_unpriced_calls) if has_judge else None
