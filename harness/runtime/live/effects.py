"""The live side of the seam: nothing is on record yet, so everything happens and is recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from harness.agent.config import AgentConfig
from harness.agent.effects import ModelCall, ModelOutcome, ToolJob
from harness.agent.tools import Toolset
from harness.cassette.mask.masker import MASKED
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.jsonio import dumps
from harness.core.values import AgentSpec, ToolResult, ToolSpec
from harness.events import (
    AgentConfigured,
    Event,
    LimitHit,
    ThinkingDropped,
    ToolsListed,
    ValueRecorded,
)
from harness.formats.request import NO_QUIRKS
from harness.providers.catalogue import context_window
from harness.providers.prices import Prices
from harness.runtime.live.model_calls import ModelCalls
from harness.runtime.live.tool_calls import CallSoFar, ToolCalls
from harness.runtime.protection import read_by_the_model
from harness.runtime.recorder import Recorder

E = TypeVar("E", bound=Event)


class Live:
    def __init__(self, recorder: Recorder, prices: Prices, tools: ToolCalls) -> None:
        self.recorder = recorder
        self.models, self.tools = ModelCalls(recorder, prices), tools
        self._spec_before: dict[str, AgentSpec] = {}  # by agent: what its history so far was sent with
        self.stale: dict[str, str] = {}  # by agent: why its history is no longer what the model saw
        self._moved: set[str] = set()  # the agents whose history came from another provider of the same format
        self._values: dict[tuple[str, str], Event] = {}

    def emit(self, event: Event) -> None:
        if isinstance(event, ValueRecorded):
            self._values[event.at, event.name] = event
        if isinstance(event, AgentConfigured):
            self._note_spec(event)
        self.recorder.emit(event)

    def _note_spec(self, configured: AgentConfigured) -> None:
        if before := self._spec_before.get(configured.at):
            now = self.recorder.masker.value(configured).spec
            bound = ("model", "protocol", "system", "tools", "server_tools", "output_schema")
            if changed := next((name for name in bound if _as_sent(before, name) != _as_sent(now, name)), None):
                self.stale[configured.at] = f"{changed} changed"

    def go_on_from(self, recording: Recording, agent: AgentConfig) -> None:
        """Take note of what a resume or a fork builds on."""
        by_name = {member.name: member for member in reversed(agent.family())}
        self.note_what_was_sent(
            recording, {at: by_name.get(each.agent, agent) for at, each in recording.agents.items()}
        )
        if read_by_the_model(recording.events) or (not callable(agent.system) and MASKED in dumps(agent.system)):
            self.note_masked(recording.agents)

    def note_what_was_sent(self, recording: Recording, agents: Mapping[str, AgentConfig]) -> None:
        """With which settings, and to which provider, the agents at these addresses sent their histories so far."""
        self._spec_before |= {
            at: self.recorder.masker.value(each).spec for at in agents if (each := recording.find(AgentConfigured, at))
        }
        sent_to = {address.agent_of(each.request.at): each.request for each in recording.model_attempts if each.reply}
        for at, agent in agents.items():
            model, sent = agent.endpoint, sent_to.get(at)
            if not sent or sent.api != model.api:
                continue
            if (sent.provider, (sent.quirks or NO_QUIRKS).signer) != (model.provider(), model.quirks.signer):
                self._moved.add(at)

    def note_masked(self, agents: Iterable[str]) -> None:
        self.stale |= dict.fromkeys(agents, "part of the history is masked")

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

    def stale_history(self, at: str) -> ThinkingDropped | None:
        why, has_moved = self.stale.pop(agent := address.parent(at), None), agent in self._moved
        self._moved.discard(agent)
        return ThinkingDropped(why or "provider changed", has_moved, at=at) if why or has_moved else None

    def context_window(self, agent: AgentConfig) -> int | None:
        return window_of(agent)

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        tools = [tool.spec for tool in (await self.tools.connections.tools_of(toolset)).values()]
        self.recorder.emit(ToolsListed(toolset.name, tools, at=at))
        return tools

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        return await self.models.ask(model_call)

    async def call_tool(self, job: ToolJob) -> ToolResult:
        return await self.tools.call(job, window_of(job.agent), CallSoFar())


def _as_sent(spec: AgentSpec, field: str) -> object:
    if field == "tools":
        return [(tool.name, tool.description, tool.schema, tool.strict) for tool in spec.tools]
    return getattr(spec, field)


def window_of(agent: AgentConfig) -> int | None:
    model = agent.endpoint
    return agent.context_window or (context_window(model.provider(), model.name) if model.is_real else None)
