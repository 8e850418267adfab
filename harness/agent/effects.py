"""The one seam. Whatever can differ between two runs comes to the loop through `Effects`, and is recorded.

An effect is known by its address, never by when it arrives. Run, replay, resume and fork are one loop with different
sources behind this seam.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from harness.agent.config import AgentConfig
from harness.agent.context import Context, EventLog
from harness.agent.limits import Budget, Deadline
from harness.agent.tools import Tool, Toolset
from harness.core.history import History, Shared
from harness.core.values import Status, ToolCall, ToolResult, ToolSpec
from harness.events import Event, LimitHit, ModelFinished, ModelRequested, ThinkingDropped

E = TypeVar("E", bound=Event)


@dataclass(eq=False)
class Halt(Exception):
    """Ends the agent at `scope`, and every agent below it, short of an answer."""

    status: Status
    reason: str
    detail: str = ""
    scope: str = ""
    abrupt: bool = False  # from outside the loop

    @classmethod
    def at_limit(cls, hit: LimitHit) -> Halt:
        return cls("stopped", hit.limit, hit.detail, hit.scope)


@dataclass(slots=True)
class ModelCall:
    at: str
    slot: int
    agent: AgentConfig
    params: Shared
    history: History
    deadline: Deadline | None
    purpose: Literal["turn", "summary"] = "turn"


@dataclass(slots=True)
class ModelOutcome:
    """The last attempt at a model call."""

    request: ModelRequested
    result: ModelFinished
    history: History  # to build on: a recording may put its own in place of the call's
    is_live: bool = False  # it was asked for just now, and not taken from a recording


@dataclass(slots=True)
class ToolJob:
    at: str
    call: ToolCall
    agent: AgentConfig
    offered: dict[str, Tool | Toolset]
    context: Context[Any]
    deadline: Deadline | None
    delegate: Callable[[], Awaitable[ToolResult]] | None  # runs the sub-agent, if the tool is one
    budget: Budget | None = None


class Effects(EventLog, Protocol):
    def decide(self, kind: type[E], at: str, slot: int, produce: Callable[[], E | None]) -> E | None:
        """A decision before a request. Usually there is none, and then nothing is recorded."""

    def limit(self, at: str, counted: LimitHit | None, observe: Callable[[], LimitHit | None]) -> LimitHit | None:
        """What stops a step: a limit that follows from the transcript, or one that depends on the world."""

    def is_forced_to_continue(self, at: str) -> bool:
        """Whether a resume or a fork asked for this step, so that it is taken even by an agent that had given up."""

    def stale_history(self, at: str) -> ThinkingDropped | None:
        """The rewrite that the history needs before this step, if it is no longer as the provider last saw it."""

    def context_window(self, agent: AgentConfig) -> int | None: ...

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]: ...

    async def ask(self, model_call: ModelCall) -> ModelOutcome:
        """With its retries."""

    async def call_tool(self, job: ToolJob) -> ToolResult:
        """With its approval and retries."""
