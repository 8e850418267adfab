"""Checks on what the provider and the model sent back."""

from __future__ import annotations

from collections.abc import Iterator

from harness.analysis.diagnosis.facts import Finding, RunFacts, Severity, grouped, times
from harness.analysis.diagnosis.requests import is_about_history
from harness.analysis.transcript import Step, reply_parts, signature, stop_detail
from harness.core.formatting import shorten
from harness.core.values import Failure
from harness.events import AnswerJudged, ModelFailed
from harness.formats import FORMATS

_STATUS_HINTS = {
    401: "Check the API key.",
    403: "Check what the API key may use.",
    404: "Check the model's name and the base URL.",
    429: "Run fewer agents at once, or ask the provider for a higher limit.",
}


def provider_errors(facts: RunFacts) -> Iterator[Finding]:
    failures = (event for event in facts.run.all(ModelFailed) if _is_the_providers(event.failure))
    for kind, events in grouped(failures, lambda event: event.failure.kind).items():
        failure, at = events[-1].failure, events[-1].at
        recovered = all(facts.run.was_answered(event.at) for event in events)
        severity: Severity = "note" if recovered else "error" if facts.ended_by(at, "provider_error") else "warning"
        summary = f"A model call failed {times(len(events))} with {shorten(kind, 60)}"
        summary += ", and a retry worked." if recovered else f": {shorten(failure.message, 160)}"
        told = f"HTTP {failure.status}: {failure.message}" if failure.status else failure.message
        retry = facts.commands.fork(at, "Send that step again, without paying for those before it")
        yield facts.finding(
            "provider_error",
            severity,
            [event.at for event in events],
            summary,
            [told, _STATUS_HINTS.get(failure.status or 0)],
            [] if recovered else [None if failure.retryable else facts.commands.show(at), retry],
            kind,
        )


def cut_off(facts: RunFacts) -> Iterator[Finding]:
    if not (steps := facts.stopped_by("max_tokens")):
        return
    first = steps[0]
    settings = FORMATS[first.attempt.request.api].settings(first.attempt.request.params.value)
    limit, allowed = settings.max_tokens_param, settings.sampling.get("max_tokens")
    torn = next((call for call in first.calls if call.input is None), None)
    summary = "The reply was cut off at " + (f"{limit}={allowed}" if allowed else "the server's output limit")
    summary += f", inside a call to {shorten(torn.name, 60)}." if torn else "."
    ending = signature(torn, 300) if torn else f"It ends: …{_text(first)[-300:]}"
    retry = facts.commands.fork(first.at, f"Go live from there, once the agent has a higher {limit}")
    severity = _severity(facts, steps, "max_tokens")
    yield facts.finding("cut_off", severity, [step.at for step in steps], summary, [ending], [retry])


def refusals(facts: RunFacts) -> Iterator[Finding]:
    if not (steps := facts.stopped_by("refusal")):
        return
    first = steps[0]
    suggestions = [
        facts.commands.show(first.at),
        facts.commands.fork(first.at, "Try other wording", "--system", "TEXT"),
    ]
    places, severity = [step.at for step in steps], _severity(facts, steps, "refusal")
    summary = f"{shorten(first.attempt.model, 60)} refused to answer."
    reason = first.attempt.reply and first.attempt.reply.stop_reason
    evidence = [_text(first) or f"It stopped with {reason}.", stop_detail(first.attempt)]
    yield facts.finding("refusal", severity, places, summary, evidence, suggestions)


def sent_back(facts: RunFacts) -> Iterator[Finding]:
    """Replies that broke the text protocol, and answers that failed their type or their check."""
    steps = {step.at: step for step in facts.steps}
    rejected = (event for event in facts.run.all(AnswerJudged) if event.feedback is not None and event.at in steps)
    for cause, events in grouped(rejected, lambda event: event.cause or "check").items():
        first, places = steps[events[0].at], [event.at for event in events]
        decisive = facts.ended_by(places[-1], "format_errors" if cause == "format" else "answer_rejected")
        severity: Severity = "error" if decisive else "warning" if len(events) > 1 else "note"
        evidence = [f"It wrote: {shorten(_text(first), 600)}", f"It was told: {events[0].feedback}"]
        if cause == "format":
            model = first.attempt.model
            summary = f"{shorten(model, 60)} broke the text protocol {times(len(events))}"
            summary += "." if severity == "note" else ", and may be too weak for it. Native tool calls are easier."
            retry = facts.commands.fork(first.at, "Try a stronger model", "--model", "MODEL")
            yield facts.finding("text_protocol", severity, places, summary, evidence, [retry], model)
        else:
            summary = f"The answer failed its {cause.replace('_', ' ')} {times(len(events))}."
            retry = facts.commands.fork(first.at, "Try a prompt that says what is expected", "--system", "TEXT")
            yield facts.finding("answer_rejected", severity, places, summary, evidence, [retry], cause)


def empty_answer(facts: RunFacts) -> Iterator[Finding]:
    last = next((step for step in facts.steps if step.at == facts.last_step), None)
    if not (facts.run.status == "completed" and last and last.turn and last.turn.stop == "end_turn"):
        return
    if "content" in facts.run.started.lacks:
        return
    has_more = any(part.server or part.kind == "media" for part in reply_parts(last.attempt))
    if not (last.turn.message or has_more or _text(last).strip()):
        summary = "The model ended its turn without a word, so the answer is empty."
        yield facts.finding("empty_answer", "warning", [last.at], summary, [], [facts.commands.show(last.at)])


def _is_the_providers(failure: Failure) -> bool:
    """Other checks explain an overflow, a malformed history, a cancellation and a deadline."""
    return not (failure.overflow or failure.kind in ("interrupted", "deadline") or is_about_history(failure))


def _severity(facts: RunFacts, steps: list[Step], reason: str) -> Severity:
    return "error" if facts.ended_by(steps[-1].at, reason) else "warning"


def _text(step: Step) -> str:
    return "".join(part.text for part in reply_parts(step.attempt) if part.kind == "text")
