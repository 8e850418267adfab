"""The live side of the seam: nothing is on record yet, so everything happens and is recorded."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from harness.agent.config import AgentConfig
from harness.agent.effects import ModelCall, ModelOutcome, ToolJob
from harness.agent.tools import Toolset
from harness.core import address
from harness.core.values import AgentSpec, ToolResult, ToolSpec
from harness.events import AgentConfigured, Event, LimitHit, ToolsListed, ValueRecorded
from harness.providers.prices import Prices, context_window
from harness.runtime.live.model_calls import ModelCalls
from harness.runtime.live.tool_calls import Approver, Past, ToolCalls
from harness.runtime.recorder import Recorder

E = TypeVar("E", bound=Event)


class Live:
    def __init__(self, recorder: Recorder, prices: Prices, approver: Approver | None) -> None:
        self.recorder = recorder
        self.models, self.tools = ModelCalls(recorder, prices), ToolCalls(recorder, approver)
        self.spec_before: dict[str, AgentSpec] = {}  # by agent: what its history so far was sent with
        self.stale: dict[str, str] = {}  # by agent: why its history is no longer what the model saw
        self._values: dict[tuple[str, str], Event] = {}

    def emit(self, event: Event) -> None:
        if isinstance(event, ValueRecorded):
            self._values[event.at, event.name] = event
        if isinstance(event, AgentConfigured):
            self.note_spec(event)
        self.recorder.emit(event)

    def note_spec(self, configured: AgentConfigured) -> None:
        if before := self.spec_before.get(configured.at):
            now = self.recorder.masker.event(configured).spec
            bound = ("model", "protocol", "system", "tools", "server_tools", "output_schema")
            if changed := next((name for name in bound if getattr(before, name) != getattr(now, name)), None):
                self.stale[configured.at] = f"{changed} changed"

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        known = self._values.get((at, name))
        return known if isinstance(known, kind) else None

    def decide(self, kind: type[E], at: str, slot: int, produce: Callable[[], E | None]) -> E | None:
        if decision := produce():
            self.recorder.emit(decision)
        return decision

    def limit(self, at: str, counted: LimitHit | None, observe: Callable[[], LimitHit | None]) -> LimitHit | None:
        return self.decide(LimitHit, at, 0, lambda: counted or observe())

    def is_forced_to_continue(self, at: str) -> bool:
        return False

    def why_thinking_is_stale(self, at: str) -> str | None:
        return self.stale.pop(address.parent(at), None)

    def context_window(self, agent: AgentConfig) -> int | None:
        return window_of(agent)

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        tools = [tool.spec for tool in (await self.tools.connections.tools_of(toolset)).values()]
        self.recorder.emit(ToolsListed(toolset.name, tools, at=at))
        return tools

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        return await self.models.ask(model_call)

    async def call_tool(self, job: ToolJob) -> ToolResult:
        return await self.tools.call(job, window_of(job.agent), Past())


def window_of(agent: AgentConfig) -> int | None:
    model = agent.endpoint
    return agent.context_window or (context_window(model.provider(), model.name) if model.is_real else None)
