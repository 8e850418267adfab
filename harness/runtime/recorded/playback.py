"""The recorded side of the seam: each effect comes from a recording, as far as that goes.

Replay, accept, resume and fork are one `Playback`. They differ in what happens where today's run leaves the recording:

    replay    `checks`              it raises a Divergence
    accept    `checks`, `accepts`   today's prompts and tool descriptions are taken in, and the old replies stay
    resume    `live`                it goes on live, in the same cassette
    fork      `live`                it goes on live, in a new cassette, to which `on_played` copies the rest
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TypeVar

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.agent.effects import Halt, ModelCall, ModelOutcome, ToolJob
from harness.agent.tools import Toolset
from harness.cassette.calls import ModelAttempt
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence
from harness.core.values import ToolResult, ToolSpec
from harness.runtime.live.approval import waiting_for
from harness.runtime.live.effects import Live, window_of
from harness.runtime.live.tool_calls import CallSoFar
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.difference import explain
from harness.runtime.recorded.live_tools import LiveTools
from harness.runtime.recorded.recorded_results import RecordedResults

E = TypeVar("E", bound=ev.Event)

UNTIL = "until"  # the reason of a replay that was stopped at a step
_ABANDONED = ("deadline", "interrupted", "error")  # kinds of failure that were ours, and no answer of the provider's


@dataclass
class Playback:
    recording: Recording
    on_played: ev.Sink = lambda event: None  # hears each event that is taken from the recording, once
    _: KW_ONLY
    checks: Checks | None = None
    accepts: bool = False
    live_tools: LiveTools | None = None  # those that run on their recorded calls too, to compare the results
    until: str | None = None  # the last step to play
    live: Live | None = None
    live_from: str | None = None  # a step that is taken even by an agent that had given up
    results: RecordedResults | None = None  # answers a live model's calls, in place of the tools' code
    real_tools: Collection[str] = ()  # those whose code runs all the same

    def __post_init__(self) -> None:
        self.accepted: dict[int, ev.Event] = {}  # today's events, by the identity of the recorded ones they replace
        self._played: set[int] = set()
        self._rewritten: set[str] = set()  # steps before which the history was rewritten
        self._is_fork = bool(self.live and self.live.recorder.run_id != self.recording.id)

    def was_played(self, event: ev.Event) -> bool:
        return id(event) in self._played

    def emit(self, event: ev.Event) -> None:
        recorded = self.recording.find(type(event), event.at)
        if self.live:
            if self._is_fork or not _is_same_set_up(recorded, event, self.live):
                self.live.emit(event)
            return
        if isinstance(event, ev.AgentConfigured):
            self._check_set_up(event)
        if recorded:
            self._play([recorded])
        else:
            self.on_played(event)

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        recorded = self._take(self.recording.find(kind, at, name))
        return recorded if recorded or not self.live else self.live.recall(kind, at, name)

    def decide(self, kind: type[E], at: str, slot: int, produce: Callable[[], E | None]) -> E | None:
        recorded = self._take(self.recording.find(kind, at, slot))
        if recorded or not self.live or self.recording.was_requested(at, slot):
            return recorded
        return self.live.decide(kind, at, slot, produce)

    def limit(
        self, at: str, counted: ev.LimitHit | None, observe: Callable[[], ev.LimitHit | None]
    ) -> ev.LimitHit | None:
        if self.until and address.numbers(at) > address.numbers(self.until) and not address.is_within(at, self.until):
            raise Halt("stopped", UNTIL, f"Replayed up to step {self.until}.", abrupt=True)
        attempts, recorded = self.recording.attempts_by_step.get(at), self.recording.find(ev.LimitHit, at)
        if self.live:
            if self.recording.was_answered(at):
                return None
            # A limit that ended a sub-agent stands. One that ended the run is checked anew.
            return self._take(recorded) if recorded and recorded.scope else self.live.limit(at, counted, observe)
        if attempts and attempts[0].request.copied:
            return None  # a fork took it over, whatever its own limits
        if recorded and not attempts and (counted or not recorded.afresh):
            return self._take(recorded)
        if counted:
            self.on_played(counted)
        return counted

    def is_forced_to_continue(self, at: str) -> bool:
        return at == self.live_from or self.recording.was_requested(at) or bool(self.recording.find(ev.Nudged, at))

    def stale_history(self, at: str) -> ev.ThinkingDropped | None:
        return self.live.stale_history(at) if self.live and not self.recording.was_answered(at) else None

    def context_window(self, agent: AgentConfig) -> int | None:
        return window_of(agent) if self.live else None

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        if listed := self.recall(ev.ToolsListed, at, toolset.name):
            return listed.tools
        if self.live:
            return await self.live.list_tools(at, toolset)
        raise self._not_recorded(address.child(at, 1), f"the agent lists the tools of {toolset.name}", "tools")

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        at, attempts = model_call.at, self._attempts_at(model_call)
        if attempts:
            last = attempts[-1]
            # A summary's prompt is the harness's own, and a copied request is that of the run that was forked.
            is_as_sent = model_call.purpose == "turn" and not (self._is_fork or last.request.copied)
            request = self._check_request(model_call, attempts) if is_as_sent else last.request
            self._play(event for attempt in attempts for event in (attempt.request, attempt.result))
            if last.result and (last.reply or self._failure_stands(last)):
                return ModelOutcome(request, last.result, request.history if is_as_sent else model_call.history)
        if self.live:
            return await self.live.models.ask(model_call, len(attempts))
        if attempts and (hit := self._take(self.recording.find(ev.LimitHit, at))):
            raise Halt.at_limit(hit)
        raise self._not_recorded(at, "the agent waits for a reply" if attempts else "the agent makes a request")

    async def call_tool(self, job: ToolJob) -> ToolResult:
        call = self.recording.calls.get(job.at)
        if self.live and not (call and call.final):
            return await self._call_live(job, self.live)
        await self._play_call(job)
        if call and call.final:
            return call.final.result
        if hit := self.recording.find(ev.LimitHit, job.at):
            raise Halt.at_limit(hit)
        if self.recording.status == "waiting" and call and call.asked and not call.attempts:
            raise waiting_for(job.call, job.at)
        raise self._not_recorded(address.parent(job.at), f"the agent calls {job.call.name}")

    def _check_set_up(self, actual: ev.AgentConfigured) -> None:
        step, recorded = address.child(actual.at, 1), self.recording.find(ev.AgentConfigured, actual.at)
        if recorded is None:
            raise self._not_recorded(step, "the agent starts")
        if self.checks and self.accepts:
            self.checks.replies_still_fit(step, recorded.spec, actual.spec)
            self.accepted[id(recorded)] = structs.replace(recorded, setup=actual.setup)
        elif self.checks:
            self.checks.agent(recorded, actual)

    def _check_request(self, model_call: ModelCall, attempts: list[ModelAttempt]) -> ev.ModelRequested:
        """Returns the request to build on: the recorded one, or today's if it was accepted."""
        request = attempts[-1].request
        if self.accepts:
            for attempt in attempts:
                request = structs.replace(attempt.request, params=model_call.params, history=model_call.history)
                self.accepted[id(attempt.request)] = request
        elif self.checks and model_call.at not in self._rewritten:  # a rewrite's wording is the harness's own
            self.checks.messages(model_call.at, request.history, model_call.history)
        return request

    def _failure_stands(self, attempt: ModelAttempt) -> bool:
        """A replay fails as the run did. A live run asks again, unless it has dealt with the failure by compacting."""
        request, failed = attempt.request, attempt.failed
        if self.live:
            return request.purpose == "turn" and bool(self.recording.find(ev.Compacted, request.at, request.slot + 1))
        return not failed or (failed.retry_in is None and failed.failure.kind not in _ABANDONED)

    async def _play_call(self, job: ToolJob) -> None:
        call, name = self.recording.calls.get(job.at), job.call.name
        was_known = call and call.final and call.final.result.error != "unknown_tool"
        if self.accepts and was_known and name not in job.offered:
            why = f"The recording calls {name}, which the agent no longer has."
            raise Divergence(address.parent(job.at), "tools", name, None, why)
        last = call.attempts[-1] if call and call.attempts else None
        if self.checks and job.delegate and call and last and not last.start.copied and job.at in self.recording.agents:
            self._play([call.asked, call.decided, last.start])
            try:
                await job.delegate()  # so that the sub-agent is checked too
            finally:
                self._take(last.finish)
            return
        if self.live_tools and (warning := await self.live_tools.run(job, self.recording)):
            self.on_played(warning)
        self._play(self._events_by_call.get(job.at, ()))

    async def _call_live(self, job: ToolJob, live: Live) -> ToolResult:
        so_far = CallSoFar.of(self.recording, job.at)
        self._play([self.recording.find(ev.ApprovalAsked, job.at), so_far.decided])
        if self.results is None or job.delegate or job.call.name in self.real_tools:
            return await live.tools.call(job, window_of(job.agent), so_far)
        if result := self.results.take(job.call):
            return await live.tools.settle(job, result, so_far)
        raise Halt("stopped", "unrecorded_call", self.results.lack(job.call, job.at), abrupt=True)

    def _attempts_at(self, model_call: ModelCall) -> list[ModelAttempt]:
        wanted, attempts = (model_call.slot, model_call.purpose), self.recording.attempts_by_step.get(model_call.at, ())
        return [each for each in attempts if (each.request.slot, each.request.purpose) == wanted]

    @cached_property
    def _events_by_call(self) -> dict[str, list[ev.Event]]:
        """All that happened in each tool call, a sub-agent's steps too."""
        within = defaultdict(list)
        for event in self.recording.events:
            call = address.parent(event.at) if address.is_step(event.at) else event.at
            while call:
                within[call].append(event)
                call = address.agent_of(call)
        return within

    def _take(self, event: E | None) -> E | None:
        if isinstance(event, ev.Compacted | ev.ThinkingDropped):
            self._rewritten.add(event.at)
        self._play([event])
        return event

    def _play(self, events: Iterable[ev.Event | None]) -> None:
        for event in events:
            if event and id(event) not in self._played:
                self._played.add(id(event))
                self.on_played(self.accepted.get(id(event), event))

    def _not_recorded(self, step: str, what: str, field: str = "steps") -> Exception:
        """A run that was cut short ends here as it did then. Any other would have recorded this."""
        recording = self.recording
        if recording.ended is None or recording.ended.abrupt:
            return Halt(recording.status, recording.reason, recording.detail, abrupt=True)
        was = f"nothing: the run is {recording.status} ({recording.reason})"
        return Divergence(step, field, None, what, explain(was, what))


def _is_same_set_up(recorded: ev.Event | None, event: ev.Event, live: Live) -> bool:
    if not (isinstance(recorded, ev.AgentConfigured) and isinstance(event, ev.AgentConfigured)):
        return False
    return bool(live.recorder.masker.value(recorded).spec == live.recorder.masker.value(event).spec)
