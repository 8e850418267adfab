"""One agent's exchange with its model. The history changes only by an append, or by a recorded rewrite."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Literal

from msgspec import structs

from harness.agent import compaction
from harness.agent.config import AgentConfig
from harness.agent.dialects import dialect_of
from harness.agent.effects import Effects, Halt, ModelCall, ModelOutcome
from harness.agent.limits import Budget
from harness.cassette.loop_versions import rules_of
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.history import History, Shared
from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Api, Content, ToolCall, ToolResult
from harness.events import Compacted, ModelFailed, ThinkingDropped, ValueRecorded, Warned
from harness.formats import FORMATS
from harness.formats.base import Turn
from harness.formats.translate import translate

_MAX_TOKENS = 8192  # for a reply, unless the user says otherwise
_MAX_OVERFLOWS = 3  # in one step
_NO_RESULT = ToolResult("The run ended before this call had a result. It may or may not have run.", "interrupted")


class Dialogue:
    def __init__(
        self, agent: AgentConfig, spec: AgentSpec, effects: Effects, budget: Budget, prompt: Content, history: History
    ) -> None:
        self._agent, self._spec, self._effects, self._budget, self._prompt = agent, spec, effects, budget, prompt
        self._dialect = dialect_of(spec.api, spec.protocol)
        sticky = effects.recall(ValueRecorded, budget.at, sticky_params_name(spec.api))
        self._params = request_params(agent, spec, sticky.value if sticky else None)
        self._gauge = compaction.Gauge(self._params.value)
        self._slot = 0
        self._continuation: Json = {}  # the parameters that ask for the rest of a reply
        self._reply_so_far: Json = {}  # that reply, which joins the history once it is whole
        self._calls: list[ToolCall] = []  # of the last turn, until they are responded to
        self.results: dict[int, ToolResult] = {}  # of those calls, by position
        self.history = history.extend([self._dialect.format.user(prompt)])

    @property
    def max_tokens_param(self) -> str:
        """What to set in params= for a longer reply."""
        return self._dialect.format.settings(self._params.value).max_tokens_param

    async def ask(self, at: str) -> Turn:
        """Get the model's next turn, and append it."""
        self._slot = 0
        self._drop_stale_thinking(at)
        await self._compact(at, overflowed=False)
        overflows = 0
        while isinstance(result := (outcome := await self._send(at)).result, ModelFailed):
            if not result.failure.overflow:
                raise self._provider_error(result)
            overflows += 1
            if not await self._compact(at, overflowed=True, allowed=overflows <= _MAX_OVERFLOWS):
                detail = f"The request does not fit, and compaction can free no more: {result.failure.message}"
                raise Halt("stopped", "context_overflow", detail, self._budget.at)
        return self._append(outcome)

    def respond(self, note: str | None = None) -> None:
        """Append one result for each call of the last turn, in order, and then the note."""
        if self._calls:
            answered = [(call, self.results.get(position, _NO_RESULT)) for position, call in enumerate(self._calls)]
            self.history = self.history.extend(self._dialect.results(answered, note))
        elif note:
            self.history = self.history.extend([self._dialect.format.user(note)])
        self._calls, self.results = [], {}

    async def _send(self, at: str) -> ModelOutcome:
        params = Shared(self._params.value | self._continuation) if self._continuation else self._params
        outcome = await self._call(at, params, self.history, "turn")
        self.history = outcome.history
        return outcome

    async def _call(
        self, at: str, params: Shared, history: History, purpose: Literal["turn", "summary"]
    ) -> ModelOutcome:
        model_call = ModelCall(at, self._slot, self._agent, params, history, self._budget.deadline, purpose)
        self._slot += 1
        return await self._effects.ask(model_call)

    def _append(self, outcome: ModelOutcome) -> Turn:
        request, result = outcome.request, outcome.result
        if self._reply_so_far:
            whole = FORMATS[request.api].continued(self._reply_so_far, request.params.value, result.message)
            result = structs.replace(result, message=whole)
        turn = dialect_of(request.api, request.protocol).turn(request, result)
        turn.loop_version = request.loop_version
        is_ours = (request.api, request.protocol) == (self._spec.api, self._spec.protocol)  # a fork may switch
        self._continuation = turn.continuation if is_ours else {}
        self._reply_so_far = result.message if turn.continuation else {}
        if turn.is_bad or turn.continuation:
            return replace(turn, calls=[], message=None)
        if outcome.is_live and turn.message and turn.stop == "end_turn" and not (turn.text or turn.calls):
            told = "The reply has no text to answer with. What it does hold, such as an image, is in run.messages."
            self._effects.emit(Warned("no_text", told, at=request.at))
        if message := turn.message if is_ours else self._dialect.message(turn):
            self.history = self.history.extend([message])
        if is_ours and any(self._params.value.get(name) != value for name, value in turn.sticky_params.items()):
            self._params = Shared(self._params.value | turn.sticky_params)
        self._gauge.note(self.history, result.charges)
        self._calls = turn.calls
        return turn

    def _provider_error(self, result: ModelFailed) -> Halt:
        failure = result.failure
        status = f" ({failure.status})" if (failure.status or 0) >= 300 else ""
        return Halt("failed", "provider_error", f"{failure.kind}{status}: {failure.message}", self._budget.at)

    def _drop_stale_thinking(self, at: str) -> None:
        if recorded := self._effects.recall(ThinkingDropped, at):
            self._drop(recorded)
        if stale := self._effects.stale_history(at):
            before = self.history
            self._drop(stale)
            if self.history != before:
                self._effects.emit(stale)

    def _drop(self, stale: ThinkingDropped) -> None:
        """A history that has moved to another provider also loses all else that was the old one's own."""
        own = self._dialect.format
        self._rewrite(translate(self.history, own, own, moved=stale.moved).messages())

    def _rewrite(self, messages: Iterable[Json]) -> None:
        """Thinking is signed against what came before it, so none survives a rewrite."""
        self.history = History.of(filter(None, map(self._dialect.format.without_thinking, messages)))
        self._gauge.forget()
        self._continuation = {}

    async def _compact(self, at: str, *, overflowed: bool, allowed: bool = True) -> bool:
        fault = None
        while plan := self._effects.decide(Compacted, at, self._slot, partial(self._plan, at, overflowed, allowed)):
            old, kept = compaction.split(self.history.messages(), plan, self._dialect)
            if plan.summarise:
                text, fault, is_live = await self._summarise(at, old, plan)
                if fault:
                    allowed = not is_live  # a resume finds the failed tries on record, and makes new ones
                    continue
                task = self._prompt if plan.keep < address.step_number(at) else ""  # else it is among the kept turns
                old = [self._dialect.format.user(compaction.recap(task, text))]
            self._rewrite(old + kept)
            return True
        if fault:
            detail = (
                f"The history must be compacted, but its summary {fault}, also with more room. The history is kept."
            )
            raise Halt("stopped", "summary_failed", detail, self._budget.at)
        return False

    def _plan(self, at: str, overflowed: bool, allowed: bool) -> Compacted | None:
        if not allowed:
            return None
        window = self._effects.context_window(self._agent)
        plan = compaction.plan(self.history, self._gauge, window, self._dialect, overflowed=overflowed)
        return plan and structs.replace(plan, at=at, slot=self._slot)

    async def _summarise(self, at: str, old: list[Json], plan: Compacted) -> tuple[str, str | None, bool]:
        """The summary, what is wrong with it after two tries, and whether the last try was live."""
        wire_format, quirks = self._dialect.format, self._agent.endpoint.quirks
        request = compaction.summary_request(old, plan.tokens_before, wire_format)
        history = History.of([wire_format.user(request)])
        for max_tokens in (None, compaction.SECOND_TRY_TOKENS):
            spec = compaction.summary_spec(self._spec, wire_format, max_tokens)
            params = _without_unset(wire_format.params(spec, compaction.summary_tokens(plan.tokens_before), quirks))
            outcome = await self._call(at, params, history, "summary")
            if isinstance(outcome.result, ModelFailed):
                raise self._provider_error(outcome.result)
            turn = dialect_of(outcome.request.api, "native").turn(outcome.request, outcome.result)
            fault = compaction.fault_of(turn) if rules_of(outcome.request.loop_version).checks_summaries else None
            if not fault:
                break
        return turn.text, fault, outcome.is_live


def request_params(agent: AgentConfig, spec: AgentSpec, sticky: Json | None = None) -> Shared:
    """All of a turn's request but its history. `sticky` is what an earlier turn asked to have repeated."""
    model, window = agent.endpoint, agent.context_window
    defaults = (sticky or {}) | ({"temperature": 0} if spec.protocol == "text" and model.takes_temperature else {})
    spec = structs.replace(spec, params=defaults | spec.params)
    max_tokens = min(_MAX_TOKENS, max(1, window // 4)) if window else _MAX_TOKENS
    return _without_unset(dialect_of(spec.api, spec.protocol).params(spec, max_tokens, model.quirks))


def _without_unset(params: Json) -> Shared:
    """None in params= takes a default away."""
    return Shared({name: value for name, value in params.items() if value is not None})


def sticky_params_name(api: Api) -> str:
    """Sticky parameters are those that later requests must repeat, such as the id of the container that code ran in."""
    return f"$carried:{api}"


def inherited_sticky_params(earlier: Recording, agent: AgentConfig) -> ValueRecorded | None:
    """None if there are none. A turn without a reply passes none on, since they may be why it failed."""
    model, spec = agent.endpoint, earlier.specs.get("")
    if not (spec and agent.server_tools and spec.api == model.api):
        return None
    turns = [each for each in earlier.model_attempts if "." not in each.request.at and each.request.purpose == "turn"]
    replies = [each.reply for each in turns if each.reply and each.request.provider == model.provider()]
    inherited = earlier.find(ValueRecorded, "", sticky_params_name(model.api))
    params = dict(inherited.value) if inherited and replies else {}
    for reply in replies:
        params |= FORMATS[model.api].turn(reply.message, reply.envelope).sticky_params
    return ValueRecorded(sticky_params_name(model.api), params) if params else None
