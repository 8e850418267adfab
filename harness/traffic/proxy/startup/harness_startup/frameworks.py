"""Wrap the point at which each framework calls a tool, and report the calls for which it runs no code.

A version that is not listed, or whose functions are not as expected, is left alone. Its calls then count as unwrapped.
"""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any

from .calls import Call, confirmed, note_handled, return_annotation, tell
from .values import Codec

LANGCHAIN, OPENAI_AGENTS, PYDANTIC_AI, MCP = "langchain-core", "openai-agents", "pydantic-ai-slim", "mcp"

_MAJOR_VERSIONS = {LANGCHAIN: ("0", "1"), OPENAI_AGENTS: ("0",), PYDANTIC_AI: ("1", "2"), MCP: ("1", "2")}
# What a replay may rebuild, by module. The types of their fields come with them.
_KNOWN_TYPES = {
    "pydantic_core": "ValidationError",
    "langchain_core.tools": "ToolException",
    "langchain_core.documents": "Document",
    "langchain_core.messages": "AIMessage HumanMessage RemoveMessage SystemMessage ToolMessage",
    "langgraph.types": "Command Interrupt Send",
    "langgraph.errors": "GraphInterrupt ParentCommand",
    "agents.tool": "ToolOutputFileContent ToolOutputImage ToolOutputText",
    "agents.exceptions": "ModelBehaviorError",
    "pydantic_ai.exceptions": "ApprovalRequired CallDeferred ModelRetry ToolFailed",
    "pydantic_ai.messages": "BinaryContent BinaryImage DocumentUrl ImageUrl ToolReturn",
    "mcp.types": "CallToolResult ErrorData InputRequiredResult",
    "mcp.shared.exceptions": "MCPError McpError",
}

WRAPPERS: dict[str, Callable[[Any], None]] = {}  # by the module that each must follow


def _after_import(module_name: str, framework: str, *, confirms: bool = False) -> Callable[[Any], None]:
    def register(wrap: Callable[[Any], None]) -> None:
        def wrap_if_known(module: Any) -> None:
            from importlib.metadata import version  # slow to import

            with suppress(ImportError, AttributeError, TypeError, ValueError):
                if version(framework).partition(".")[0] in _MAJOR_VERSIONS[framework]:
                    wrap(module)
                    if confirms:
                        confirmed.append(framework)
                        tell("ready", wrapper=framework)

        WRAPPERS[module_name] = wrap_if_known

    return register


def _signature(function: Any, *needed: str) -> inspect.Signature:
    signature = inspect.signature(function)
    if not signature.parameters.keys() >= set(needed):
        raise TypeError(f"{function} does not take {needed}")
    return signature


def _wrap(owner: Any, method: str, needed: str, call_for: Callable[..., Call]) -> None:
    """Send a method's calls to the proxy. `call_for` is given the arguments that `needed` names."""
    original = getattr(owner, method)
    signature = _signature(original, *needed.split())

    def call(args: Any, kwargs: Any) -> Call:
        return call_for(*map(signature.bind(*args, **kwargs).arguments.get, needed.split()))

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        return call(args, kwargs).run(partial(original, *args, **kwargs))

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await call(args, kwargs).arun(partial(original, *args, **kwargs))

    setattr(owner, method, wraps(original)(async_wrapper if inspect.iscoroutinefunction(original) else sync_wrapper))


def _watch(owner: Any, name: str, needed: str, see: Callable[..., None]) -> None:
    """Show `see` a function's result, and the arguments that `needed` names. What it misses only costs a permission."""
    try:
        original = getattr(owner, name)
        signature = _signature(original, *needed.split())
    except (AttributeError, TypeError):
        return

    def seen(result: Any, args: Any, kwargs: Any) -> Any:
        with suppress(Exception):
            see(result, *map(signature.bind(*args, **kwargs).arguments.get, needed.split()))
        return result

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        return seen(original(*args, **kwargs), args, kwargs)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return seen(await original(*args, **kwargs), args, kwargs)

    wrapper = wraps(original)(async_wrapper if inspect.iscoroutinefunction(original) else sync_wrapper)
    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)


def _codec(*annotations: Any) -> Codec:
    modules = ((sys.modules[module], names) for module, names in _KNOWN_TYPES.items() if module in sys.modules)
    known = [getattr(module, name, None) for module, names in modules for name in names.split()]
    try:
        return _codec_for(*annotations, *known)
    except TypeError:  # an annotation cannot be hashed
        return _codec_for(*known)


@cache
def _codec_for(*annotations: Any) -> Codec:
    return Codec(annotations)


@cache
def _runs_no_code(framework: str, name: str) -> None:
    tell("skip", wrapper=framework, name=name)


@_after_import("langchain_core.tools.base", LANGCHAIN, confirms=True)
def _langchain_tools(module: Any) -> None:
    def call_for(tool: Any, given: Any, call_id: str | None) -> Call:
        if isinstance(given, dict) and hasattr(tool, "_filter_injected_args"):
            given = tool._filter_injected_args(given)  # the graph's state is no part of the input
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        return Call(LANGCHAIN, tool.name, given, _codec(return_annotation(function)), call_id)

    _signature(module.BaseTool.arun, "tool_input", "tool_call_id")  # both are wrapped, or neither
    for method in ("run", "arun"):
        _wrap(module.BaseTool, method, "self tool_input tool_call_id", call_for)
    _watch(module, "_handle_tool_error", "e", lambda _, error: note_handled(error))


@_after_import("langchain_core.output_parsers.openai_tools", LANGCHAIN)
def _langchain_structured_output(module: Any) -> None:
    def see(_: None, parser: Any) -> None:
        if parser.first_tool_only:  # as `with_structured_output` has it
            for name in [parser.key_name] if hasattr(parser, "key_name") else [each.__name__ for each in parser.tools]:
                _runs_no_code(LANGCHAIN, name)

    _watch(module.JsonOutputToolsParser, "__init__", "self", see)


@_after_import("langchain.agents.structured_output", LANGCHAIN)
def _langchain_typed_answers(module: Any) -> None:
    def see(_: None, strategy: Any) -> None:
        for spec in strategy.schema_specs:
            _runs_no_code(LANGCHAIN, spec.name)

    _watch(module.ToolStrategy, "__init__", "self", see)


@_after_import("langchain.agents.middleware.human_in_the_loop", LANGCHAIN)
def _langchain_rejections(module: Any) -> None:
    def see(_: Any, decision: Any, call: Any) -> None:
        if decision["type"] in ("reject", "respond"):
            tell("skip", wrapper=LANGCHAIN, name=call["name"], call_id=call["id"])

    _watch(module.HumanInTheLoopMiddleware, "_process_decision", "decision tool_call", see)


class _RecordedInvoker:
    """A FunctionTool's `on_invoke_tool`. It passes for the original, whose type and attributes the SDK looks at."""

    def __init__(self, invoke: Any, name: str, gives_json: bool) -> None:
        self._original, self._name, self._gives_json = invoke, name, gives_json

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._original.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __reduce_ex__(self, protocol: object) -> Any:
        return _RecordedInvoker, (self._original, self._name, self._gives_json)

    async def __call__(self, context: Any, arguments: str) -> Any:
        try:
            given = json.loads(arguments or "{}")
        except ValueError:
            given = arguments
        name, call_id = getattr(context, "tool_name", self._name), getattr(context, "tool_call_id", None)
        call = Call(OPENAI_AGENTS, name, given, _codec(), call_id, _as_json if self._gives_json else str)
        return await call.arun(partial(self._original, context, arguments))


@_after_import("agents.tool", OPENAI_AGENTS, confirms=True)
def _openai_agents_tools(module: Any) -> None:
    def set_attribute(tool: Any, name: str, value: Any) -> None:
        object.__setattr__(tool, name, value)
        if name in ("on_invoke_tool", "output_json_schema"):
            invoke = getattr(tool.on_invoke_tool, "_original", tool.on_invoke_tool)
            gives_json = bool(getattr(tool, "output_json_schema", None))
            object.__setattr__(tool, "on_invoke_tool", _RecordedInvoker(invoke, tool.name, gives_json))

    _signature(module.FunctionTool, "name", "on_invoke_tool")
    module.FunctionTool.__setattr__ = set_attribute
    _watch(module, "maybe_invoke_function_tool_failure_error_function", "error", lambda _, error: note_handled(error))


@_after_import("agents.handoffs", OPENAI_AGENTS)
def _openai_agents_handoffs(module: Any) -> None:
    def see(handoff: Any, on_handoff: Any) -> None:
        if on_handoff is None:
            _runs_no_code(OPENAI_AGENTS, handoff.tool_name)

    _watch(module, "handoff", "on_handoff", see)


@_after_import("agents.run_context", OPENAI_AGENTS)
def _openai_agents_rejections(module: Any) -> None:
    def see(_: None, item: Any) -> None:
        tell("skip", wrapper=OPENAI_AGENTS, name=item.name, call_id=item.call_id)

    _watch(module.RunContextWrapper, "reject_tool", "approval_item", see)


@_after_import("pydantic_ai.toolsets.function", PYDANTIC_AI, confirms=True)
def _pydantic_ai_tools(module: Any) -> None:
    def call_for(name: str, given: Any, context: Any) -> Call:
        return Call(PYDANTIC_AI, name, given, _codec(), context.tool_call_id, _as_json)

    _wrap(module.FunctionToolset, "call_tool", "name tool_args ctx", call_for)


@_after_import("pydantic_ai._output", PYDANTIC_AI)
def _pydantic_ai_typed_answers(module: Any) -> None:
    def see(_: Any, toolset: Any) -> None:
        for name, processor in toolset.processors.items():
            if not (processor._function_schema or getattr(processor, "_choice_values", None)):  # those run code
                _runs_no_code(PYDANTIC_AI, name)

    _watch(module.OutputToolset, "get_tools", "self", see)


@_after_import("pydantic_ai.tool_manager", PYDANTIC_AI)
def _pydantic_ai_invalid_calls(module: Any) -> None:
    def see(checked: Any) -> None:
        if not checked.args_valid or checked.tool.tool_def.kind == "unapproved":  # once approved, it starts
            tell("skip", wrapper=PYDANTIC_AI, name=checked.call.tool_name, call_id=checked.call.tool_call_id)

    _watch(module.ToolManager, "validate_tool_call", "", see)


@_after_import("mcp.client.session", MCP, confirms=True)
def _mcp_tools(module: Any) -> None:
    def call_for(name: str, given: Any) -> Call:
        import_module("mcp.types")
        return Call(MCP, name, given or {}, _codec())

    _wrap(module.ClientSession, "call_tool", "name arguments", call_for)


def _as_json(result: Any) -> Any:
    """A tool's own models and dataclasses as the framework sends them. The framework's objects stay what they are."""
    if type(result).__name__ == "ToolReturn":
        return replace(result, return_value=_as_json(result.return_value))
    if isinstance(result, list):
        return [_as_json(item) for item in result]
    if type(result).__module__.startswith("pydantic_ai."):
        return result
    return sys.modules["pydantic_core"].to_jsonable_python(result, by_alias=True, bytes_mode="base64")
