"""An agent rebuilt from a cassette alone. It has the recorded prompt and schemas, and no code."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.agent.config import AgentConfig
from harness.agent.schemas import Given
from harness.agent.tools import Tool
from harness.cassette.recording import Recording
from harness.core.errors import SetupError
from harness.core.values import AgentSpec, Limits, ToolSpec
from harness.providers.models import DRY_RUN
from harness.providers.table import prefix_for

_MORE_STEPS = 10  # than another program's run took, since its own limits are unknown


def agent_from_cassette(recording: Recording, at: str = "", *, goes_live: bool = False, **changes: Any) -> AgentConfig:
    """`changes` apply to the run's own agent. Its model and base URL reach its sub-agents too."""
    spec = recording.specs.get(at) or AgentSpec(DRY_RUN, "anthropic")  # killed before it was set up
    providers = (each.request.provider for each in recording.model_attempts if each.request.model == spec.model)
    prefix = prefix_for(next(providers, ""), spec.api)
    routing: dict[str, Any] = {name: changes[name] for name in ("model", "base_url") if name in changes}
    routing["goes_live"] = goes_live
    settings: dict[str, Any] = {
        "model": DRY_RUN if spec.model == DRY_RUN else f"{prefix}:{spec.model or 'unnamed'}",
        "name": recording.agents[at].agent,
        "system": spec.system,
        "tools": [*(_Described(tool, recording, routing) for tool in spec.tools), *spec.server_tools],
        "limits": Limits(steps=recording.steps + _MORE_STEPS) if recording.started.foreign else spec.limits,
        "output_type": spec.output_schema,
        "check": _accept_any if spec.checked else None,
        "params": {name: value for name, value in spec.params.items() if not (goes_live and name == "extra_headers")},
        "cache": spec.cache,
        "protocol": spec.protocol,
    }
    return _RecordedAgent(**settings | changes)


def _accept_any(answer: Any) -> None:
    """The real check is code, which no cassette holds. What it decided is on record."""


def _no_code(**given: Any) -> None:
    raise SetupError("A cassette holds no tool code. Name the agent with --agent.")


class _LazySchema(Given):
    """Importing a validator would be most of the time that a replay takes, and only a live answer needs one."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema

    def validate(self, value: Any) -> Any:
        return Given(self.schema, "the recorded answer").validate(value)


class _RecordedAgent(AgentConfig):
    @cached_property
    def output(self) -> Given | None:
        return _LazySchema(self.output_type) if self.output_type else None


@dataclass(eq=False, init=False)
class _Described(Tool):
    recording: Recording = field(repr=False, kw_only=True)

    def __init__(self, spec: ToolSpec, recording: Recording, routing: dict[str, Any]) -> None:
        self.function, self.name, self.schema, self.spec = _no_code, spec.name, spec.schema, spec
        self.recording, self._routing = recording, routing

    def agent_at(self, at: str) -> AgentConfig | None:
        """For a call that the recording lacks, the agent that answered any other call to this tool."""
        if not self.spec.agent:
            return None
        calls = [each.start.at for each in self.recording.tool_attempts if each.start.call.name == self.name]
        known = [call for call in calls if call in self.recording.agents]
        return agent_from_cassette(self.recording, at if at in known else known[0], **self._routing) if known else None
