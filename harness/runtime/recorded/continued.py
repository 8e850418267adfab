"""Resume and fork: effects come from the cassette as far as it goes, and are live from there on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.agent.effects import Halt, ModelCall, ModelOutcome, ToolJob
from harness.agent.tools import Toolset
from harness.cassette.recording import Recording
from harness.core.values import ToolResult, ToolSpec
from harness.runtime.live.effects import Live, window_of
from harness.runtime.recorded.lookups import attempts_at, call_so_far, events_by_call
from harness.runtime.recorded.recorded_results import RecordedResults

E = TypeVar("E", bound=ev.Event)


class Continued:
    def __init__(
        self,
        recording: Recording,
        live: Live,
        *,
        copy: bool,
        forced_step: str | None,
        results: RecordedResults | None = None,
    ) -> None:
        """A fork `copy`s what it takes from the recording into its own cassette. A resume's cassette has it already."""
        self._recording, self._live, self._copy, self._forced_step, self._results = (
            recording,
            live,
            copy,
            forced_step,
            results,
        )
        self._events_by_call = events_by_call(recording) if copy else {}
        self._played: set[int] = set()

    def emit(self, event: ev.Event) -> None:
        if isinstance(event, ev.AgentConfigured) and not self._copy:
            recorded = self._recording.find(ev.AgentConfigured, event.at)
            masker = self._live.recorder.masker
            if recorded and masker.value(recorded).spec == masker.value(event).spec:
                return
        self._live.emit(event)

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        recorded = self._recording.find(kind, at, name)
        self._play([recorded])
        return recorded or self._live.recall(kind, at, name)

    def decide(self, kind: type[E], at: str, slot: int, produce: Callable[[], E | None]) -> E | None:
        recorded = self._recording.find(kind, at, slot)
        self._play([recorded])
        return (
            recorded
            if recorded or self._recording.was_requested(at, slot)
            else self._live.decide(kind, at, slot, produce)
        )

    def limit(
        self, at: str, counted: ev.LimitHit | None, observe: Callable[[], ev.LimitHit | None]
    ) -> ev.LimitHit | None:
        if self._recording.was_answered(at):
            return None
        hit = self._recording.find(ev.LimitHit, at)
        ended_a_sub_agent = hit and hit.scope  # that stands, but a limit that ended the run is checked anew
        return self.recall(ev.LimitHit, at) if ended_a_sub_agent else self._live.limit(at, counted, observe)

    def is_forced_to_continue(self, at: str) -> bool:
        return at == self._forced_step or self._recording.was_requested(at) or bool(self._recording.find(ev.Nudged, at))

    def stale_history(self, at: str) -> ev.ThinkingDropped | None:
        return None if self._recording.was_answered(at) else self._live.stale_history(at)

    def context_window(self, agent: AgentConfig) -> int | None:
        return window_of(agent)

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        listed = self.recall(ev.ToolsListed, at, toolset.name)
        return listed.tools if listed else await self._live.list_tools(at, toolset)

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        attempts = attempts_at(self._recording, model_call)
        self._play(event for attempt in attempts for event in (attempt.request, attempt.result))
        last = attempts[-1] if attempts else None
        led_to_compaction = self._recording.find(ev.Compacted, model_call.at, model_call.slot + 1)
        if last and last.result and (last.reply or (led_to_compaction and model_call.purpose == "turn")):
            as_sent = model_call.purpose == "turn" and not (self._copy or last.request.copied)
            return ModelOutcome(last.request, last.result, last.request.history if as_sent else model_call.history)
        return await self._live.models.ask(model_call, len(attempts))

    async def call_tool(self, job: ToolJob) -> ToolResult:
        if finish := self._recording.final_result(job.at):
            self._play(self._events_by_call.get(job.at, ()))
            return finish.result
        so_far = call_so_far(self._recording, job.at)
        self._play([self._recording.find(ev.ApprovalAsked, job.at), so_far.decided])
        if self._results is None or job.delegate:
            return await self._live.tools.call(job, window_of(job.agent), so_far)
        if result := self._results.take(job.call):
            return await self._live.tools.settle(job, result, so_far)
        raise Halt("stopped", "unrecorded_call", self._results.lack(job.call, job.at), abrupt=True)

    def _play(self, events: Iterable[ev.Event | None]) -> None:
        for event in events if self._copy else ():
            if event and id(event) not in self._played and not isinstance(event, ev.SpanRecorded | ev.Unknown):
                self._played.add(id(event))
                new_span = {"span_id": ""} if hasattr(event, "span_id") else {}
                self._live.recorder.emit(structs.replace(event, copied=True, time=0.0, **new_span))
