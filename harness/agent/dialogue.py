"""One agent's exchange with its model. The history changes only by an append, or by a recorded rewrite."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from msgspec import structs

from harness.agent import compaction
from harness.agent.config import AgentConfig
from harness.agent.dialects import dialect_of
from harness.agent.effects import Effects, Halt, ModelCall, ModelOutcome
from harness.agent.limits import Budget
from harness.core import address
from harness.core.history import History, Shared
from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Content, ToolCall, ToolResult
from harness.events import Compacted, ModelFailed, ThinkingDropped
from harness.formats.base import Turn

_MAX_TOKENS = 8192  # for a reply, unless the user says otherwise
_MAX_OVERFLOWS = 3  # in one step
_NO_RESULT = ToolResult("The run ended before this call had a result. It may or may not have run.", "interrupted")


class Dialogue:
    def __init__(
        self, agent: AgentConfig, spec: AgentSpec, effects: Effects, budget: Budget, prompt: Content, history: History
    ) -> None:
        self._agent, self._spec, self._effects, self._budget, self._prompt = agent, spec, effects, budget, prompt
        self._dialect = dialect_of(spec.api, spec.protocol)
        self._params = self._params_for(spec, _MAX_TOKENS)
        self._gauge = compaction.Gauge(self._params.value)
        self._slot = 0
        self._calls: list[ToolCall] = []  # of the last turn, until they are responded to
        self.results: dict[int, ToolResult] = {}  # of those calls, by position
        self.history = history.extend([self._dialect.wire.user(prompt)])

    async def ask(self, at: str) -> Turn:
        """Get the model's next turn, and append it."""
        self._slot = 0
        self._drop_stale_thinking(at)
        await self._compact(at, overflowed=False)
        overflows = 0
        while isinstance(result := (answer := await self._send(at)).result, ModelFailed):
            if not result.failure.overflow:
                raise self._provider_error(result)
            overflows += 1
            if not await self._compact(at, overflowed=True, allowed=overflows <= _MAX_OVERFLOWS):
                detail = f"The request does not fit, and compaction can free no more: {result.failure.message}"
                raise Halt("stopped", "context_overflow", detail, self._budget.at)
        return self._append(answer)

    def respond(self, note: str | None = None) -> None:
        """Append one result for each call of the last turn, in order, and then the note."""
        if self._calls:
            answered = [(call, self.results.get(position, _NO_RESULT)) for position, call in enumerate(self._calls)]
            self.history = self.history.extend(self._dialect.results(answered, note))
        elif note:
            self.history = self.history.extend([self._dialect.wire.user(note)])
        self._calls, self.results = [], {}

    async def _send(self, at: str) -> ModelOutcome:
        model_call = ModelCall(at, self._slot, self._agent, self._params, self.history, self._budget.deadline)
        self._slot += 1
        answer = await self._effects.ask(model_call)
        self.history = answer.history
        return answer

    def _append(self, answer: ModelOutcome) -> Turn:
        request, result = answer.request, answer.result
        turn = dialect_of(request.api, request.protocol).turn(result.message, result.envelope, request.at)
        is_ours = (request.api, request.protocol) == (self._spec.api, self._spec.protocol)  # a fork may switch
        if message := turn.message if is_ours else self._dialect.message(turn):
            self.history = self.history.extend([message])
        if is_ours and any(self._params.value.get(name) != value for name, value in turn.carry.items()):
            self._params = Shared(self._params.value | turn.carry)
        self._gauge.note(self.history, result.charges)
        self._calls = turn.calls
        return turn

    def _params_for(self, spec: AgentSpec, max_tokens: int) -> Shared:
        window = self._agent.context_window
        params = self._dialect.params(spec, min(max_tokens, max(1, window // 4)) if window else max_tokens)
        if spec.protocol == "text" and self._agent.endpoint.takes_temperature:
            params.setdefault("temperature", 0)
        return Shared({name: value for name, value in params.items() if value is not None})

    def _provider_error(self, result: ModelFailed) -> Halt:
        failure = result.failure
        status = f" ({failure.status})" if (failure.status or 0) >= 300 else ""
        return Halt("failed", "provider_error", f"{failure.kind}{status}: {failure.message}", self._budget.at)

    def _drop_stale_thinking(self, at: str) -> None:
        if self._effects.recall(ThinkingDropped, at):
            self._rewrite(self.history.messages())
        if why := self._effects.why_thinking_is_stale(at):
            before = self.history
            self._rewrite(before.messages())
            if self.history != before:
                self._effects.emit(ThinkingDropped(why, at=at))

    def _rewrite(self, messages: Iterable[Json]) -> None:
        """Thinking is signed against what came before it, so none survives a rewrite."""
        self.history = History.of(filter(None, map(self._dialect.wire.without_thinking, messages)))
        self._gauge.forget()

    async def _compact(self, at: str, *, overflowed: bool, allowed: bool = True) -> bool:
        produce = partial(self._plan, at, overflowed) if allowed else lambda: None
        plan = self._effects.decide(Compacted, at, self._slot, produce)
        if plan is None:
            return False
        old, kept = compaction.split(self.history.messages(), plan, self._dialect)
        if plan.summarise:
            task = self._prompt if plan.keep < address.step_number(at) else ""  # else it is among the kept turns
            old = [self._dialect.wire.user(compaction.recap(task, await self._summarise(at, old, plan)))]
        self._rewrite(old + kept)
        return True

    def _plan(self, at: str, overflowed: bool) -> Compacted | None:
        window = self._effects.context_window(self._agent)
        plan = compaction.plan(self.history, self._gauge, window, self._dialect, overflowed=overflowed)
        return plan and structs.replace(plan, at=at, slot=self._slot)

    async def _summarise(self, at: str, old: list[Json], plan: Compacted) -> str:
        wire = self._dialect.wire
        routing = {name: value for name, value in self._spec.params.items() if name in ("stream", "extra_headers")}
        bare = AgentSpec(self._spec.model, self._spec.api, params=routing)
        params = Shared(wire.params(bare, compaction.summary_tokens(plan.tokens_before)))
        history = History.of([wire.user(compaction.summary_request(old, plan, wire))])
        model_call = ModelCall(at, self._slot, self._agent, params, history, self._budget.deadline, "summary")
        self._slot += 1
        answer = await self._effects.ask(model_call)
        if isinstance(answer.result, ModelFailed):
            raise self._provider_error(answer.result)
        return dialect_of(answer.request.api, "native").turn(answer.result.message, answer.result.envelope, at).text
