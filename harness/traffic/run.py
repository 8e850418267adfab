"""Another program's model calls as the events of one run.

The first conversation is the run's own agent. Each further one is a sub-agent that no tool call started, at 0.2,
0.3 and so on.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import structs, to_builtins

from harness import events as ev
from harness.cassette.mask import allowed_headers
from harness.core import address
from harness.core.history import EMPTY, History, Shared
from harness.core.ids import new_id
from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Content, Limits, Status, ToolSpec
from harness.formats import FORMATS
from harness.formats.base import Part, Turn, as_text
from harness.providers.prices import Prices
from harness.runtime.recorder import Recorder
from harness.traffic.conversations import Conversation, Conversations, ConversationStep
from harness.traffic.requests import Request, without_credentials

_SHORT_OF_AN_ANSWER = ("max_tokens", "refusal", "model_context_window_exceeded")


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
        self.addresses: dict[Conversation, str] = {}
        self._started, self._conversations, self._prices = started, conversations, prices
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
        request, after = step.request, step.after
        params, history, thread = _with_thread(request, after)
        if step.conversation not in self.addresses:
            self._begin(step, time)
        if after and after.unanswered:
            self._finish_tools(after, request, time)
        step.event = ev.ModelRequested(
            id=attempt_id,
            api=request.api,
            provider=provider,
            params=params,
            history=history,
            attempt=step.attempt,
            url=url and without_credentials(url),
            cache_marks=request.cache_marks,
            thread=thread,
            at=address.child(self.addresses[step.conversation], step.number),
            time=time,
            copied=copied,
        )
        self.recorder.emit(step.event)
        self._latest = step

    def finished(
        self, step: ConversationStep, result: ev.ModelFinished, headers: Mapping[str, str], *, time: float = 0
    ) -> None:
        assert step.event
        sent = step.event
        result = structs.replace(
            self._prices.bill(sent, result),
            id=sent.id,
            at=sent.at,
            time=time,
            copied=sent.copied,
            headers=allowed_headers(headers),
        )
        self.recorder.emit(result)
        self._conversations.finish(step, result)
        turn = _turn(step)
        for position, call in enumerate(turn.calls if turn else (), 1):
            start = ev.ToolStarted(call, new_id(), at=address.child(sent.at, position), time=result.time)
            step.unanswered.append(start)
            self.recorder.emit(start)

    def end(self, outcome: Ending | None = None, *, time: float = 0) -> None:
        """Without an outcome, the run ends as its last call did."""
        assert self._latest
        for conversation, at in self.addresses.items():
            self._conversations.forget(conversation)
            if at:
                last = conversation.steps[-1]
                how, when = _outcome(last), last.result.time if last.result else time
                self.recorder.emit(ev.AgentEnded(how.status, how.reason, how.detail, _answer(last), at=at, time=when))
        how, own = outcome or _outcome(self._latest), next(iter(self.addresses))
        self.recorder.emit(ev.RunEnded(how.status, how.reason, how.detail, _answer(own.steps[-1]), time=time))
        self.recorder.close()

    def _begin(self, step: ConversationStep, time: float) -> None:
        number = len(self.addresses) + 1
        at = self.addresses[step.conversation] = f"0.{number}" if number > 1 else ""
        prompt, before = _prompt(step.request)
        if at:
            self.recorder.emit(ev.AgentStarted(f"{self._started.agent} #{number}", prompt, at=at, time=time))
        else:
            self.recorder.emit(structs.replace(self._started, prompt=prompt, history=before, foreign=True))
        self.recorder.emit(ev.AgentConfigured(Shared(to_builtins(_spec(step.request))), at=at, time=time))

    def _finish_tools(self, asked: ConversationStep, request: Request, time: float) -> None:
        """A tool ran, as far as we can see, from the reply that called it to the request with its result."""
        results = _results(request, since=asked.request.history.length)
        by_id = {part.call_id: part for part in reversed(results)}
        if not any(start.call.id in by_id for start in asked.unanswered):  # the client made up ids of its own
            by_id = {start.call.id: part for start, part in zip(asked.unanswered, results, strict=False)}
        for start in list(asked.unanswered):
            if (part := by_id.get(start.call.id)) and part.result:
                asked.unanswered.remove(start)
                self.recorder.emit(
                    ev.ToolFinished(part.result, start.id, at=start.at, time=time and max(time, start.time))
                )


def _with_thread(request: Request, after: ConversationStep | None) -> tuple[Shared, History, Json | None]:
    """The whole context, with what the server holds of it, and a note of which part that is."""
    if not request.thread:
        return request.params, request.history, None
    held, inherited = EMPTY, {}
    if request.thread_link.reply_id and after and after.event and after.result:
        held = after.event.history.extend([after.result.message])
        earlier, own = after.event.params.value, request.params.value
        inherited = {
            name: earlier[name] for name in request.thread_link.inherited if name in earlier and name not in own
        }
    note = {"sent": request.thread, "messages": held.length, "params": list(inherited)}
    return Shared(request.params.value | inherited), held.extend(request.history.messages()), note


def _results(request: Request, since: int) -> list[Part]:
    """The tool results after the first `since` messages or, in a history that was cut, after the last reply."""
    messages: list[Json] = []
    for node in reversed(request.history.nodes()):
        if node.length <= since and FORMATS[request.api].role(node.message) == "assistant":
            break
        if node.length == since and any(FORMATS[request.api].role(message) == "assistant" for message in messages):
            break
        messages.insert(0, node.message)
    return [part for message in messages for part in FORMATS[request.api].parts(message) if part.result]


def _prompt(request: Request) -> tuple[Content, History]:
    """The last thing that the user said, and what came before."""
    for node in reversed(request.history.nodes()):
        said = [p.block for p in FORMATS[request.api].parts(node.message) if p.kind in ("text", "media")]
        if FORMATS[request.api].role(node.message) == "user" and said:
            is_text = all(block.get("type") == "text" for block in said)
            return as_text(said) if is_text else said, node.parent or EMPTY
    return "", EMPTY


def _spec(request: Request) -> AgentSpec:
    settings = request.settings
    return AgentSpec(
        model=settings.model,
        api=request.api,
        system=settings.system_text or None,
        tools=[
            ToolSpec(tool.name, tool.description, tool.schema) for tool in settings.tools if tool.schema is not None
        ],
        server_tools=[tool.definition for tool in settings.tools if tool.schema is None],
        limits=Limits(steps=None, tool_errors=None, repeats=None),
    )


def _turn(step: ConversationStep) -> Turn | None:
    reply = step.result
    return FORMATS[step.request.api].turn(reply.message, reply.envelope) if isinstance(reply, ev.ModelReplied) else None


def _answer(step: ConversationStep) -> str | None:
    return turn.text if (turn := _turn(step)) else None


def _outcome(last: ConversationStep) -> Ending:
    if isinstance(last.result, ev.ModelFailed):
        failure = last.result.failure
        if failure.kind == "interrupted":
            return Ending("interrupted", "cancelled", failure.message)
        return Ending("failed", "context_overflow" if failure.overflow else "provider_error", failure.message)
    if not (turn := _turn(last)):
        return Ending("interrupted", "cancelled", "The last call got no reply.")
    return Ending("stopped" if turn.stop in _SHORT_OF_AN_ANSWER else "completed", turn.stop)
