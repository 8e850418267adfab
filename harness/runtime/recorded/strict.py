"""Strict replay: every effect comes from the cassette, and whatever differs from it is a Divergence."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.agent.effects import Halt, ModelCall, ModelOutcome, ToolJob
from harness.agent.spend import RunSpend
from harness.agent.tools import Toolset
from harness.cassette.calls import ModelAttempt
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence
from harness.core.values import ToolResult, ToolSpec
from harness.formats import FORMATS
from harness.runtime.listeners import Listeners
from harness.runtime.live.approval import waiting_for
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.difference import explain
from harness.runtime.recorded.live_tools import LiveTools
from harness.runtime.recorded.lookups import attempts_at, events_by_call

E = TypeVar("E", bound=ev.Event)

UNTIL = "until"


class Replayed:
    def __init__(
        self,
        recording: Recording,
        checks: Checks,
        spend: RunSpend,
        on_event: ev.Sink | None = None,
        live_tools: LiveTools | None = None,
        until: str | None = None,
    ) -> None:
        self.recording, self._events_by_call = recording, events_by_call(recording)
        self.events: list[ev.Event] = []
        self._listeners, self._streams = Listeners(recording.id, spend.add, on_event), on_event is not None
        self._checks, self._live_tools, self._until = checks, live_tools, until
        self._played: set[int] = set()
        self._rewritten: set[str] = set()  # steps before which the history was rewritten

    def play(self, events: Iterable[ev.Event | None]) -> None:
        for event in events:
            if event and id(event) not in self._played:
                self._played.add(id(event))
                self.events.append(event)
                self._listeners(event)

    def emit(self, event: ev.Event) -> None:
        recorded = self.recording.find(type(event), event.at)
        if isinstance(event, ev.AgentConfigured):
            if not isinstance(recorded, ev.AgentConfigured):
                raise self._not_recorded(address.child(event.at, 1), "the agent starts")
            recorded = self.configure(recorded, event)
        self.play([recorded or structs.replace(event, run_id=self.recording.id, time=self.events[-1].time)])

    def configure(self, recorded: ev.AgentConfigured, actual: ev.AgentConfigured) -> ev.AgentConfigured:
        self._checks.agent(recorded, actual)
        return recorded

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        return self._recall(self.recording.find(kind, at, name))

    def decide(self, kind: type[E], at: str, slot: int, produce: Callable[[], E | None]) -> E | None:
        return self._recall(self.recording.find(kind, at, slot))

    def limit(
        self, at: str, counted: ev.LimitHit | None, observe: Callable[[], ev.LimitHit | None]
    ) -> ev.LimitHit | None:
        until = self._until
        if until and address.numbers(at) > address.numbers(until) and not address.is_within(at, until):
            raise Halt("stopped", UNTIL, f"Replayed up to step {until}.", abrupt=True)
        attempts, recorded = self.recording.attempts_by_step.get(at), self.recording.find(ev.LimitHit, at)
        if attempts and attempts[0].request.copied:
            return None  # a fork took it over, whatever its own limits
        hit = None if attempts or not recorded or (recorded.afresh and not counted) else recorded
        if hit is None and counted:
            hit = structs.replace(counted, run_id=self.recording.id, time=self.events[-1].time)
        return self._recall(hit)

    def is_forced_to_continue(self, at: str) -> bool:
        return bool(self.recording.was_requested(at) or self.recording.find(ev.Nudged, at))

    def stale_history(self, at: str) -> ev.ThinkingDropped | None:
        return None

    def context_window(self, agent: AgentConfig) -> int | None:
        return None

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        if listed := self.recall(ev.ToolsListed, at, toolset.name):
            return listed.tools
        raise self._not_recorded(address.child(at, 1), f"the agent lists the tools of {toolset.name}", "tools")

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        attempts = attempts_at(self.recording, model_call)
        if not attempts:
            raise self._not_recorded(model_call.at, "the agent makes a request")
        answer = self.answer(model_call, attempts)
        result = attempts[-1].result
        failed = attempts[-1].failed
        if result is None or (failed and (failed.retry_in is not None or failed.failure.kind in _ABANDONED)):
            if hit := self._recall(self.recording.find(ev.LimitHit, model_call.at)):
                raise Halt.at_limit(hit)
            raise self._not_recorded(model_call.at, "the agent waits for a reply")
        return answer

    def answer(self, model_call: ModelCall, attempts: list[ModelAttempt]) -> ModelOutcome:
        request, result = attempts[-1].request, attempts[-1].result
        # A summary's prompt and a rewrite's wording are the harness's own, and a fork's copies are its parent's.
        is_turn = model_call.purpose == "turn" and not request.copied
        if is_turn and model_call.at not in self._rewritten:
            self._checks.messages(model_call.at, request.history, model_call.history)
        for attempt in attempts:
            self.play([attempt.request])
            self._stream(attempt)
            self.play([attempt.result])
        return ModelOutcome(
            request, result or ev.ModelFinished(id=""), request.history if is_turn else model_call.history
        )

    async def call_tool(self, job: ToolJob) -> ToolResult:
        recording, call = self.recording, self.recording.calls.get(job.at)
        last = call.attempts[-1] if call and call.attempts else None
        if call and last and job.delegate and not last.start.copied and job.at in recording.agents:
            self.play([call.asked, call.decided, last.start])
            try:
                await job.delegate()
            finally:
                self.play([last.finish])
        else:
            if self._live_tools:
                self.play([await self._live_tools.run(job, recording)])
            self.play(self._events_by_call.get(job.at, ()))
        if call and call.final:
            return call.final.result
        if hit := recording.find(ev.LimitHit, job.at):
            raise Halt.at_limit(hit)
        if recording.status == "waiting" and call and call.asked and not last:
            raise waiting_for(job.call, job.at)
        raise self._not_recorded(address.parent(job.at), f"the agent calls {job.call.name}")

    def conclude(self, ended: ev.RunEnded) -> ev.RunEnded:
        """The run's end, once it is known to be the recorded one."""
        recording, recorded = self.recording, self.recording.ended
        if ended.reason == UNTIL:
            return ended
        unused = [
            at for at, attempts in self.recording.attempts_by_step.items() if not self._was_played(attempts[-1].request)
        ]
        if unused:
            first = min(unused, key=address.numbers)
            now = f"the run is {ended.status} ({ended.reason}) before it. {ended.detail}"
            raise Divergence(first, "steps", f"step {first}", None, f"The recording has step {first}, but {now}")
        if recorded is None:
            return structs.replace(ended, status=recording.status, reason=recording.reason, detail=recording.detail)
        if not recorded.abrupt:
            last = max((at for at in self.recording.attempts_by_step if "." not in at), key=int, default="1")
            self._checks.same(last, "outcome", _outcome(recorded), _outcome(ended))
        return recorded

    def _was_played(self, request: ev.ModelRequested) -> bool:
        return id(request) in self._played

    def _recall(self, event: E | None) -> E | None:
        if isinstance(event, ev.Compacted | ev.ThinkingDropped):
            self._rewritten.add(event.at)
        self.play([event])
        return event

    def _stream(self, attempt: ModelAttempt) -> None:
        request = attempt.request
        if self._streams and attempt.reply and request.purpose == "turn":
            parts = FORMATS[request.api].parts(attempt.reply.message)
            for part in (part for part in parts if part.kind in ("text", "thinking")):
                kind = ev.TextDelta if part.kind == "text" else ev.ThinkingDelta
                self._listeners(kind(part.text, at=request.at, run_id=request.run_id, time=attempt.reply.time))

    def _not_recorded(self, step: str, what: str, field: str = "steps") -> Exception:
        recording = self.recording
        if recording.ended is None or recording.ended.abrupt:
            return Halt(recording.status, recording.reason, recording.detail, abrupt=True)
        was = f"nothing: the run is {recording.status} ({recording.reason})"
        return Divergence(step, field, None, what, explain(was, what))


_ABANDONED = ("deadline", "interrupted", "error")


def _outcome(ended: ev.RunEnded) -> str:
    return f"{ended.status} ({ended.reason})"
