"""Settle an agent's system prompt and tools for one run."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import msgspec

from harness.agent.config import AgentConfig, require_json, require_unique
from harness.agent.context import Context
from harness.agent.effects import Effects
from harness.agent.tools import Tool, Toolset
from harness.core.errors import SetupError
from harness.core.history import Shared
from harness.core.jsonio import encode
from harness.core.values import AgentSpec
from harness.events import AgentConfigured


@dataclass(frozen=True)
class SetUp:
    spec: AgentSpec
    offered: dict[str, Tool | Toolset]  # by tool name
    serial: frozenset[str]  # a turn that calls one of these runs its calls in order


async def set_up(agent: AgentConfig, effects: Effects, context: Context[Any], at: str) -> SetUp:
    system = await resolved(agent.system(context)) if callable(agent.system) else agent.system
    if not isinstance(system, str | list | None):
        raise SetupError(f"The system prompt of {agent.name} must be text or a list of blocks, not {system!r}.")
    require_json(system, "The system prompt")
    tools = [each.spec for each in agent.own_tools]
    offered: dict[str, Tool | Toolset] = {each.name: each for each in agent.own_tools}
    for toolset in agent.toolsets:
        listed = await effects.list_tools(at, toolset)
        tools += listed
        offered |= {each.name: toolset for each in listed}
    require_unique(tools)
    spec = agent.spec(system, tools)
    effects.emit(AgentConfigured(Shared(msgspec.json.decode(encode(spec))), at=at))
    return SetUp(spec, offered, frozenset(each.name for each in tools if not each.parallel))


async def resolved(value: Any) -> Any:
    """What a user's callback returned, be it sync or async."""
    return await value if inspect.isawaitable(value) else value
