"""Another program's model calls as the events of one run.

The first conversation is the run's own agent. Each further one is a sub-agent that no tool call started, at 0.2,
0.3 and so on.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import time as now

from msgspec import structs, to_builtins

from harness import events as ev
from harness.cassette.mask.masker import allowed_headers
from harness.core import address
from harness.core.history import EMPTY, History, Shared
from harness.core.ids import new_id
from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Content, Limits, Status, ToolCall, ToolSpec
from harness.formats import FORMATS
from harness.formats.base import Part, Receipt, Turn, as_text
from harness.providers.prices import Prices
from harness.runtime.recorder import Recorder
from harness.traffic.background import first_answer_event
from harness.traffic.conversations import Conversation, Conversations, ConversationStep
from harness.traffic.requests import Request, without_credentials

_SHORT_OF_AN_ANSWER = ("max_tokens", "refusal", "model_context_window_exceeded")
_PAIRINGS: tuple[Callable[[ToolCall, Part], bool], ...] = (
    lambda call, result: call.id == result.call_id,
    lambda call, result: call.name == result.call_name,
)


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str
    detail: str = ""


class ForeignRun:
    """Times are Unix seconds, where 0 means now."""

    def __init__(self, recorder: Recorder, started: ev.RunStarted, conversations: Conversations, prices: Prices):
        """`started` gets its prompt and history from the first request."""
        self.recorder = recorder
        self._started, self._conversations, self._prices = started, conversations, prices
        self._addresses: dict[Conversation, str] = {}
        self._in_background: dict[ConversationStep, ev.ModelFinished] = {}  # each with its answer so far
        self._latest: ConversationStep | None = None

    def requested(
        self,
        step: ConversationStep,
        url: str | None,
        provider: str,
        attempt_id: str,
        *,
        time: float = 0,
        copied: bool = False,
    ) -> None:
        if step.after in self._in_background:  # the program learned of its end in some other way
            self._finish(step.after, self._in_background.pop(step.after))
        if step.conversation not in self._addresses:
            self._begin(step, time)
        if step.after and step.after.unanswered:
            self._finish_tools(step.after.unanswered, step, time)
        params, history, thread = _with_thread(step)
        step.event = ev.ModelRequested(
            id=attempt_id,
            api=step.request.api,
            provider=provider,
            params=params,
            history=history,
            attempt=step.attempt,
            url=url and without_credentials(url),
            cache_marks=step.request.cache_marks,
            thread=thread,
            at=address.child(self._addresses[step.conversation], step.number),
            time=time,
            copied=copied,
        )
        self.recorder.emit(step.event)
        self._latest = step

    def answered(
        self, step: ConversationStep, result: ev.ModelFinished, headers: Mapping[str, str], *, time: float = 0
    ) -> None:
        assert step.event
        result = structs.replace(result, id=step.event.id, time=time or round(now(), 6))
        result.headers, receipt = allowed_headers(headers), _receipt(step, result)
        if receipt.id:
            self._conversations.name_reply(step, receipt.id)
        if not receipt.pending:
            return self._finish(step, result)
        self._in_background[step] = result
        if isinstance(result, ev.ModelReplied) and not result.streamed:
            self.recorder.emit(first_answer_event(result))
        return None

    def awaiting(self, reply_id: str) -> ConversationStep | None:
        """The step that is in the background under this id."""
        return next((step for step, first in self._in_background.items() if _receipt(step, first).id == reply_id), None)

    def polled(self, reply_id: str, result: ev.ModelFinished, *, time: float = 0) -> None:
        """Ends a call in the background, unless the poll failed or came too early."""
        if (step := self.awaiting(reply_id)) and (receipt := _receipt(step, result)).id and not receipt.pending:
            first = self._in_background.pop(step)
            kept = {"id": first.id, "headers": first.headers, "streamed": first.streamed, "ttft_ms": first.ttft_ms}
            self._finish(step, structs.replace(result, time=time and max(time, first.time), **kept))

    def end(self, outcome: Ending | None = None, *, time: float = 0) -> None:
        """Without an outcome, the run ends as its last call did."""
        assert self._latest
        for step, first in self._in_background.items():
            self._finish(step, first)
        for conversation, at in self._addresses.items():
            self._conversations.forget(conversation)
            if at:
                last = conversation.steps[-1]
                how, when = _ending(last), last.result.time if last.result else time
                self.recorder.emit(ev.AgentEnded(how.status, how.reason, how.detail, _answer(last), at=at, time=when))
        how, own = outcome or _ending(self._latest), next(iter(self._addresses))
        self.recorder.emit(ev.RunEnded(how.status, how.reason, how.detail, _answer(own.steps[-1]), time=time))
        self.recorder.close()

    def _begin(self, step: ConversationStep, time: float) -> None:
        number = len(self._addresses) + 1
        at = self._addresses[step.conversation] = f"0.{number}" if number > 1 else ""
        prompt, before = _prompt(step.request)
        if at:
            self.recorder.emit(ev.AgentStarted(f"{self._started.agent} #{number}", prompt, at=at, time=time))
        else:
            self.recorder.emit(structs.replace(self._started, prompt=prompt, history=before, foreign=True))
        self.recorder.emit(ev.AgentConfigured(Shared(to_builtins(_spec(step.request))), at=at, time=time))

    def _finish(self, step: ConversationStep, result: ev.ModelFinished) -> None:
        sent = step.event
        assert sent
        result = structs.replace(self._prices.bill(sent, result), at=sent.at, copied=sent.copied or result.copied)
        self.recorder.emit(result)
        self._conversations.finish(step, result)
        turn = _turn(step)
        for position, call in enumerate(turn.calls if turn else (), 1):
            at = address.child(sent.at, position)
            step.unanswered.append(ev.ToolStarted(call, new_id(), at=at, time=result.time, copied=step.is_duplicate))
            self.recorder.emit(step.unanswered[-1])

    def _finish_tools(self, unanswered: list[ev.ToolStarted], step: ConversationStep, time: float) -> None:
        """A tool ran, as far as we can see, from the reply that called it to the request with its result."""
        new = step.request.history.messages(skip=step.old_messages)
        results = [part for message in new for part in FORMATS[step.request.api].parts(message) if part.result]
        for start, part in _paired(unanswered, results):
            assert part.result
            unanswered.remove(start)
            when = time and max(time, start.time)
            self.recorder.emit(ev.ToolFinished(part.result, start.id, at=start.at, time=when, copied=start.copied))


def _paired(starts: list[ev.ToolStarted], results: list[Part]) -> list[tuple[ev.ToolStarted, Part]]:
    """By id, else by name, else by position. Gemini's calls may have no ids, and some clients make up their own."""
    for belongs in _PAIRINGS:
        pairs, left = [], list(results)
        for start in starts:
            if result := next((each for each in left if belongs(start.call, each)), None):
                pairs.append((start, left.pop(left.index(result))))
        if pairs:
            return pairs
    return list(zip(starts, results, strict=False))


def _receipt(step: ConversationStep, result: ev.ModelFinished) -> Receipt:
    return FORMATS[step.request.api].receipt(result.envelope)


def _with_thread(step: ConversationStep) -> tuple[Shared, History, Json | None]:
    """The whole context, with what the server holds of it, and a note of which part that is."""
    request, link, after = step.request, step.request.thread_link, step.after
    if not request.thread:
        return request.params, request.history, None
    while link.conversation_id and after and not isinstance(after.result, ev.ModelReplied):
        after = after.after  # a conversation on the server keeps nothing of a failed call
    held, inherited = EMPTY, {}
    if (link.reply_id or link.conversation_id) and after and after.event and after.result:
        held = after.event.history.extend([after.result.message])
        earlier, own = after.event.params.value, request.params.value
        inherited = {name: earlier[name] for name in link.inherited if name in earlier and name not in own}
    note = {"sent": request.thread, "messages": held.length, "params": list(inherited)}
    return Shared(request.params.value | inherited), held.extend(request.history.messages()), note


def _prompt(request: Request) -> tuple[Content, History]:
    """The last thing that the user said, and what came before."""
    for node in reversed(request.history.nodes()):
        parts = FORMATS[request.api].parts(node.message)
        if said := [part for part in parts if part.role == "user" and part.kind in ("text", "media")]:
            blocks = [part.block for part in said]
            return as_text(blocks) if all(part.kind == "text" for part in said) else blocks, node.parent or EMPTY
    return "", EMPTY


def _spec(request: Request) -> AgentSpec:
    settings = request.settings
    own_tools = (tool for tool in settings.tools if tool.schema is not None)
    return AgentSpec(
        model=settings.model,
        api=request.api,
        system=settings.system_text or None,
        tools=[ToolSpec(tool.name, tool.description, tool.schema or {}) for tool in own_tools],
        server_tools=[tool.definition for tool in settings.tools if tool.schema is None],
        limits=Limits(steps=None, tool_errors=None, repeats=None),
    )


def _ending(last: ConversationStep) -> Ending:
    """How a conversation ended, as far as its last call shows."""
    if last.result and _receipt(last, last.result).pending:
        return Ending(
            "interrupted", "cancelled", "The last call went on in the background. No poll brought its result."
        )
    if isinstance(last.result, ev.ModelFailed):
        failure = last.result.failure
        if failure.kind == "interrupted":
            return Ending("interrupted", "cancelled", failure.message)
        return Ending("failed", "context_overflow" if failure.overflow else "provider_error", failure.message)
    if not (turn := _turn(last)):
        return Ending("interrupted", "cancelled", "The last call got no reply.")
    return Ending("stopped" if turn.stop in _SHORT_OF_AN_ANSWER else "completed", turn.stop)


def _turn(step: ConversationStep) -> Turn | None:
    if not isinstance(reply := step.result, ev.ModelReplied):
        return None
    return FORMATS[step.request.api].turn(reply.message, reply.envelope, f"call_{reply.at.replace('.', '_')}")


def _answer(step: ConversationStep) -> str | None:
    return turn.answer if (turn := _turn(step)) else None
