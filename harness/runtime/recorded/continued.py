"""Resume and fork: effects come from the cassette as far as it goes, and are live from there on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.agent.effects import Halt, ModelCall, ModelOutcome, ToolJob
from harness.agent.tools import Toolset
from harness.core.values import ToolResult, ToolSpec
from harness.runtime.live.effects import Live, window_of
from harness.runtime.recorded.recorded_results import RecordedResults
from harness.runtime.recorded.tape import Tape

E = TypeVar("E", bound=ev.Event)


class Continued:
    def __init__(
        self, tape: Tape, live: Live, *, copy: bool, forced_step: str | None, results: RecordedResults | None = None
    ) -> None:
        """A fork `copy`s what it takes from the tape into its own cassette. A resume's cassette has it already."""
        self._tape, self._live, self._copy, self._forced_step, self._results = tape, live, copy, forced_step, results
        self._played: set[int] = set()

    def emit(self, event: ev.Event) -> None:
        if isinstance(event, ev.AgentConfigured) and not self._copy:
            recorded = self._tape.find(ev.AgentConfigured, event.at)
            if recorded and recorded.spec == self._live.recorder.masker.event(event).spec:
                return
        self._live.emit(event)

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        recorded = self._tape.find(kind, at, name)
        self._play([recorded])
        return recorded or self._live.recall(kind, at, name)

    def decide(self, kind: type[E], at: str, slot: int, produce: Callable[[], E | None]) -> E | None:
        recorded = self._tape.find(kind, at, slot)
        self._play([recorded])
        return (
            recorded if recorded or self._tape.was_requested(at, slot) else self._live.decide(kind, at, slot, produce)
        )

    def limit(
        self, at: str, counted: ev.LimitHit | None, observe: Callable[[], ev.LimitHit | None]
    ) -> ev.LimitHit | None:
        if self._tape.was_answered(at):
            return None
        return self.recall(ev.LimitHit, at) or self._live.limit(at, counted, observe)

    def is_forced_to_continue(self, at: str) -> bool:
        return at == self._forced_step or self._tape.was_requested(at) or bool(self._tape.find(ev.Nudged, at))

    def why_thinking_is_stale(self, at: str) -> str | None:
        return None if self._tape.was_answered(at) else self._live.why_thinking_is_stale(at)

    def context_window(self, agent: AgentConfig) -> int | None:
        return window_of(agent)

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        listed = self.recall(ev.ToolsListed, at, toolset.name)
        return listed.tools if listed else await self._live.list_tools(at, toolset)

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        attempts = self._tape.attempts(model_call)
        self._play(event for attempt in attempts for event in (attempt.request, attempt.result))
        last = attempts[-1] if attempts else None
        led_to_compaction = self._tape.find(ev.Compacted, model_call.at, model_call.slot + 1)
        if last and last.result and (last.reply or (led_to_compaction and model_call.purpose == "turn")):
            as_sent = model_call.purpose == "turn" and not (self._copy or last.request.copied)
            return ModelOutcome(last.request, last.result, last.request.history if as_sent else model_call.history)
        return await self._live.models.ask(model_call, len(attempts))

    async def call_tool(self, job: ToolJob) -> ToolResult:
        tape = self._tape
        if finish := tape.result(job.at):
            self._play(tape.calls[job.at])
            return finish.result
        self._play([tape.last(ev.ApprovalAsked, job.at), tape.last(ev.ApprovalDecided, job.at)])
        if self._results is None or job.delegate:
            return await self._live.tools.call(job, window_of(job.agent), tape.past(job.at))
        if result := self._results.take(job.call):
            return await self._live.tools.settle(job, result, tape.past(job.at))
        raise Halt("stopped", "unrecorded_call", self._results.lack(job.call, job.at), abrupt=True)

    def _play(self, events: Iterable[ev.Event | None]) -> None:
        for event in events if self._copy else ():
            if event and id(event) not in self._played and not isinstance(event, ev.SpanRecorded | ev.Unknown):
                self._played.add(id(event))
                new_span = {"span_id": ""} if hasattr(event, "span_id") else {}
                self._live.recorder.emit(structs.replace(event, copied=True, time=0.0, **new_span))
