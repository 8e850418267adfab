"""One step as a diff sees it: a line to show, and the fields to compare."""

from __future__ import annotations

from dataclasses import dataclass

from harness.analysis.transcript import Step, signature
from harness.core.formatting import shorten
from harness.core.jsonio import Json, fingerprint
from harness.core.values import Tokens, ToolResult
from harness.formats.base import as_blocks, as_text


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
    failed = step.attempt.failed
    served = [f"{shorten(use.name, 60)}({shorten(use.query, 60)})" for use in step.server_tools]
    if step.calls:
        action = ", ".join(served + [signature(call, 60) for call in step.calls])
    elif step.turn:
        action = ", ".join([*served, f"says “{shorten(step.turn.answer, 80)}”"])
    else:
        action = f"fails with {shorten(failed.failure.kind, 60)}" if failed else "gets no reply"
    erred = not step.turn or any(call.final and call.final.result.error for call in step.recorded_calls)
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
