"""Tools: functions, other agents, and sets of tools that are listed when a run starts."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol, TypedDict, Unpack, overload, runtime_checkable

from harness.agent.schemas import Signature
from harness.core.errors import SetupError
from harness.core.jsonio import Json
from harness.core.values import ToolSpec

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what every provider accepts


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    schema: Json
    timeout: float
    retries: int
    idempotent: bool
    read_only: bool
    parallel: bool
    approval: bool
    strict: bool
    max_chars: int


@dataclass(eq=False)
class Tool:
    """A function that a model may call. It can still be called as it was."""

    function: Callable[..., Any]
    _: KW_ONLY
    name: str = ""
    description: str | None = None  # in place of the docstring
    schema: Json | None = None  # in place of the type hints
    timeout: float | None = None  # seconds for each attempt
    retries: int = 0  # after a retryable ToolError, or a timeout if it is idempotent
    idempotent: bool = False  # safe to run again when nobody knows whether it ran
    read_only: bool = False  # it changes nothing, so it is idempotent too
    parallel: bool = True
    approval: bool = False
    strict: bool = False  # ask the provider to enforce the schema too
    max_chars: int = 50_000  # longer output is cut
    agent: Any = field(default=None, repr=False)  # the AgentConfig that it delegates to, which itself holds tools

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise SetupError(f"A tool must be a function, not {self.function!r}.")
        self.name = self.name or getattr(getattr(self.function, "func", self.function), "__name__", "")
        self.idempotent = self.idempotent or self.read_only
        if not _NAME.fullmatch(self.name):
            raise SetupError(f"{self.name!r} is no tool name. Give name= up to 64 ASCII letters, digits, _ and -.")
        if self.retries < 0 or self.max_chars < 1 or (self.timeout is not None and self.timeout <= 0):
            raise SetupError(
                f"The tool {self.name!r} needs retries of 0 or more, and a positive timeout and max_chars."
            )
        if self.schema is not None and not _describes_an_object(self.schema):
            raise SetupError(f'The schema of the tool {self.name!r} must have "type": "object".')

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type) -> Tool:
        """Lets `@tool` decorate a method."""
        if instance is None:
            return self
        options = {name: getattr(self, name) for name in ToolOptions.__annotations__}
        return Tool(self.function.__get__(instance, owner), **options)

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function, self.name, self.schema)

    @cached_property
    def spec(self) -> ToolSpec:
        description = self.signature.description if self.description is None else self.description
        flags = {name: getattr(self, name) for name in ("strict", "approval", "parallel", "read_only")}
        return ToolSpec(self.name, description, self.signature.schema, agent=self.agent is not None, **flags)

    def agent_at(self, at: str) -> Any:
        """The agent that answers the call at this address, if this tool is one."""
        return self.agent


def _describes_an_object(schema: Json) -> bool:
    if "type" in schema:
        return bool(schema["type"] == "object")
    return not schema.keys().isdisjoint({"anyOf", "oneOf", "allOf", "$ref"})


@runtime_checkable
class Toolset(Protocol):
    """Tools that are known only once connected, such as an MCP server's. A replay never connects."""

    @property
    def name(self) -> str: ...

    def connect(self) -> AbstractAsyncContextManager[Sequence[Tool]]: ...


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function a tool, as `@tool` or `@tool(timeout=5)`. The options are the fields of `Tool`."""
    return partial(Tool, **options) if function is None else Tool(function, **options)
