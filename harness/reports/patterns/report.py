"""The features that go with failing a score, and the errors and labels that recur. sql/features.sql lists them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from harness.analysis.significance import overrepresented
from harness.core.errors import SetupError
from harness.core.files import sql_of
from harness.core.formatting import count
from harness.reports.quality.report import require_score
from harness.store.filters import RunFilter, ScoreCondition

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MOST_PATTERNS = 50
_SAME_CONVERSATIONS = 0.9  # two patterns are folded if both hold in this share of the conversations that have either
_WORDING = {
    "called": "called {subject}",
    "called_again": "called {subject} again",
    "tool_error": "error from {subject}",
    "finding": "finding {subject}",
    "tag": "tag {subject}",
    "label": "labelled {subject}",
}

sql = partial(sql_of, __package__)


@dataclass(frozen=True)
class Feature:
    kind: str  # a key of _WORDING
    subject: str
    detail: str  # an error's message, a finding's own subject, or the score that gave a label

    def __str__(self) -> str:
        name = _WORDING.get(self.kind, "{subject}").format(subject=self.subject)
        return f"{name} ({self.detail})" if self.detail else name


@dataclass(frozen=True)
class FailurePattern(Feature):
    """A feature that goes with failing a score."""

    failed: int
    total: int
    failed_without: int
    total_without: int
    p: float
    examples: list[str]  # the turns that show it, in the latest conversations that failed
    also: list[Feature] = field(default_factory=list)  # those that cover the same conversations


@dataclass(frozen=True)
class Recurrence(Feature):
    """An error's message or a judge's label. It is a failure in itself, so it is counted over time."""

    failed: int  # conversations that have it
    total: int  # those that called the tool, or that were surveyed for a label
    this_week: int
    trend: Literal["new", "growing"] | None
    p: float | None  # of the growth, where that is more than chance
    examples: list[str]


@dataclass(frozen=True)
class PatternReport:
    score: str | None
    conversations: int
    failed: int | None
    this_week: int
    patterns: list[FailurePattern] | list[Recurrence]  # without a score, tools' errors
    labels: list[Recurrence]  # those of the score, or of every score
    left_out: int  # patterns and labels beyond the first MOST_PATTERNS of each


@dataclass(frozen=True)
class Occurrence:
    conversation_id: str
    run_id: str
    at: str | None
    failed: bool | None
    last_turn_at: datetime
    prompt: str | None  # the conversation's first


class _Counted(NamedTuple):
    conversations: list[int]
    failed: int
    this_week: int
    examples: list[str]


def patterns(db: DuckDBPyConnection, score: str | None, where: RunFilter) -> PatternReport:
    """`score` is a name, or says what fails, as in "tone<0.5". Forks and judges' runs are left out."""
    name = _survey(db, score, where)
    [(total, failed, this_week)] = db.execute(sql("totals")).fetchall()
    counted = {Feature(*row[:3]): _Counted(*row[3:]) for row in db.execute(sql("counts")).fetchall()}
    labels = [each for each in counted if each.kind == "label" and name in (None, each.detail)]
    by_label = _recurrences(labels, counted, this_week, total)
    found: list[FailurePattern] | list[Recurrence]
    if name:
        # A score's own labels are on its failures alone, so they would explain all and nothing.
        others = {each: counts for each, counts in counted.items() if (each.kind, each.detail) != ("label", name)}
        found, left_out = _failure_patterns(others, failed, total)
    else:
        errors = _recurrences([each for each in counted if each.kind == "tool_error"], counted, this_week, total)
        found, left_out = errors[:MOST_PATTERNS], len(errors[MOST_PATTERNS:])
    left_out += len(by_label[MOST_PATTERNS:])
    return PatternReport(score, total, failed if name else None, this_week, found, by_label[:MOST_PATTERNS], left_out)


def occurrences(db: DuckDBPyConnection, score: str | None, where: RunFilter, feature: Feature) -> list[Occurrence]:
    """The conversations behind a pattern: those that failed first, and the latest first."""
    _survey(db, score, where)
    return [Occurrence(*row) for row in db.execute(sql("occurrences"), vars(feature)).fetchall()]


def label_counts(db: DuckDBPyConnection, score: str) -> dict[str, int]:
    return dict(db.execute(sql("labels"), {"name": score}).fetchall())


def _survey(db: DuckDBPyConnection, score: str | None, where: RunFilter) -> str | None:
    """Fills the temporary tables `surveyed` and `features`, and returns the score's name."""
    failure = ScoreCondition.parse(score or "")
    if score and (not failure.name or failure.test in ("passed", "unscored")):
        raise SetupError(f"Name a score, or say which of its values fail, as in 'tone<0.5', and not {score!r}.")
    if name := failure.name or None:
        require_score(db, name)
    week_began = (where.until or datetime.now(UTC)) - timedelta(days=7)
    parameters = where.parameters() | vars(failure) | {"name": name, "week_began": week_began}
    db.execute(sql("conversations").format(matching_runs=where.sql()), parameters)
    db.execute(sql("features"), {"name": name})
    return name


def _failure_patterns(counted: dict[Feature, _Counted], failed: int, total: int) -> tuple[list[FailurePattern], int]:
    """With the number of those that are left out."""
    counts = {feature: (each.failed, len(each.conversations)) for feature, each in counted.items()}
    kept: list[tuple[FailurePattern, set[int]]] = []
    left_out = 0
    for feature, p in overrepresented(counts, failed, total).items():
        (failing, having), own = counts[feature], set(counted[feature].conversations)
        if alike := next((pattern for pattern, theirs in kept if _are_alike(own, theirs)), None):
            alike.also.append(feature)
        elif len(kept) < MOST_PATTERNS:
            figures = (failing, having, failed - failing, total - having)
            kept.append((FailurePattern(*_parts(feature), *figures, p, counted[feature].examples), own))
        else:
            left_out += 1
    return [pattern for pattern, _ in kept], left_out


def _are_alike(one: set[int], other: set[int]) -> bool:
    shared = len(one & other)
    return shared >= _SAME_CONVERSATIONS * (len(one) + len(other) - shared)


def _recurrences(
    features: Iterable[Feature], counted: dict[Feature, _Counted], this_week: int, total: int
) -> list[Recurrence]:
    """Those that grow come first, then the new ones, then the commonest. More traffic alone is no growth."""
    counts = {each: (counted[each].this_week, len(counted[each].conversations)) for each in features}
    growing = overrepresented(counts, this_week, total)

    def recurrence(feature: Feature) -> Recurrence:
        recent, having = counts[feature]
        is_new = recent == having and this_week < total
        callers = counted.get(Feature("called", feature.subject, "")) if feature.kind == "tool_error" else None
        return Recurrence(
            *_parts(feature),
            failed=having,
            total=len(callers.conversations) if callers else total,
            this_week=recent,
            trend="new" if is_new else "growing" if feature in growing else None,
            p=growing.get(feature),
            examples=counted[feature].examples,
        )

    return sorted(map(recurrence, counts), key=lambda e: (1 if e.p is None else e.p, e.trend is None, -e.failed))


def _parts(feature: Feature) -> tuple[str, str, str]:
    return feature.kind, feature.subject, feature.detail


def summary(report: PatternReport) -> str:
    """What was looked at, and why nothing was found if that is so."""
    surveyed = count(report.conversations, "conversation")
    if not report.conversations:
        advice = " that passed or failed it. For a number, say what fails, as in 'tone<0.5'" if report.score else ""
        return f"No conversation matches{advice}."
    if report.failed is None:
        if not report.patterns:
            return f"No tool gave an error in {surveyed}."
        if report.this_week == report.conversations:
            return f"Tool errors in {surveyed}. All are of the last 7 days, so nothing counts as new or growing."
        return f"Tool errors in {surveyed}, {report.this_week:,} of them in the last 7 days."
    opening = f"{report.failed:,} of {surveyed} failed {report.score}."
    if report.patterns:
        return f"{opening} These go with failing. They are leads and not causes: a hard task also calls more tools."
    if report.failed in (0, report.conversations):
        return f"{opening} A pattern needs both failures and passes."
    return f"{opening} No tool, finding or tag goes with failing more than chance would explain."


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.0%})" if whole else "")
