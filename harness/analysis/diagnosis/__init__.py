"""What went wrong in a run, worked out from its recording and its scores.

Every run is diagnosed when it is indexed, so each check takes time in proportion to the run's length.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from harness.analysis.diagnosis import endings, judged, replies, requests, tools
from harness.analysis.diagnosis.commands import Commands
from harness.analysis.diagnosis.facts import Finding, RunFacts
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.core.values import Status

# Among findings of one severity, causes come before their symptoms.
_CHECKS = (
    requests.malformed_history,
    requests.overflow,
    tools.answered_blind,
    tools.errors,
    tools.text_errors,
    tools.repeats,
    replies.provider_errors,
    replies.cut_off,
    replies.refusals,
    replies.sent_back,
    endings.died,
    endings.waiting,
    endings.superseded,
    endings.limits,
    replies.empty_answer,
    requests.growth,
    requests.compaction,
    tools.cut_results,
)
_SEVERITIES = ("error", "warning", "note")
_LAST_CAUSES = ("unlike_passing", "failed_score")  # whatever else spoilt the run says more than these


@dataclass(frozen=True)
class Diagnosis:
    run_id: str
    status: Status
    reason: str
    healthy: bool  # nothing worse than a note was found
    findings: list[Finding]  # the likeliest cause first
    judged: bool  # a score says whether the answer was right
    scores: list[RunScore]
    comparison: str | None = None  # why a comparison with passing trials gave no finding


def diagnosis_of(run: Recording, found: Iterable[Finding], scores: list[RunScore]) -> Diagnosis:
    ranked = _ranked(found)
    healthy, is_judged = all(each.severity == "note" for each in ranked), judged.verdict(scores) is not None
    return Diagnosis(run.id, run.status, run.reason, healthy, ranked, is_judged, scores)


def findings(run: Recording) -> list[Finding]:
    """What the run alone shows, without its other turns or trials. The likeliest cause is first."""
    return _ranked(check(RunFacts(run, Commands(run))))


def check(facts: RunFacts, last_turn: RunFacts | None = None) -> list[Finding]:
    """A run that completed and passed got over whatever is found. If it has no verdict, the last turn's counts."""
    found = [finding for each in _CHECKS for finding in each(facts)]
    if facts.run.status not in ("completed", "running") and all(finding.severity != "error" for finding in found):
        found.append(endings.unexplained(facts))
    passed = judged.verdict(facts.scores)
    if passed is None and last_turn:
        passed = judged.verdict(last_turn.scores)
    if passed and facts.run.status == "completed":
        return [replace(finding, severity="note") for finding in found]
    return [*found, *judged.failed_scores(facts)]


def _ranked(found: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[int, int]:
        late = _LAST_CAUSES.index(finding.cause) if finding.cause in _LAST_CAUSES else -1
        return _SEVERITIES.index(finding.severity), late

    return sorted(found, key=rank)
