"""Strict replay: every effect comes from the cassette, and whatever differs from it is a Divergence."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.agent.effects import Halt, ModelCall, ModelOutcome, ToolJob
from harness.agent.tools import Toolset
from harness.cassette.recording import ModelAttempt, Recording
from harness.core import address
from harness.core.errors import Divergence
from harness.core.values import ToolResult, ToolSpec
from harness.formats import FORMATS
from harness.runtime.live.tool_calls import waiting_for
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.difference import explain
from harness.runtime.recorded.live_tools import LiveTools
from harness.runtime.recorded.tape import Tape

E = TypeVar("E", bound=ev.Event)

UNTIL = "until"


class Replayed:
    def __init__(
        self,
        recording: Recording,
        checks: Checks,
        listeners: Sequence[ev.Sink],
        live_tools: LiveTools | None = None,
        until: str | None = None,
    ) -> None:
        self.recording, self.tape = recording, Tape(recording.events)
        self.events: list[ev.Event] = []
        self.listeners = list(listeners)
        self._checks, self._live_tools, self._until = checks, live_tools, until
        self._played: set[int] = set()
        self._rewritten: set[str] = set()  # steps before which the history was rewritten

    def play(self, events: Iterable[ev.Event | None]) -> None:
        for event in events:
            if event and id(event) not in self._played:
                self._played.add(id(event))
                self.events.append(event)
                for listener in self.listeners:
                    listener(event)

    def emit(self, event: ev.Event) -> None:
        recorded = self.tape.find(type(event), event.at)
        if isinstance(event, ev.AgentConfigured):
            if not isinstance(recorded, ev.AgentConfigured):
                raise self._off_the_tape(address.child(event.at, 1), "the agent starts")
            recorded = self.configure(recorded, event)
        self.play([recorded or structs.replace(event, run_id=self.recording.id, time=self.events[-1].time)])

    def configure(self, recorded: ev.AgentConfigured, actual: ev.AgentConfigured) -> ev.AgentConfigured:
        self._checks.agent(recorded, actual)
        return recorded

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        return self._recall(self.tape.find(kind, at, name))

    def decide(self, kind: type[E], at: str, slot: int, produce: Callable[[], E | None]) -> E | None:
        return self._recall(self.tape.find(kind, at, slot))

    def limit(
        self, at: str, counted: ev.LimitHit | None, observe: Callable[[], ev.LimitHit | None]
    ) -> ev.LimitHit | None:
        until = self._until
        if until and address.numbers(at) > address.numbers(until) and not address.is_within(at, until):
            raise Halt("stopped", UNTIL, f"Replayed up to step {until}.", abrupt=True)
        attempts, recorded = self.tape.steps.get(at), self.tape.find(ev.LimitHit, at)
        if attempts and attempts[0].request.copied:
            return None  # a fork took it over, whatever its own limits
        hit = None if attempts or not recorded or (recorded.afresh and not counted) else recorded
        if hit is None and counted:
            hit = structs.replace(counted, run_id=self.recording.id, time=self.events[-1].time)
        return self._recall(hit)

    def is_forced_to_continue(self, at: str) -> bool:
        return bool(self.tape.was_requested(at) or self.tape.find(ev.Nudged, at))

    def why_thinking_is_stale(self, at: str) -> str | None:
        return None

    def context_window(self, agent: AgentConfig) -> int | None:
        return None

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        if listed := self.recall(ev.ToolsListed, at, toolset.name):
            return listed.tools
        raise self._off_the_tape(address.child(at, 1), f"the agent lists the tools of {toolset.name}", "tools")

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        attempts = self.tape.attempts(model_call)
        if not attempts:
            raise self._off_the_tape(model_call.at, "the agent makes a request")
        answer = self.answer(model_call, attempts)
        result = attempts[-1].result
        failed = attempts[-1].failed
        if result is None or (failed and (failed.retry_in is not None or failed.failure.kind in _ABANDONED)):
            if hit := self._recall(self.tape.find(ev.LimitHit, model_call.at)):
                raise Halt.at_limit(hit)
            raise self._off_the_tape(model_call.at, "the agent waits for a reply")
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
        start, finish = self.tape.last(ev.ToolStarted, job.at), self.tape.result(job.at)
        if start and job.delegate and not start.copied and self.tape.find(ev.AgentStarted, job.at):
            self.play([self.tape.last(ev.ApprovalAsked, job.at), self.tape.last(ev.ApprovalDecided, job.at), start])
            try:
                await job.delegate()
            finally:
                self.play([self.tape.last(ev.ToolFinished, job.at)])
        else:
            if finish and self._live_tools:
                await self._live_tools.compare(job, finish, self)
            self.play(self.tape.calls.get(job.at, ()))
        if finish:
            return finish.result
        if hit := self.tape.find(ev.LimitHit, job.at):
            raise Halt.at_limit(hit)
        if self.recording.status == "waiting" and not start and self.tape.last(ev.ApprovalAsked, job.at):
            raise waiting_for(job.call, job.at)
        raise self._off_the_tape(address.parent(job.at), f"the agent calls {job.call.name}")

    def conclude(self, ended: ev.RunEnded) -> ev.RunEnded:
        """The run's end, once it is known to be the recorded one."""
        recording, recorded = self.recording, self.recording.ended
        if ended.reason == UNTIL:
            return ended
        unused = [at for at, attempts in self.tape.steps.items() if not self._was_played(attempts[-1].request)]
        if unused:
            first = min(unused, key=address.numbers)
            now = f"the run is {ended.status} ({ended.reason}) before it. {ended.detail}"
            raise Divergence(first, "steps", f"step {first}", None, f"The recording has step {first}, but {now}")
        if recorded is None:
            return structs.replace(ended, status=recording.status, reason=recording.reason, detail=recording.detail)
        if not recorded.abrupt:
            last = max((at for at in self.tape.steps if "." not in at), key=int, default="1")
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
        if len(self.listeners) > 1 and attempt.reply and request.purpose == "turn":  # the first counts the spend
            parts = FORMATS[request.api].parts(attempt.reply.message)
            for part in (part for part in parts if part.kind in ("text", "thinking")):
                kind = ev.TextDelta if part.kind == "text" else ev.ThinkingDelta
                for listener in self.listeners:
                    listener(kind(part.text, at=request.at, run_id=request.run_id, time=attempt.reply.time))

    def _off_the_tape(self, step: str, what: str, field: str = "steps") -> Exception:
        recording = self.recording
        if recording.ended is None or recording.ended.abrupt:
            return Halt(recording.status, recording.reason, recording.detail, abrupt=True)
        was = f"nothing: the run is {recording.status} ({recording.reason})"
        return Divergence(step, field, None, what, explain(was, what))


_ABANDONED = ("deadline", "interrupted", "error")


def _outcome(ended: ev.RunEnded) -> str:
    return f"{ended.status} ({ended.reason})"


class Accepting(Replayed):
    """A replay that takes today's prompts and tool descriptions into the recording, and keeps the old replies."""

    def configure(self, recorded: ev.AgentConfigured, actual: ev.AgentConfigured) -> ev.AgentConfigured:
        step, before, now = address.child(actual.at, 1), recorded.spec, actual.spec
        self._checks.same(step, "api", [before.api, before.protocol], [now.api, now.protocol])
        self._checks.same(step, "output_type", before.output_schema is not None, now.output_schema is not None)
        return structs.replace(recorded, setup=actual.setup)

    async def call_tool(self, job: ToolJob) -> ToolResult:
        finish = self.tape.result(job.at)
        if job.call.name not in job.offered and finish and finish.result.error != "unknown_tool":
            why = f"The recording calls {job.call.name}, which the agent no longer has."
            raise Divergence(address.parent(job.at), "tools", job.call.name, None, why)
        return await super().call_tool(job)

    def answer(self, model_call: ModelCall, attempts: list[ModelAttempt]) -> ModelOutcome:
        for attempt in attempts if model_call.purpose == "turn" and not attempts[-1].request.copied else ():
            attempt.request = structs.replace(attempt.request, params=model_call.params, history=model_call.history)
        return super().answer(model_call, attempts)
