"""How another program's conversation ended, as far as its last call shows."""

from __future__ import annotations

from dataclasses import dataclass

from harness.core.values import Status
from harness.events import ModelFailed, ModelReplied
from harness.formats import FORMATS
from harness.formats.base import Turn
from harness.traffic.conversations import ConversationStep

_SHORT_OF_AN_ANSWER = ("max_tokens", "refusal", "model_context_window_exceeded")


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str
    detail: str = ""


def turn_of(step: ConversationStep) -> Turn | None:
    if not isinstance(reply := step.result, ModelReplied):
        return None
    return FORMATS[step.request.api].turn(reply.message, reply.envelope, f"call_{reply.at.replace('.', '_')}")


def answer_of(step: ConversationStep) -> str | None:
    return turn.answer if (turn := turn_of(step)) else None


def ending_of(last: ConversationStep) -> Ending:
    if last.result and FORMATS[last.request.api].receipt(last.result.envelope).pending:
        return Ending(
            "interrupted", "cancelled", "The last call went on in the background. No poll brought its result."
        )
    if isinstance(last.result, ModelFailed):
        failure = last.result.failure
        if failure.kind == "interrupted":
            return Ending("interrupted", "cancelled", failure.message)
        return Ending("failed", "context_overflow" if failure.overflow else "provider_error", failure.message)
    if not (turn := turn_of(last)):
        return Ending("interrupted", "cancelled", "The last call got no reply.")
    return Ending("stopped" if turn.stop in _SHORT_OF_AN_ANSWER else "completed", turn.stop)
