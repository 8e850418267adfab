"""A double of OpenAI's Chat Completions API."""

from __future__ import annotations

from collections.abc import Iterator

from harness.core.jsonio import Json
from harness.formats.base import as_blocks, as_object
from harness.testing.doubles.base import (
    PlannedReply,
    name_refusals,
    schema_refusals,
    unknown_parameters,
    unpaired,
    written_arguments,
)

_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
_MAX_CALL_ID = 40


class OpenAIDouble:
    too_long = "prompt is too long: {tokens} tokens > {window} maximum"

    def respond(self, reply: PlannedReply, request: Json) -> Json:
        message: Json = {"role": "assistant", "content": "".join(p for p in reply.pieces if isinstance(p, str))}
        if reply.calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": written_arguments(call)},
                }
                for call in reply.calls
            ]
        for fields in reply.pieces:  # such as images or audio
            message |= as_object(fields)
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        choice = {"index": 0, "message": message, "finish_reason": _FINISH_REASONS.get(reply.stop, reply.stop)}
        body = {
            "id": f"msg_{reply.id}",
            "model": reply.model,
            "object": "chat.completion",
            "created": 0,
            "choices": [choice],
        }
        prompt, cached, output = reply.counts
        usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
        return body | ({"usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}} if reply.usage else {})

    def refusals(self, request: Json) -> Iterator[str]:
        for tool in as_blocks(request.get("tools")):
            yield from function_refusals(as_object(tool.get("function")))
        open_calls: list[str] = []
        results: list[str] = []
        messages: list[Json] = [*request.get("messages", ()), {"content": "the end"}]
        for index, message in enumerate(messages):
            if message.get("role") == "tool":
                results.append(str(message.get("tool_call_id")))
                continue
            yield from unpaired(f"messages.{index}", open_calls, results)
            open_calls, results = [str(each.get("id")) for each in message.get("tool_calls") or ()], []
            called = (call.get(call.get("type", "function")) for call in as_blocks(message.get("tool_calls")))
            yield from name_refusals(f"messages.{index}", (as_object(each).get("name") for each in called))
            yield from unknown_parameters(as_object(message.get("audio")), "data", "transcript", "expires_at")
            if not any(map(message.get, ("content", "tool_calls", "function_call", "audio", "images"))):
                yield f"messages.{index}: a message must not be empty"
            if any(len(call_id) > _MAX_CALL_ID for call_id in open_calls):
                yield f"messages.{index}: a tool call's id is longer than {_MAX_CALL_ID} characters"


def function_refusals(function: Json) -> Iterator[str]:
    schema = as_object(function.get("parameters"))
    yield from name_refusals("tools", [function["name"]] if "name" in function else ())
    yield from schema_refusals(function.get("name"), schema, strict=bool(function.get("strict")), all_required=True)
