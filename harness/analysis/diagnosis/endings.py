"""Checks on how a run, or an earlier part of a resumed one, came to an end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from harness.analysis.diagnosis.commands import Suggestion
from harness.analysis.diagnosis.facts import Finding, RunFacts, Severity, grouped, listed
from harness.analysis.transcript import signature
from harness.core import address
from harness.core.formatting import shorten
from harness.events import Event, LimitHit
from harness.traffic.invocation import Invocation

_RAISABLE = ("steps", "cost_usd", "tokens", "seconds", "daily_usd")


def died(facts: RunFacts) -> Iterator[Finding]:
    """The calls that were in flight when the process was killed or the run cancelled."""
    run = facts.run
    cut_short: list[tuple[Event, str, str]] = []  # the start, its subject, and how to say it
    for attempt in run.model_attempts:
        if attempt.result is None or (attempt.failed and attempt.failed.failure.kind == "interrupted"):
            cut_short.append((attempt.request, attempt.model, f"a call to {shorten(attempt.model, 60)}"))
    for tool in run.tool_attempts:
        if tool.finish is None or tool.finish.result.error == "interrupted":
            cut_short.append((tool.start, tool.start.call.name, signature(tool.start.call, 60)))
    # The innermost first, since a call to a sub-agent only waits for that agent's own.
    cut_short.sort(key=lambda each: -each[0].at.count("."))
    by_resumed = grouped(cut_short, lambda each: facts.was_resumed_after(each[0]))
    if earlier := by_resumed.get(True):
        summary = f"The run was cut short during {listed([said for *_, said in earlier], 3)}, and was resumed."
        yield facts.finding("in_flight", "note", [earlier[0][0].at], summary, subject=earlier[0][1])
    if run.status != "interrupted":
        return
    latest = by_resumed.get(False, [])
    what = "The process died" if run.reason == "killed" else "The run was cancelled"
    during = f"during {listed([said for *_, said in latest], 3)}" if latest else "with no call in flight"
    tools = [said for start, _, said in latest if not address.is_step(start.at)]
    yield facts.finding(
        run.reason,
        "error",
        [latest[0][0].at if latest else facts.last_step],
        f"{what} {during}.",
        [f"Whether {listed(tools, 3)} took effect is unknown." if tools else None],
        [facts.commands.resume("Continue, without repeating what finished") or facts.commands.show(facts.last_step)],
        latest[0][1] if latest else "",
    )


def waiting(facts: RunFacts) -> Iterator[Finding]:
    pending = [facts.run.calls[each.at] for each in facts.run.pending]
    if facts.run.status != "waiting" or not pending:
        return
    decisions = [
        facts.commands.resume(f"{verb} {signature(each.call, 60)}", f"--{verb.lower()}", "--call", each.at)
        for each in pending
        for verb in ("Approve", "Deny")
    ]
    summary = f"The run waits for approval of {listed([shorten(each.call.name, 60) for each in pending])}."
    evidence = [f"{each.at} {signature(each.call, 600)}" for each in pending]
    yield facts.finding(
        "approval", "error", [each.at for each in pending], summary, evidence, decisions, pending[0].call.name
    )


def superseded(facts: RunFacts) -> Iterator[Finding]:
    """Calls that waited for approval until the conversation went on without them."""
    run = facts.run
    if run.reason != "superseded" and not (run.status == "waiting" and run.continued_by):
        return
    asked = (each for each in run.calls.values() if each.asked and not each.attempts)
    if closed := [each for each in asked if not each.decided or each.decided.superseded_by]:
        names = listed([shorten(each.call.name, 60) for each in closed])
        summary = f"Nobody decided on {names} before the conversation went on, so it was not run."
        later = (closed[0].decided and closed[0].decided.superseded_by) or run.continued_by
        evidence = [*(f"{each.at} {signature(each.call, 600)}" for each in closed), f"It went on with run {later}."]
        places, look = [each.at for each in closed], facts.commands.whole("show")
        yield facts.finding("superseded", "error", places, summary, evidence, [look], closed[0].call.name)


def limits(facts: RunFacts) -> Iterator[Finding]:
    for (limit, resumed), hits in grouped(
        facts.run.all(LimitHit), lambda e: (e.limit, facts.was_resumed_after(e))
    ).items():
        hit = min(hits, key=lambda each: len(each.scope))
        decisive = not resumed and not hit.scope and facts.run.reason == limit
        severity: Severity = "note" if resumed else "error" if decisive else "warning"
        whose = f"The sub-agent {shorten(facts.run.agent_name(hit.scope + '.1'), 60)}" if hit.scope else "The run"
        summary = f"{whose} reached its limit on {limit}" + (", and was resumed." if resumed else ".")
        # The step that was refused does not exist, so the finding points to the last one taken.
        agent = address.agent_of(hit.at)
        own = facts.steps_by_agent.get(agent, [])
        taken = [step for step in own if step.attempts[0].request.time <= hit.time]
        at = taken[-1].at if taken else agent
        used = Counter(call.name for step in taken for call in step.calls).most_common()
        calls = f"Calls until then: {listed([f'{name} ×{number}' for name, number in used])}." if used else None
        suggestions = [_raised(facts, limit) if decisive else None, None if resumed else facts.commands.show(at)]
        yield facts.finding("limit", severity, [at] * len(hits), summary, [hit.detail, calls], suggestions, limit)


def unexplained(facts: RunFacts) -> Finding:
    """For an end that no check knows more about."""
    run, at = facts.run, facts.last_step
    summary = f"The run ended as {run.status} ({shorten(run.reason, 60)})"
    last_line = shorten(run.detail.rstrip().rpartition("\n")[2], 160)  # it may be a traceback
    summary += f": {last_line}" if last_line else "."
    evidence = [run.detail if run.detail != last_line else None, Invocation.of([run]).stderr]
    again = facts.commands.resume("Try the summary again") if run.reason == "summary_failed" else None
    suggestions = [facts.commands.show(at), again or facts.commands.fork(at, "Go live from the last step")]
    return facts.finding("other", "error", [at], summary, evidence, suggestions, run.reason)


def _raised(facts: RunFacts, limit: str) -> Suggestion | None:
    if limit not in _RAISABLE:
        return None
    # One step can overshoot a limit by far, so twice the limit may not be enough.
    used = {"cost_usd": facts.run.cost_usd, "tokens": facts.run.tokens.total}.get(limit)
    higher = 2 * max(getattr(facts.limits, limit) or 0, used or 0) or 1
    amount = f"{higher:.6f}".rstrip("0").rstrip(".")
    return facts.commands.resume("Continue with a higher limit", f"--{limit.replace('_', '-')}", amount)
