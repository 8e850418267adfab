"""The facts about a run that the checks read, and the findings that they report."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeVar

from harness.analysis.diagnosis.commands import Commands, Suggestion
from harness.analysis.transcript import Step, steps
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.cassette.scores_file import scores_of
from harness.core import address
from harness.core.values import Limits, ToolCall, ToolResult
from harness.events import Event, RunResumed

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# An error ended the run or spoilt its answer. A warning may have. A note was got over, or is for information.
Severity = Literal["error", "warning", "note"]

_EVIDENCE_CHARS = 3000


@dataclass(frozen=True)
class Finding:
    cause: str
    severity: Severity
    step: str  # where it began; "" if before the first
    agent: str
    subject: str  # the tool, limit or kind of error
    occurrences: int
    summary: str
    evidence: list[str]
    suggestions: list[Suggestion]
    run_id: str  # of the turn that `step` is in
    turn: int  # that turn's number in its conversation
    compared_with: str | None = None  # the passing run that it is unlike


@dataclass(frozen=True, slots=True)
class FinishedCall:
    """A tool call with the result that the model got."""

    at: str
    call: ToolCall
    result: ToolResult


@dataclass
class RunFacts:
    run: Recording
    commands: Commands
    turn: int = 1
    turns: Mapping[str, RunFacts] = field(default_factory=dict)  # the conversation's, by run id, if they are at hand

    @cached_property
    def scores(self) -> list[RunScore]:
        return list(scores_of(self.run).values())

    @cached_property
    def steps(self) -> list[Step]:
        return list(steps(self.run).values())

    @cached_property
    def called(self) -> list[FinishedCall]:
        calls = (each for step in self.steps for each in step.recorded_calls)
        return [FinishedCall(each.at, each.call, final.result) for each in calls if (final := each.final)]

    @cached_property
    def steps_by_agent(self) -> dict[str, list[Step]]:
        return grouped(self.steps, lambda step: address.agent_of(step.at))

    @cached_property
    def called_by_agent(self) -> dict[str, list[FinishedCall]]:
        return grouped(self.called, lambda each: address.agent_of(each.at))

    @cached_property
    def called_by_tool(self) -> dict[str, list[FinishedCall]]:
        return grouped(self.called, lambda each: each.call.name)

    @cached_property
    def last_step(self) -> str:
        """The last step of the run's own agent. Another program's run ends with its last call, in any conversation."""
        if self.run.started.foreign and self.steps:
            return self.run.model_attempts[-1].request.at
        return self.steps[-1].at.partition(".")[0] if self.steps else ""

    @cached_property
    def limits(self) -> Limits:
        """The limits of the run's own agent, as they stood at its end."""
        spec = self.run.specs.get("")
        return self.run.resumed_limits or (spec.limits if spec else Limits())

    def stopped_by(self, stop: str) -> list[Step]:
        return [step for step in self._not_plain_calls if step.turn and step.turn.stop == stop]

    @cached_property
    def _not_plain_calls(self) -> list[Step]:
        """Most steps just call tools. Once a provider's word for that is known, such replies need not be read."""
        words: set[str | None] = set()
        others = []
        for step in self.steps:
            if (reply := step.attempt.reply) and not (step.recorded_calls and reply.stop_reason in words):
                others.append(step)
                words.update([reply.stop_reason] if step.turn and step.turn.stop == "tool_use" else ())
        return others

    @cached_property
    def _before_resume(self) -> set[int]:
        events = self.run.events
        resumed = max((number for number, event in enumerate(events) if isinstance(event, RunResumed)), default=0)
        return set(map(id, events[:resumed]))

    def was_resumed_after(self, event: Event) -> bool:
        return id(event) in self._before_resume

    def ended_by(self, at: str, *reasons: str) -> bool:
        """Whether the run ended for one of these reasons in the step that holds `at`."""
        return self.run.reason in reasons and address.is_within(at, self.last_step)

    def finding(
        self,
        cause: str,
        severity: Severity,
        places: Sequence[str],
        summary: str,
        evidence: Iterable[str | None] = (),
        suggestions: Iterable[Suggestion | None] = (),
        subject: str = "",
    ) -> Finding:
        """`places` holds the address of each occurrence, the first first."""
        at = places[0]
        shown = [_clip(each) for each in evidence if each]
        if len(where := list(dict.fromkeys(map(address.step_of, places)))) > 1:
            shown.append(f"At steps {listed(where)}.")
        offered = [each for each in suggestions if each]
        agent = self.run.agent_name(at)
        return Finding(
            cause,
            severity,
            address.step_of(at),
            agent,
            subject,
            len(places),
            summary,
            shown,
            offered,
            self.run.id,
            self.turn,
        )


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def listed(words: Sequence[str], most: int = 8) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def _clip(text: str) -> str:
    """Both ends stay: a traceback's last lines matter most."""
    half = _EVIDENCE_CHARS // 2
    return text.rstrip() if len(text) <= _EVIDENCE_CHARS else f"{text[:half]}\n[…]\n{text[-half:].rstrip()}"
