"""A cassette as lines to review: what was asked, set up, said and done, without ids, times, usage or thinking."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from harness.analysis.changes import settings
from harness.analysis.transcript import Step, arguments, reply_parts, steps
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.formatting import count, printable
from harness.core.jsonio import Json, dumps, fingerprint
from harness.events import Compacted, Nudged
from harness.formats import FORMATS
from harness.formats.base import as_blocks
from harness.runtime.recorded.difference import diff_lines

_MAX_CHANGED_LINES = 40


def behaviour(runs: Sequence[Recording]) -> str:
    """A setting is shown where an agent first has it, and again only where it changes."""
    lines: list[str] = []
    numbers, known = {run.id: number for number, run in enumerate(runs, 1)}, dict[str, Json]()
    for run in runs:
        after = f", after run {numbers[run.earlier.id]}" if run.earlier and run.earlier.id in numbers else ""
        lines.append(f"run {numbers[run.id]}: {run.started.agent}{after}")
        lines += _opening(run)
        for step in steps(run).values():
            lines += _settings(step, known)
            lines += _step(step, run)
        lines += [f"  call {call.at} waits for approval" for call in run.pending]
        lines += [_entry(f"{run.status} ({run.reason})", run.output, 1), ""]
    return printable("\n".join(lines))


def behaviour_change(before: Sequence[Recording], after: Sequence[Recording]) -> str:
    lines = diff_lines(behaviour(before), behaviour(after))
    if len(lines) > _MAX_CHANGED_LINES:
        lines[_MAX_CHANGED_LINES:] = [f"… and {count(len(lines) - _MAX_CHANGED_LINES, 'more line')}"]
    return "\n".join(lines) or "It behaves as before."


def _opening(run: Recording) -> Iterator[str]:
    started = run.started
    yield from (_entry(f"tag {name}", value, 1) for name, value in started.tags.items())
    if started.untried:
        yield "  holds an accepted change that no live model has seen"
    if run.model_attempts and not run.earlier:
        reader = FORMATS[run.model_attempts[0].request.api]
        parts = (part for message in started.history.messages() for part in reader.parts(message))
        for part in (part for part in parts if part.kind != "thinking"):
            said = (
                part.call.input
                if part.call
                else _text(part.result.output if part.result else part.text or [part.block])
            )
            yield _entry(f"earlier {part.call.name if part.call else part.role}", said, 1)
    yield _entry("prompt", _text(started.prompt), 1)


def _settings(step: Step, known: dict[str, Json]) -> Iterator[str]:
    now, before = settings(step.attempt.request), known.get(step.agent, {})
    known[step.agent] = now
    of_agent = f" of {step.agent}" if address.agent_of(step.at) else ""
    for name in now | before:
        if now.get(name) != before.get(name):
            yield _entry(name + of_agent, now.get(name, "(removed)"), 1)


def _step(step: Step, run: Recording) -> Iterator[str]:
    yield f"  step {step.at}" + (f" of {step.agent}" if address.agent_of(step.at) else "")
    if any(run.find(Compacted, step.at, attempt.request.slot) for attempt in step.attempts):
        yield "    the history was compacted"
    if nudged := run.find(Nudged, step.at):
        yield _entry("nudged", nudged.text)
    if step.said and step.at != "1":
        yield _entry("told", _text([part.block for part in step.said]))
    if failed := step.attempt.failed:
        yield _entry(f"fails with {failed.failure.kind}", None)
    yield from (
        _entry(f"uses {part.server.name}", part.server.input) for part in reply_parts(step.attempt) if part.server
    )
    if step.turn and step.turn.text:
        yield _entry("says", step.turn.text)
    for position, call in enumerate(step.calls, 1):
        yield _entry(f"calls {call.name}", arguments(call))
        made = run.calls.get(address.child(step.at, position))
        if made and made.decided:
            yield _entry("approved" if made.decided.approved else "not approved", made.decided.note or None, 3)
        if made and made.final:
            result = made.final.result
            yield _entry(f"error ({result.error})" if result.error else "result", _text(result.output), 3)


def _entry(label: str, value: Any, depth: int = 2) -> str:
    """Further lines are marked, so that recorded text cannot pass for one of ours."""
    indent = "  " * depth
    text = "" if value is None else ": " + (value if isinstance(value, str) else dumps(value))
    return indent + (label + text).replace("\n", f"\n{indent}  | ")


def _text(content: Any) -> str:
    """An image or a file is shown as a fingerprint, so that a change in it shows."""
    blocks = as_blocks(content)
    return "\n".join(
        b["text"] if isinstance(b.get("text"), str) else f"[{b.get('type', 'media')} {fingerprint(b)}]" for b in blocks
    )
