"""What an agent is made of. `harness.Agent` adds the ways to run one."""

from __future__ import annotations

import inspect
import re
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, Unpack
from weakref import WeakSet

from harness.agent.context import Context
from harness.agent.schemas import Given, Typed
from harness.agent.tools import Tool, ToolOptions, Toolset
from harness.cassette.mask.masker import Mask
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import Json, encode
from harness.core.loading import module_being_run, reference_to
from harness.core.values import AgentSpec, Content, Limits, Price, ToolSpec
from harness.formats import FORMATS
from harness.providers.models import Model, find_model

_masked_agents: WeakSet[AgentConfig] = WeakSet()
_masked_agents_lock = threading.Lock()


def masked_agents() -> list[AgentConfig]:
    """Those alive in this process. A cassette never names code, so this is how a stored run finds its masks."""
    with _masked_agents_lock:
        return list(_masked_agents)


@dataclass(frozen=True, eq=False)
class AgentConfig:
    model: str | Model = "claude-sonnet-5"  # or "openai:NAME", "deepseek:NAME", "test"
    _: KW_ONLY
    name: str = "agent"
    system: Content | Callable[[Context[Any]], Content | Awaitable[Content]] | None = None
    tools: Sequence[Callable[..., Any] | Toolset | Json] = ()  # a dict is one of the provider's server tools
    limits: Limits = field(default_factory=Limits)
    output_type: Any = None  # a type that pydantic can validate, or a JSON Schema
    check: Callable[[Any], str | Awaitable[str | None] | None] | None = None  # returns what is wrong with an answer
    params: Json = field(default_factory=dict)  # passed on to the provider
    cache: bool | Literal["5m", "1h"] | None = None  # by default, on for an agent with tools
    protocol: Literal["native", "text"] = "native"
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)  # for a server other than the provider's own
    client: Any = field(default=None, repr=False)  # the user's own SDK client
    retries: int = 3  # further attempts at a model call
    context_window: int | None = None  # tokens, for a model that genai-prices does not know
    price: Price | None = None
    mask: Sequence[Mask] = ()  # what must not be stored
    volatile: Sequence[Mask] = ()  # what differs on every run, and so is not compared in a replay

    def __post_init__(self) -> None:
        for name in ("tools", "mask", "volatile"):
            if not isinstance(getattr(self, name), list | tuple):
                raise SetupError(f"{name}= takes a list, not {getattr(self, name)!r}.")
        if not isinstance(self.limits, Limits):
            raise SetupError(f"limits= takes a harness.Limits, not {self.limits!r}.")
        if not isinstance(self.price, Price | None):
            raise SetupError(f"price= takes a harness.Price, not {self.price!r}.")
        if callable(self.system):
            _require_one_argument(self.system, "system=", "the run's Context")
        if self.check is not None:
            _require_one_argument(self.check, "check=", "the answer")
        if self.protocol not in ("native", "text") or self.cache not in (None, True, False, "5m", "1h"):
            raise SetupError('protocol= is "native" or "text", and cache= is True, False, "5m" or "1h".')
        if self.retries < 0 or (self.context_window is not None and self.context_window < 1):
            raise SetupError("retries= must be 0 or more, and context_window= 1 or more.")
        if taken := [name for name in FORMATS[self.endpoint.api].reserved if name in self.params]:
            raise SetupError(f"params= cannot hold {taken[0]!r}. The agent's own arguments and its run set that.")
        require_json([self.params, self.server_tools], "params= and server tools")
        require_unique([each.spec for each in self.own_tools])
        require_unique(self.toolsets, "toolsets")  # a replay finds each one's tools by its name
        _ = self.output  # so that its mistakes show now
        vars(self)["_module"] = module_being_run()
        if self.mask:
            with _masked_agents_lock:
                _masked_agents.add(self)

    @cached_property
    def defined_at(self) -> str | None:
        """`file.py:name` or `module:name`, for the commands that we suggest. None unless it is a module's variable."""
        return reference_to(self, vars(self)["_module"], Home.find().root)

    @cached_property
    def rerouted(self) -> dict[str, str]:
        """The model and base URL that a command's options or a fork put in place of those it was defined with."""
        return {}

    def varied(self, rerouted: Mapping[str, str] | None = None, **changes: Any) -> Self:
        """A copy with other settings, which still counts as defined where this agent is."""
        copy = replace(self, **changes)
        vars(copy).update(defined_at=self.defined_at, rerouted={**self.rerouted, **(rerouted or {})})
        return copy

    @cached_property
    def endpoint(self) -> Model:
        return find_model(self.model, self.base_url, self.client, self.api_key)

    @cached_property
    def own_tools(self) -> list[Tool]:
        functions: list[Any] = [each for each in self.tools if not isinstance(each, dict | Toolset)]
        return [each if isinstance(each, Tool) else Tool(each) for each in functions]

    @cached_property
    def toolsets(self) -> list[Toolset]:
        return [each for each in self.tools if isinstance(each, Toolset)]

    @cached_property
    def server_tools(self) -> list[Json]:
        return [each for each in self.tools if isinstance(each, dict)]

    @cached_property
    def output(self) -> Typed | Given | None:
        if self.output_type in (None, str):
            return None
        return (Given if isinstance(self.output_type, dict) else Typed)(self.output_type, "output_type=")

    def family(self) -> list[AgentConfig]:
        """This agent and all that it can call."""
        return [self, *(member for each in self.own_tools if each.agent for member in each.agent.family())]

    def spec(self, system: Content | None, tools: list[ToolSpec]) -> AgentSpec:
        return AgentSpec(
            model=self.endpoint.name,
            api=self.endpoint.api,
            protocol=self.protocol,
            system=system or None,
            tools=tools,
            server_tools=self.server_tools,
            params=self.params,
            cache=self.cache,
            output_schema=self.output.schema if self.output else None,
            checked=self.check is not None,
            limits=self.limits,
        )

    def as_tool(self, **options: Unpack[ToolOptions]) -> Tool:
        """This agent as a tool of another, which gives it a task and gets its answer."""
        if unfit := [name for name in ("schema", "timeout", "retries") if name in options]:
            raise SetupError(f"as_tool() takes no {unfit[0]}=. The agent's own limits and retries apply.")
        options.setdefault("name", re.sub(r"[^A-Za-z0-9_-]+", "_", self.name))
        options.setdefault("description", f"Give a task to the agent {self.name}, and get its answer.")
        return Tool(_delegate, agent=self, **options)


def _delegate(task: str) -> None:
    """Only its signature is used.

    Args:
        task: All that the agent needs to know. It sees nothing of this conversation.
    """
    raise SetupError("An agent's tool is called by another agent's loop. To call the agent yourself, use its run().")


def _require_one_argument(function: Any, what: str, argument: str) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise SetupError(f"{what} must be a function of one argument, {argument}.") from None
    except ValueError:
        pass  # a built-in with no signature


def require_unique(tools: Sequence[ToolSpec | Toolset], what: str = "tools") -> None:
    for name, times in Counter(each.name for each in tools).items():
        if times > 1:
            raise SetupError(f"{times} {what} are called {name!r}. Give each a name of its own.")


def require_json(value: Any, what: str) -> None:
    try:
        encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise SetupError(f"{what} must be plain JSON: {error}.") from None
