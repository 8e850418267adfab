"""The quality page: variants side by side, quality against cost, and a grid of cases by variant."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import fmean

from aiohttp import web
from duckdb import DuckDBPyConnection

from harness.core.values import sum_known
from harness.reports.dashboards.panels import Panel, PanelData
from harness.reports.quality import tables
from harness.reports.quality.comparisons import label
from harness.reports.quality.groups import scored_by_case, values_of
from harness.reports.quality.queries import TrialScore, score_names, suite_names
from harness.reports.quality.report import QualityReport, quality
from harness.store.database import connect
from harness.store.filters import RunFilter
from harness.ui.page_request import PageRequest
from harness.ui.rendering import sql

CASES_PER_PAGE = 50
_GROUPINGS = ("variant", "agent", "model", "release", "day")

TrialsByGroup = dict[str | None, list[TrialScore]]


@dataclass(frozen=True)
class CaseCell:
    """One group's trials of one case."""

    trials: list[TrialScore]  # the worst first
    mean: float
    change: float  # since the baseline; 0 where that lacks the case
    to_compare: list[str]  # where it changed, the two trials that differ most: the baseline's, then its own


@dataclass(frozen=True)
class CaseRow:
    name: str
    cells: list[CaseCell | None]  # for each group


def page(request: PageRequest) -> web.Response:
    with connect(request.home) as db:
        scores, suites = score_names(db), suite_names(db)
        if not scores:
            return request.render("quality", report=None)
        suite, score = _suite_and_score(request, db)
        report = _report(request, db, suite, score or scores[0])
    trials: TrialsByGroup = {group.name: [] for group in report.groups}
    for trial in report.trials:
        trials[trial.group].append(trial)
    baseline = request.get("baseline") or next((group.name for group in report.groups if group.cases), None)
    rows = _case_rows(trials, baseline)
    pager = request.pager(len(rows), CASES_PER_PAGE)
    return request.render(
        "quality",
        report=report,
        choices={"score": scores, "suite": suites, "by": _GROUPINGS, "baseline": list(trials)},
        chosen={"score": report.score, "suite": suite, "by": report.by, "baseline": request.get("baseline")},
        baseline=baseline,
        table=tables.group_table(report.groups, report.by),
        against_cost=_against_cost(report, trials),
        cases=pager.of(rows),
        pager=pager,
        figure=tables.figure,
        label=label,
    )


def _suite_and_score(request: PageRequest, db: DuckDBPyConnection) -> tuple[str, str]:
    """What the address leaves open is filled in so that the two go together. The suite "" is all runs."""
    suite, score = request.get("suite"), request.get("score")
    for known_suite, known_score in db.execute(sql("suite_scores")).fetchall():
        if suite in ("", known_suite) and score in ("", known_score):
            return suite if "suite" in request.given else known_suite, known_score
    return suite, score


def _report(request: PageRequest, db: DuckDBPyConnection, suite: str, score: str) -> QualityReport:
    where = RunFilter(tags={"eval.suite": suite} if suite else {})
    [(has_variants,)] = db.execute(sql("has_variants"), {"score": score, "suite": suite}).fetchall()
    by = request.get("by") or ("variant" if has_variants else "agent")  # feedback from production has none
    return quality(db, score, by, where, request.get("baseline") or None)


def _case_rows(trials: TrialsByGroup, baseline: str | None) -> list[CaseRow]:
    """The case that fell furthest is first."""
    by_group = {group: scored_by_case(each for each in members if each.has_case) for group, members in trials.items()}
    names = {key: of_case[0].case for cases in by_group.values() for key, of_case in cases.items()}
    before = by_group.get(baseline, {})
    rows = [
        CaseRow(name, [_cell(cases[key], before.get(key)) if key in cases else None for cases in by_group.values()])
        for key, name in names.items()
    ]
    return sorted(rows, key=lambda row: (min(cell.change for cell in row.cells if cell), row.name))


def _cell(trials: list[TrialScore], baseline: list[TrialScore] | None) -> CaseCell:
    own, before = (sorted(each, key=lambda trial: trial.value or 0.0) for each in (trials, baseline or trials))
    mean = fmean(values_of(own))
    change = round(mean - fmean(values_of(before)), 12)
    pair = (before[-1], own[0]) if change < 0 else (before[0], own[-1]) if change else ()
    return CaseCell(own, mean, change, [trial.run_id for trial in pair])


def _against_cost(report: QualityReport, trials: TrialsByGroup) -> PanelData:
    is_rate, rows = all(group.is_rate for group in report.groups), []
    for group in (group for group in report.groups if group.mean is not None):
        scored = [trial for trial in trials[group.name] if trial.value is not None]
        cost, unpriced = sum_known(trial.cost_usd for trial in scored), sum(trial.unpriced_calls for trial in scored)
        rows.append((label(group.name), cost and cost / len(scored), (group.mean or 0) * 100**is_rate, unpriced))
    caveat = "Some calls have no price, so the costs are lower bounds." if any(row[-1] for row in rows) else ""
    columns = [report.by, "cost_of_a_trial_usd", "mean_pct" if is_rate else "mean", "unpriced_calls"]
    has_costs = any(row[1] is not None for row in rows)
    return PanelData(Panel("Quality against cost", "scatter", caveat), columns, rows if has_costs else [])
