"""What went wrong in a run, worked out from its recording alone.

Every run is diagnosed when it is indexed, so each check takes time in proportion to the run's length.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.diagnosis import context, endings, history, replies, tools
from harness.analysis.diagnosis.commands import Commands
from harness.analysis.diagnosis.facts import Finding, RunFacts
from harness.cassette.recording import Recording
from harness.core.values import Status

# Among findings of one severity, causes come before their symptoms.
_CHECKS = (
    history.malformed,
    context.overflow,
    tools.answered_blind,
    tools.errors,
    tools.repeats,
    replies.provider_errors,
    replies.cut_off,
    replies.refusals,
    replies.sent_back,
    endings.died,
    endings.waiting,
    endings.limits,
    replies.empty_answer,
    context.growth,
    context.compaction,
    tools.cut_results,
)
_SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Diagnosis:
    run_id: str
    status: Status
    reason: str
    healthy: bool  # nothing worse than a note was found
    findings: list[Finding]  # the likeliest cause first


def diagnose(run: Recording, reference: Sequence[str] = ()) -> Diagnosis:
    """`reference` holds the words that name the run in a command, where its id alone would not."""
    found = findings(run, reference)
    return Diagnosis(run.id, run.status, run.reason, all(each.severity == "note" for each in found), found)


def findings(run: Recording, reference: Sequence[str] = ()) -> list[Finding]:
    facts = RunFacts(run, Commands(run, reference))
    found = [finding for check in _CHECKS for finding in check(facts)]
    if run.status not in ("completed", "running") and all(finding.severity != "error" for finding in found):
        found.append(endings.unexplained(facts))
    return sorted(found, key=lambda finding: _SEVERITIES.index(finding.severity))
