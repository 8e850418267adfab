"""A recorded step's request, made ready for another model or for today's agent."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from harness.agent.config import AgentConfig
from harness.agent.context import Context
from harness.agent.dialogue import request_params
from harness.agent.effects import Effects
from harness.agent.set_up import set_up
from harness.agent.tools import Toolset
from harness.analysis.transcript import Step
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.core.history import History, Shared
from harness.core.values import AgentSpec, ToolSpec
from harness.events import Event, ModelRequested, ToolsListed
from harness.formats import FORMATS
from harness.formats.translate import translate

E = TypeVar("E", bound=Event)


class StepRequests:
    def __init__(self, kept: Recording, agent: AgentConfig, deps: Any, as_recorded: bool) -> None:
        self._kept, self._agent, self._deps, self._as_recorded = kept, agent, deps, as_recorded
        self._todays_params: dict[str, Shared] = {}  # by the agent's address

    async def of(self, step: Step) -> tuple[AgentConfig, Shared, History]:
        request = step.attempt.request
        named = next((member for member in self._agent.family() if member.name == step.agent), None)
        today = None if self._as_recorded else named if address.agent_of(step.at) else self._agent
        agent = today or self._agent.varied(protocol=request.protocol)
        if agent.protocol != request.protocol:
            raise SetupError(f"Run {self._kept.id} has {request.protocol} tool calls, and {agent.name} no longer does.")
        params = await self._as_today(today, address.agent_of(step.at)) if today else _on_another_model(request, agent)
        source, target, moved = (
            FORMATS[request.api],
            FORMATS[agent.endpoint.api],
            agent.endpoint.provider() != request.provider,
        )
        history = translate(request.history, source, target, moved=moved)
        if request.masked or params != request.params:  # thinking is signed against all that came before it
            history = History.of(filter(None, map(target.without_thinking, history.messages())))
        return agent, params, history

    async def _as_today(self, agent: AgentConfig, at: str) -> Shared:
        if at not in self._todays_params:
            effects = cast(Effects, _RecordedSetUp(self._kept))
            context = Context(self._kept.id, self._kept.started.tags, self._deps, at, effects)
            self._todays_params[at] = request_params(agent, (await set_up(agent, effects, context, at)).spec)
        return self._todays_params[at]


def _on_another_model(request: ModelRequested, agent: AgentConfig) -> Shared:
    """In another format, only the system prompt, the client's tools and the limit on the reply carry over."""
    model = agent.endpoint
    if model.api == request.api:
        kept = {name: value for name, value in request.params.value.items() if name != "extra_headers"}  # masked
        return Shared(kept | {"model": model.name})
    recorded = FORMATS[request.api].settings(request.params.value)
    tools = [ToolSpec(tool.name, tool.description, tool.schema) for tool in recorded.tools if tool.schema is not None]
    limit = {name: value for name, value in recorded.sampling.items() if name == "max_tokens"}
    spec = AgentSpec(model.name, model.api, system=recorded.system_text or None, tools=tools, params=limit)
    return request_params(agent, spec)


class _RecordedSetUp:
    """The few effects that setting an agent up needs, from the recording."""

    def __init__(self, kept: Recording) -> None:
        self._kept = kept

    def emit(self, event: Event) -> None:
        """The set-up is stored with each request."""

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        return self._kept.find(kind, at, name)

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        if listed := self._kept.find(ToolsListed, at, toolset.name):
            return listed.tools
        async with toolset.connect() as tools:
            return [tool.spec for tool in tools]
