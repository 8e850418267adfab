"""Two runs, aligned step by step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from harness.analysis.changes import FieldChange, changes, settings
from harness.analysis.timeline import Overview, overview
from harness.analysis.transcript import Step, signature, steps, stop_detail, stopped_short
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.formatting import dollars, duration, shorten
from harness.core.jsonio import Json, canonical, fingerprint
from harness.core.values import Tokens, ToolResult, sum_known
from harness.formats.base import as_blocks, as_text

_WORDING = ("text",)  # what a model says beside its calls, which seldom comes out the same twice


@dataclass(frozen=True)
class StepOutline:
    at: str
    agent: str
    action: str  # on one line: its calls, else its answer or failure
    failed: bool  # it, or one of its tools
    tokens: Tokens
    cost_usd: float | None
    unpriced_calls: int
    run_id: str
    turn: int | None  # where whole conversations are compared

    @property
    def place(self) -> str:
        return f"step {self.at}" + (f" of turn {self.turn}" if self.turn else "")


def outline(step: Step, turn: int | None) -> StepOutline:
    failed, reply, is_short = step.attempt.failed, step.attempt.reply, stopped_short(step.attempt)
    served = [f"{shorten(use.name, 60)}({shorten(use.query, 60)})" for use in step.server_tools]
    stop = [f"stops with {shorten(reply.stop_reason or 'a refusal', 60)}"] if reply and is_short else []
    if step.calls:
        action = ", ".join(served + [signature(call, 60) for call in step.calls] + stop)
    elif step.turn:
        said = f"says “{shorten(step.turn.answer, 80)}”" if step.turn.answer else "says nothing"
        action = ", ".join([*served, said, *stop])
    else:
        action = f"fails with {shorten(failed.failure.kind, 60)}" if failed else "gets no reply"
    erred = is_short or not step.turn or any(call.final and call.final.result.error for call in step.recorded_calls)
    return StepOutline(
        step.at, step.agent, action, erred, step.tokens, step.cost_usd, step.unpriced_calls, step.run.id, turn
    )


def compared_fields(step: Step, turn: int) -> Json:
    """What is compared. Ids, signatures and thinking differ between any two live runs, so they are not."""
    facts: Json = {}
    if (step.previous or (turn > 1 and step.at == "1")) and step.said:
        facts["told"] = comparable_text([part.block for part in step.said])
    if failed := step.attempt.failed:
        facts["failure"] = f"{failed.failure.kind}: {failed.failure.message}"
    for position, use in enumerate(step.server_tools, 1):
        facts[f"server call {position}"] = {use.name: use.input}
        found = [source.url or source.title for source in use.sources] or [use.output or ""]
        facts[f"server result {position}"] = ("[error] " if use.failed else "") + "\n".join(found)
    if step.turn and step.turn.answer:
        facts["text" if step.calls else "reply"] = step.turn.answer
    if step.turn and step.turn.stop not in ("end_turn", "tool_use"):
        facts["stop reason"] = step.turn.stop
    if step.turn and step.turn.stop == "refusal" and (reply := step.attempt.reply):
        facts["blocked by"] = "\n".join(filter(None, [reply.stop_reason, stop_detail(step.attempt)]))
    for position, call in enumerate(step.calls, 1):
        facts[f"call {position}"] = {call.name: call.raw_input or call.input}
    for position, made in enumerate(step.recorded_calls, 1):
        facts[f"result {position}"] = _result(made.final.result) if made.final else "[unfinished]"
    return facts


def _result(result: ToolResult) -> str:
    return ("[error] " if result.error else "") + comparable_text(result.output)


def comparable_text(content: object) -> str:
    """As text, with a fingerprint for each image or other block, so that a change in one shows."""
    blocks = as_blocks(content)
    return "\n".join(as_text([b]) + ("" if "text" in b else f" {fingerprint(b)}") for b in blocks)


@dataclass(frozen=True)
class StepPair:
    a: StepOutline | None  # None where only the other run has the step
    b: StepOutline | None
    changes: list[FieldChange]


@dataclass(frozen=True)
class RunDiff:
    a: Overview
    b: Overview
    same: bool  # in all but tokens, cost and time
    parting: StepPair | None  # the first step at which they act differently
    inputs: list[FieldChange]  # the prompt, system prompt, model, tools and parameters
    steps: list[StepPair]
    outcome: list[FieldChange]  # status and answer


def diff_runs(a: Recording, b: Recording) -> RunDiff:
    return _diff([a], [b], {})


def diff_turns(a: list[Recording], b: list[Recording]) -> RunDiff:
    """Two whole conversations. Their steps are aligned across turns, since one may need a turn more for the same."""
    return _diff(a, b, {turn.id: number for turns in (a, b) for number, turn in enumerate(turns, 1)})


def _diff(a: list[Recording], b: list[Recording], turn_numbers: dict[str, int]) -> RunDiff:
    aligned = list(_align(*([step for turn in turns for step in steps(turn).values()] for turns in (a, b))))
    pairs = [_pair(left, right, turn_numbers) for left, right in aligned]
    inputs = changes(_opening(a[0]), _opening(b[0])) + _changed_settings(aligned, turn_numbers)
    outcome = changes(_ending(a[-1]), _ending(b[-1]))
    parting = _parting([pair for pair in pairs if pair.changes])
    return RunDiff(overview(*a), overview(*b), not (parting or inputs or outcome), parting, inputs, pairs, outcome)


def _parting(differing: list[StepPair]) -> StepPair | None:
    """The first that differs in more than wording. A sub-agent's own steps come before the result that they led to."""
    sides = (side for pair in differing for side in (pair.a, pair.b) if side)
    differing_agents = {(side.run_id, address.agent_of(side.at)) for side in sides}

    def is_cause(change: FieldChange, side: StepOutline) -> bool:
        kind, _, position = change.field.partition(" ")
        follows = kind == "result" and (side.run_id, f"{side.at}.{position}") in differing_agents
        return not follows and change.field not in _WORDING

    causes = (p for p in differing if (side := p.a or p.b) and any(is_cause(change, side) for change in p.changes))
    return next(causes, next(iter(differing), None))


def verdict(diff: RunDiff) -> str:
    if diff.same:
        return "The runs did the same."
    if not diff.parting:
        return f"The runs took the same steps, but differ in {', '.join(c.field for c in diff.inputs + diff.outcome)}."
    a, b = diff.parting.a, diff.parting.b
    if a and b:
        return f"The runs part at {a.place}" + ("." if a.place == b.place else f" of A, which is {b.place} of B.")
    only = a or b
    return f"The runs part at {only and only.place}, which only {'A' if a else 'B'} took."


def measures(diff: RunDiff) -> list[tuple[str, str, str, str]]:
    """For each total its name, A's, B's and the change. What a fork copied counts, to compare like with like."""
    a, b = diff.a, diff.b
    sides = [pair.a for pair in diff.steps if pair.a], [pair.b for pair in diff.steps if pair.b]
    costs = [sum_known(step.cost_usd for step in side) for side in sides]
    unpriced = [sum(step.unpriced_calls for step in side) for side in sides]
    counted = {"steps": [a.steps, b.steps], "tool calls": [a.tool_calls, b.tool_calls]}
    inputs = [[None if step.tokens.input is None else step.tokens.all_input for step in side] for side in sides]
    outputs = [[step.tokens.output for step in side] for side in sides]
    rows = [(name, f"{left:,}", f"{right:,}", _growth(left, right)) for name, (left, right) in counted.items()]
    rows += [_token_row("input tokens", *inputs), _token_row("output tokens", *outputs)]
    dearer = "" if any(unpriced) else _growth(costs[0] or 0, costs[1] or 0)
    rows.append(("cost", dollars(costs[0], unpriced[0]), dollars(costs[1], unpriced[1]), dearer))
    if has_fork := bool(a.forked_at or b.forked_at):
        rows.append(("paid", dollars(a.cost_usd, a.unpriced_calls), dollars(b.cost_usd, b.unpriced_calls), ""))
    if a.duration_ms is None or b.duration_ms is None:
        return rows
    slower = "" if has_fork else _growth(a.duration_ms, b.duration_ms)  # copying takes no time
    return [*rows, ("time", duration(a.duration_ms), duration(b.duration_ms), slower)]


def _token_row(name: str, a: list[int | None], b: list[int | None]) -> tuple[str, str, str, str]:
    """Each side has a count for each step, or None where its usage is unknown."""
    totals = [sum(each or 0 for each in side) for side in (a, b)]
    left, right = (
        f"{total:,}" if None not in side else f"at least {total:,}" if total else "unknown"
        for side, total in zip((a, b), totals, strict=True)
    )
    return name, left, right, "" if None in a + b else _growth(*totals)


def _growth(a: float, b: float) -> str:
    return f"{(b - a) / a:+,.0%}" if a and abs(b - a) >= a / 200 else ""


def _align(a: list[Step], b: list[Step]) -> Iterator[tuple[Step | None, Step | None]]:
    """Steps that make the same calls go together, and so do those between them."""
    keys_a, keys_b = list(map(_key, a)), list(map(_key, b))
    shortest = min(len(a), len(b))
    start = next((n for n in range(shortest) if keys_a[n] != keys_b[n]), shortest)
    yield from zip(a[:start], b[:start], strict=True)
    a, b = a[start:], b[start:]
    for _, a_from, a_to, b_from, b_to in SequenceMatcher(None, keys_a[start:], keys_b[start:]).get_opcodes():
        yield from zip_longest(a[a_from:a_to], b[b_from:b_to])


def _key(step: Step) -> bytes:
    return canonical([step.at.count("."), [[call.name, call.input, call.raw_input] for call in step.calls]])


def _pair(a: Step | None, b: Step | None, turn_numbers: dict[str, int]) -> StepPair:
    facts = (compared_fields(step, turn_numbers.get(step.run.id, 1)) if step else {} for step in (a, b))
    left, right = (outline(step, turn_numbers.get(step.run.id)) if step else None for step in (a, b))
    return StepPair(left, right, changes(*facts))


def _opening(run: Recording) -> Json:
    return {"prompt": comparable_text(run.started.prompt), "earlier messages": run.started.history.messages() or None}


def _ending(run: Recording) -> Json:
    return {"status": f"{run.status} ({run.reason})", "answer": run.output}


def _changed_settings(
    aligned: list[tuple[Step | None, Step | None]], turn_numbers: dict[str, int]
) -> list[FieldChange]:
    """Each difference once, however many steps have it."""
    found: dict[bytes, FieldChange] = {}
    compared: set[tuple[int, int]] = set()
    for a, b in aligned:
        if not (a and b) or a.at.count(".") != b.at.count("."):
            continue
        left, right = a.attempt.request, b.attempt.request
        if (pair := (id(left.params), id(right.params))) not in compared:
            compared.add(pair)
            for change in changes(settings(left), settings(right)):
                place = outline(a, turn_numbers.get(a.run.id)).place
                field = change.field + ("" if a is aligned[0][0] else f", from {place}")
                found.setdefault(canonical([change.field, change.a, change.b]), FieldChange(field, change.a, change.b))
    return list(found.values())
