"""The one index of a run: its events arranged for replay, analysis, spans, the store and the viewer."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec import structs

from harness.cassette.calls import ModelAttempt, PendingCall, RecordedCall, ToolAttempt, known_cost
from harness.cassette.loop_versions import LOOP_VERSION, LoopRules, rules_of
from harness.cassette.mask.places import fits
from harness.core import address
from harness.core.history import EMPTY, History
from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Limits, Status, Tokens, ToolResult
from harness.events import (
    AgentConfigured,
    AgentStarted,
    ApprovalAsked,
    ApprovalDecided,
    Event,
    InnerSpend,
    LimitHit,
    ModelFinished,
    ModelRequested,
    RunEnded,
    RunResumed,
    RunStarted,
    ToolFinished,
    ToolStarted,
)
from harness.formats import FORMATS

E = TypeVar("E", bound=Event)

_NOT_SEEN = ToolResult("No result of this call was recorded. It may or may not have run.", "interrupted")


@dataclass
class Recording:
    """A snapshot: make a new one when there are more events."""

    started: RunStarted
    events: list[Event] = field(repr=False)  # `started` is the first
    path: Path | None = None
    being_written: bool = False
    earlier: Recording | None = field(default=None, repr=False, compare=False)  # the turn before, if this file has it
    continued_by: str | None = None  # the id of a next turn in this file

    @property
    def id(self) -> str:
        return self.started.run_id

    @property
    def conversation_id(self) -> str:
        return self.started.conversation_id or self.id

    @cached_property
    def hidden(self) -> list[str]:
        """Which masks hid each masked text, also in the earlier turns that this file holds."""
        entries, turn = list[str](), cast("Recording | None", self)
        while turn and "hidden" not in vars(turn):  # or each turn of a conversation would read all those before it
            entries += [entry for event in turn.events for entry in event.hidden]
            turn = turn.earlier
        return entries + (turn.hidden if turn else [])

    def has_address(self, at: str) -> bool:
        """Whether it has this step or call."""
        return any(address.is_within(event.at, at) for event in self.events)

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def ended(self) -> RunEnded | None:
        """The end that stands: one that was resumed no longer does."""
        last = next((e for e in reversed(self.events) if isinstance(e, RunEnded | RunResumed)), None)
        return last if isinstance(last, RunEnded) else None

    @property
    def status(self) -> Status:
        return self.ended.status if self.ended else "running" if self.being_written else "interrupted"

    @property
    def went_badly(self) -> bool:
        return self.status in ("failed", "interrupted")

    @property
    def reason(self) -> str:
        return self.ended.reason if self.ended else "running" if self.being_written else "killed"

    @property
    def detail(self) -> str:
        if self.ended:
            return self.ended.detail
        return "" if self.being_written else "The process died before the run ended."

    @property
    def output(self) -> Any:
        return self.ended.output if self.ended else None

    @cached_property
    def history(self) -> History:
        """As the run left it, with a result for every tool call. Empty if one of our own was killed."""
        ended = self.ended.history if self.ended else EMPTY
        own = [attempt for attempt in self.model_attempts if "." not in attempt.request.at]
        if ended.length or not (self.started.foreign and own) or "content" in self.started.lacks:
            return ended
        request, reply, wire = own[-1].request, own[-1].reply, FORMATS[own[-1].request.api]
        whole: Json = {}
        for each in own:
            whole = wire.continued(whole, each.request.params.value, each.reply.message) if each.reply else whole
        turn = reply and wire.interpreted_turn(whole, reply.envelope, f"call_{request.at}")
        if not (turn and turn.message):
            return request.history
        finishes = (self.final_result(address.child(request.at, n)) for n in range(1, len(turn.calls) + 1))
        answered = [(call, end.result if end else _NOT_SEEN) for call, end in zip(turn.calls, finishes, strict=True)]
        return request.history.extend([turn.message, *(wire.results(answered) if answered else ())])

    @property
    def is_timed(self) -> bool:
        """If not, as in a transcript, its events' times only put them in order."""
        return "times" not in self.started.lacks

    @property
    def duration_ms(self) -> float:
        return (max(event.time for event in self.events) - self.started.time) * 1e3

    @cached_property
    def agents(self) -> dict[str, AgentStarted]:
        """By address, where "" is the run's own."""
        return {event.at: event for event in self.all(AgentStarted)}

    @cached_property
    def specs(self) -> dict[str, AgentSpec]:
        return {event.at: event.spec for event in self.all(AgentConfigured)}

    @property
    def resumed_limits(self) -> Limits | None:
        """Those that it was last resumed with."""
        return next((event.limits for event in reversed(self.events) if isinstance(event, RunResumed)), None)

    @property
    def own_limits(self) -> Json:
        """The limits that it was given for itself, at its start or by a resume. The others follow its agent."""
        given, resumed, spec = self.started.limits or {}, self.resumed_limits, self.specs.get("")
        if resumed is None:
            return given
        fields = structs.asdict(resumed).items()
        return {k: v for k, v in fields if k in given or spec is None or v != getattr(spec.limits, k)}

    @property
    def tool_names(self) -> set[str]:
        """Of all that were offered, to any of its agents."""
        return {tool.name for spec in self.specs.values() for tool in spec.tools}

    def agent_name(self, at: str) -> str:
        """The name of the agent that took this step or made this tool call."""
        return self.agents.get(address.agent_of(at), self.started).agent

    @cached_property
    def model_attempts(self) -> list[ModelAttempt]:
        results = {event.id: event for event in self.all(ModelFinished)}
        return [ModelAttempt(each, results.get(each.id), self.is_timed) for each in self.all(ModelRequested)]

    @cached_property
    def tool_attempts(self) -> list[ToolAttempt]:
        finishes = {event.id: event for event in self.all(ToolFinished)}
        return [ToolAttempt(start, finishes.get(start.id), self.is_timed) for start in self.all(ToolStarted)]

    @cached_property
    def attempts_by_step(self) -> dict[str, list[ModelAttempt]]:
        """With retries and summaries, by the step's address."""
        by_step: dict[str, list[ModelAttempt]] = {}
        for attempt in self.model_attempts:
            by_step.setdefault(attempt.request.at, []).append(attempt)
        return by_step

    @cached_property
    def calls(self) -> dict[str, RecordedCall]:
        """By address, in the order that the models asked for them, sub-agents' calls after the call to their agent."""
        calls = {asked.at: RecordedCall(asked.at, asked.call, asked) for asked in self.all(ApprovalAsked)}
        for attempt in self.tool_attempts:
            start = attempt.start
            calls.setdefault(start.at, RecordedCall(start.at, start.call)).attempts.append(attempt)
        for decided in self.all(ApprovalDecided):
            if decided.at in calls:
                calls[decided.at].decided = decided
        return {at: calls[at] for at in sorted(calls, key=address.numbers)}

    def final_result(self, at: str) -> ToolFinished | None:
        return self.calls[at].final if at in self.calls else None

    @property
    def pending(self) -> list[PendingCall]:
        """The calls that wait for approval, also in a run that is asking for it right now."""
        waiting = () if self.continued_by else (each for each in self.held_calls if not each.decided)
        return [PendingCall(each.at, each.call.name, each.call.input or {}) for each in waiting]

    @property
    def held_calls(self) -> list[RecordedCall]:
        """Those that asked for approval and could still start: undecided, or approved just as the run ended."""
        unstarted = (each for each in self.calls.values() if each.asked and not each.attempts)
        return [each for each in unstarted if each.decided is None or each.decided.approved]

    @property
    def rules(self) -> LoopRules:
        """Of the loop that began it. A later release may have resumed it."""
        return rules_of(min((each.request.loop_version for each in self.model_attempts), default=LOOP_VERSION))

    def was_requested(self, at: str, slot: int = 0) -> bool:
        return any(attempt.request.slot >= slot for attempt in self.attempts_by_step.get(at, ()))

    def was_answered(self, at: str) -> bool:
        return any(each.reply and each.request.purpose == "turn" for each in self.attempts_by_step.get(at, ()))

    def find(self, kind: type[E], at: str, name_or_slot: str | int | None = None) -> E | None:
        """The latest event of its kind at an address. A limit that ended the run is lifted by a resume."""
        found = self._by_address.get((kind, at, name_or_slot or None))
        if found is None and name_or_slot and isinstance(name_or_slot, str):  # a mask may have hidden part of it
            named = (each for each in self._masked_by_address.get(at, ()) if isinstance(each, kind))
            found = next((each for each in named if fits(getattr(each, "name", ""), name_or_slot)), None)
        return found if isinstance(found, kind) else None

    @cached_property
    def _masked_by_address(self) -> dict[str, list[Event]]:
        found: dict[str, list[Event]] = {}
        for event in self.events:
            if event.masked:
                found.setdefault(event.at, []).append(event)
        return found

    @cached_property
    def _by_address(self) -> dict[tuple[type, str, object], Event]:
        found: dict[tuple[type, str, object], Event] = {}
        for event in self.events:
            if isinstance(event, RunResumed):
                found = {key: each for key, each in found.items() if not isinstance(each, LimitHit) or each.scope}
            found[type(event), event.at, getattr(event, "name", None) or getattr(event, "slot", None) or None] = event
        return found

    @property
    def steps(self) -> int:
        """Of the run's own agent."""
        return sum("." not in at for at in self.attempts_by_step)

    @cached_property
    def spent(self) -> list[ModelAttempt]:
        """The attempts that this run sent itself, without those that a fork copied."""
        return [attempt for attempt in self.model_attempts if not attempt.copied]

    @cached_property
    def inner_spend(self) -> list[InnerSpend]:
        """The calls of the runs that its tools started. They are those runs' own, so no total here has them."""
        return [each for each in self.all(InnerSpend) if not each.copied]

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(attempt.tokens for attempt in self.spent)

    @property
    def unpriced_calls(self) -> int:
        """A call in flight is not one yet."""
        return sum(attempt.is_unpriced and not self.is_in_flight(attempt) for attempt in self.spent)

    def is_in_flight(self, attempt: ModelAttempt) -> bool:
        """One with no result from before the last resume was lost in a crash."""
        if attempt.result or self.status != "running":
            return False
        latest = next(e for e in reversed(self.events) if e is attempt.request or isinstance(e, RunResumed))
        return latest is attempt.request

    @property
    def cost_usd(self) -> float | None:
        cost = known_cost(self.spent)
        return cost and round(cost, 12)
