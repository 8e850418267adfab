"""`--model test`: no model at all. It calls each tool once with arguments made from its schema, then answers."""

from __future__ import annotations

import re
from typing import Any

from harness.core.jsonio import Json, dumps, loads
from harness.core.values import Api, Price, ToolCall
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.formats.base import as_text
from harness.formats.request import NO_QUIRKS
from harness.providers.response import Response

DRY_RUN = "test"

_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T12:00:00Z",
    "time": "12:00:00",
    "duration": "PT1H",
    "uri": "https://example.invalid/",
    "email": "test@example.invalid",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
# What the harness writes into a system prompt for the text protocol and for typed answers.
_LISTED_TOOL = re.compile(r"^- ([\w-]+): .*?^  args: ([^\n]+)$", re.MULTILINE | re.DOTALL)
_ANSWER_SCHEMA = re.compile(r"fits this schema, and nothing else:\n(.+)")


class DryRunModel:
    name = DRY_RUN
    api: Api = "anthropic"
    price: Price | None = Price(0.0, 0.0)
    is_real = False
    takes_temperature = False
    quirks = NO_QUIRKS

    def provider(self) -> str:
        return DRY_RUN

    def credentials(self) -> list[str]:
        return []

    async def send(self, request: ModelRequested, response: Response) -> None:
        message = _next_message(request)
        stop = "tool_use" if message["content"][-1]["type"] == "tool_use" else "end_turn"
        usage = {"input_tokens": 0, "output_tokens": 0}
        response.begin(200, {"content-type": "text/event-stream"})
        for frame in FORMATS[self.api].frames(message | {"model": DRY_RUN, "stop_reason": stop, "usage": usage}):
            response.feed(frame)


def _next_message(request: ModelRequested) -> Json:
    wire_format, params = FORMATS["anthropic"], request.params.value
    system, last = as_text(params.get("system")), wire_format.parts(request.history.message)
    results = [part.text for part in last if part.result]
    answer = f"The test model got: {'; '.join(results)}" if results else "This is the test model's answer."
    if schema := _ANSWER_SCHEMA.search(system):
        answer = dumps(example(loads(schema[1])))
    if request.protocol == "text":
        said = "".join(as_text(message["content"]) for message in request.history.messages())
        untried = (tool for tool in _LISTED_TOOL.findall(system) if f'"action": "{tool[0]}"' not in said)
        actions = ({"action": name, "args": example(loads(schema))} for name, schema in untried)
        return wire_format.assistant(dumps(next(actions, {"action": "final_answer", "answer": answer})), [])
    tools = [] if results else [tool for tool in params.get("tools", ()) if "input_schema" in tool]
    calls = [
        ToolCall(f"test_{request.history.length}_{position}", tool["name"], example(tool["input_schema"]))
        for position, tool in enumerate(tools, 1)
    ]
    return wire_format.assistant("" if calls else answer, calls)


def example(schema: Any, root: Json | None = None, depth: int = 0) -> Any:
    """A value that fits most schemas. A pattern is beyond it, unless the schema gives an example."""
    if not isinstance(schema, dict) or depth > 8:
        return None
    root = root or schema
    if "$ref" in schema:
        return example(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), root, depth + 1)
    for given in (schema.get("examples"), schema.get("enum"), [schema[k] for k in ("const", "default") if k in schema]):
        if given:
            return given[0]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return example(choices[0], root, depth + 1)
    kind = schema.get("type", "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            properties = schema.get("properties", {})
            return {name: example(properties.get(name, {}), root, depth + 1) for name in schema.get("required", ())}
        case "array":
            items = schema.get("prefixItems") or [schema.get("items", {})] * schema.get("minItems", int(depth < 3))
            return [example(item, root, depth + 1) for item in items]
        case "integer" | "number":
            return _number(schema)
        case "string":
            text = "test".ljust(schema.get("minLength", 0), "t")[: schema.get("maxLength")]
            return _FORMATS.get(schema.get("format", ""), text)
    return True if kind == "boolean" else None


def _number(schema: Json) -> float:
    low, high = (
        schema.get("minimum", schema.get("exclusiveMinimum")),
        schema.get("maximum", schema.get("exclusiveMaximum")),
    )
    if low is not None and high is not None:
        return float((low + high) / 2) if schema["type"] == "number" else int((low + high) // 2)
    return int(low + 1 if low is not None else high - 1 if high is not None else schema.get("multipleOf", 1))
