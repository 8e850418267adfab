"""Tell interleaved conversations apart. Requests have no addresses, so each is placed by what it contains."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from harness.core.jsonio import Json, fingerprint
from harness.events import ModelFailed, ModelFinished, ModelReplied, ModelRequested, ToolStarted
from harness.formats import FORMATS
from harness.traffic.requests import Request


@dataclass(eq=False)
class Conversation:
    scope: Hashable
    steps: list[ConversationStep] = field(default_factory=list)


@dataclass(eq=False)
class ConversationStep:
    conversation: Conversation
    number: int
    request: Request
    after: ConversationStep | None  # the step whose reply it answers
    attempt: int = 1
    event: ModelRequested | None = None  # of the latest attempt, as is the result
    result: ModelFinished | None = None
    unanswered: list[ToolStarted] = field(default_factory=list)
    is_continued: bool = False
    keys: set[Hashable] = field(default_factory=set)


class Conversations:
    def __init__(self) -> None:
        self._steps: dict[Hashable, list[ConversationStep]] = {}

    def place(self, request: Request, scope: Hashable = None) -> ConversationStep:
        """The step that a request retries, or a new one. Requests of different scopes never share a conversation."""
        own_key = "sent", request.history.length and request.prefixes[-1]
        for step in self._find(scope, own_key):
            is_same = (step.request.params, step.request.thread) == (request.params, request.thread)
            if is_same and isinstance(step.result, ModelFailed) and step is step.conversation.steps[-1]:
                step.attempt, step.result = step.attempt + 1, None
                return step
        after = self._answered_by(request, scope)
        conversation = after.conversation if after else Conversation(scope)
        step = ConversationStep(conversation, len(conversation.steps) + 1, request, after)
        conversation.steps.append(step)
        if after:
            after.is_continued = True
        self._index(step, own_key)
        request.prefixes = []  # kept for every step, they would grow with the square of a conversation
        return step

    def finish(self, step: ConversationStep, result: ModelFinished) -> None:
        step.result = result
        if isinstance(result, ModelReplied):
            self._index(step, ("id", FORMATS[step.request.api].receipt(result.envelope).id))
            self._index(step, _reply_key(step.request, result.message))

    def forget(self, conversation: Conversation) -> None:
        for step in conversation.steps:
            for key in step.keys:
                self._steps[key].remove(step)
                if not self._steps[key]:
                    del self._steps[key]

    def _answered_by(self, request: Request, scope: Hashable) -> ConversationStep | None:
        if previous := request.thread_link.reply_id:
            return _first_open(self._find(scope, ("id", previous)))
        last_reply = request.history
        while last_reply.parent is not None and FORMATS[request.api].role(last_reply.message) != "assistant":
            last_reply = last_reply.parent
        quoted = self._find(scope, _reply_key(request, last_reply.message)) if last_reply.length else []
        for prefix in reversed(request.prefixes[:-1]):
            if extended := [step for step in self._find(scope, ("sent", prefix)) if step.result]:
                return _first_open([step for step in extended if step in quoted] or extended)
        # The start of the history was cut or rewritten, so only the reply that it quotes can tell.
        return next((step for step in quoted if not step.is_continued), None)

    def _find(self, scope: Hashable, key: Hashable) -> list[ConversationStep]:
        return self._steps.get((scope, key), [])

    def _index(self, step: ConversationStep, key: Hashable) -> None:
        step.keys.add((step.conversation.scope, key))
        self._steps.setdefault((step.conversation.scope, key), []).append(step)


def _first_open(steps: list[ConversationStep]) -> ConversationStep | None:
    return min(steps, key=lambda step: step.is_continued, default=None)


def _reply_key(request: Request, message: Json) -> Hashable:
    """What survives of a reply when an SDK or a framework sends it back."""
    parts = FORMATS[request.api].parts(message)
    calls = [(part.call.id, part.call.name, part.call.input) for part in parts if part.call]
    return "reply", fingerprint(calls or "".join(part.text for part in parts if part.kind == "text").strip())
