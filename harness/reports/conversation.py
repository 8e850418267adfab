"""A whole conversation, turn by turn."""

from __future__ import annotations

from dataclasses import dataclass

from harness.analysis.diagnosis.facts import Finding, grouped
from harness.analysis.timeline import Overview, overview
from harness.analysis.transcript import Step, steps
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.cassette.scores_file import scores_of
from harness.core.home import Home
from harness.reports.explain import explain


@dataclass(frozen=True)
class TurnReport:
    number: int
    overview: Overview
    steps: list[Step]
    scores: list[RunScore]
    findings: list[Finding]


@dataclass(frozen=True)
class ConversationReport:
    conversation_id: str
    total: Overview
    turns: list[TurnReport]


def conversation_report(turns: list[Recording], home: Home) -> ConversationReport:
    """`turns` come from `load_turns`."""
    findings = grouped(explain(turns[-1], home, whole=True, turns=turns).findings, lambda finding: finding.run_id)
    reports = [
        TurnReport(
            number, overview(turn), [*steps(turn).values()], [*scores_of(turn).values()], findings.get(turn.id, [])
        )
        for number, turn in enumerate(turns, 1)
    ]
    return ConversationReport(turns[0].conversation_id, overview(*turns), reports)
