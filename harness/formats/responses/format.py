"""Write requests to OpenAI's Responses API."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from harness.core.jsonio import Json, dumps
from harness.core.values import AgentSpec, Content, ToolCall, ToolResult
from harness.formats import caching
from harness.formats.base import (
    Answered,
    Receipt,
    Turn,
    as_blocks,
    as_object,
    as_string,
    as_text,
    unwrapped,
    url_of,
    without,
)
from harness.formats.interface import Format, of_type
from harness.formats.openai.format import IN_BOTH_OPENAI_FORMATS, function_of
from harness.formats.outgoing import Outgoing, sendable_name
from harness.formats.request import NO_QUIRKS, Quirks
from harness.formats.responses.items import ITEMS, folded, function_call, is_client_call, items_of, output_of
from harness.formats.responses.reader import AS_TEXT, BILLED_CALLS, RESERVED, ResponsesReader
from harness.formats.responses.results import FAILED, answer_to
from harness.formats.responses.stream import ResponsesDecoder, stream_frames

_ENCRYPTED = "reasoning.encrypted_content"
_MIN_OUTPUT_TOKENS = 16


class ResponsesFormat(ResponsesReader, Format):
    path = "/responses"
    call_paths = re.compile(r"/responses(/compact)?/?\Z")
    reserved = (*RESERVED, "previous_response_id", "conversation", "background")
    answer_params = (
        "max_tokens", "max_completion_tokens", "max_output_tokens", "tool_choice", "parallel_tool_calls", "text",
        "max_tool_calls", "context_management",
    )  # fmt: skip
    shared_params = (*IN_BOTH_OPENAI_FORMATS, "max_output_tokens")
    echoed = ("instructions", "tools")
    call_ids = r".{1,64}"
    decoder = ResponsesDecoder
    frames = staticmethod(stream_frames)

    def _interpret(self, turn: Turn, message: Json, envelope: Json) -> None:
        items = as_blocks(message.get(ITEMS))
        if not (items and turn.stop == "end_turn" and envelope.get("status") == "completed"):
            return
        phases = {as_string(item.get("phase")) for item in items if item.get("type") == "message"}
        last = items[-1].get("type")
        if last == "tool_search_call" and items[-1].get("execution") == "client":
            turn.stop = last
        elif phases == {"commentary"}:
            turn.stop = "pause_turn"
        elif last == "program_output":  # the model has yet to see what its program gave
            turn.stop, turn.message = "pause_turn", folded(items)
        elif last == "reasoning" and not turn.message:
            turn.stop = "empty_reply"

    def user(self, content: Content) -> Json:
        return {"role": "user", "content": _to_content(content)}

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        said = [{"type": "message", "role": "assistant", "content": content}] if text else []
        return folded(said + [function_call({}, call) for call in calls])

    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        return [_result_item(call, result) for call, result in answered] + ([self.user(note)] if note else [])

    def without_thinking(self, message: Json) -> Json | None:
        items = items_of(message)
        if all(item.get("type") != "reasoning" for item in items):
            return message
        # The API refuses an item's id without the reasoning that led to it, and a built-in tool's item without its id.
        kept = [without(item, "id") for item in items if item.get("type") == "message" or is_client_call(item)]
        kept = [item for item in items if item.get("type") == "compaction"] + kept
        return folded(kept) if kept else None

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        if message.get("type") not in ("function_call_output", "custom_tool_call_output"):
            return message
        edited = edit(output := output_of(message))
        return message if edited == output else message | {"output": _to_content(edited)}

    def with_plain_arguments(self, message: Json) -> Json:
        items = as_blocks(message.get(ITEMS))
        is_call = of_type("function_call")
        return folded([i | {"arguments": unwrapped(i.get("arguments"))} if is_call(i) else i for i in items])

    def takes_as_it_is(self, message: Json) -> bool:
        return isinstance(message.get("content"), str)

    def unfold(self, messages: list[Json]) -> list[Json]:
        return [item for message in messages for item in items_of(message)]

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        """The whole history is sent each time, so nothing need be stored, and reasoning has to come back encrypted."""
        params: Json = {"model": spec.model, "stream": True, "store": False}
        if spec.system:
            params["instructions"] = as_text(spec.system)
        defined = [_client_tool_name(each) for each in spec.server_tools]
        own = (tool for tool in spec.tools if tool.name not in defined)
        functions = [{"type": "function", "strict": False} | function_of(tool) for tool in own]  # unsaid, strict is on
        if functions or spec.server_tools:
            params["tools"] = functions + spec.server_tools
        if quirks.cache_markers:
            params |= caching.marker_for(spec)
        params |= without(spec.params, "max_tokens", "max_completion_tokens", "reasoning_effort")
        if limit := spec.params.get("max_tokens") or spec.params.get("max_completion_tokens"):
            params["max_output_tokens"] = max(limit, _MIN_OUTPUT_TOKENS)
        if effort := spec.params.get("reasoning_effort"):
            params["reasoning"] = {"effort": effort} | as_object(params.get("reasoning"))
        if quirks.encrypted_reasoning and (included := params.get("include", [])) is not None:
            params["include"] = list(dict.fromkeys([*included, _ENCRYPTED]))
        return params

    def body(self, params: Json, messages: list[Json], quirks: Quirks | None = None) -> Json:
        is_bare_text = params.get(AS_TEXT) and len(messages) == 1
        return super().body(params, messages, quirks) | ({"input": messages[0].get("content")} if is_bare_text else {})

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        return [fitted for item in items_of(message) for fitted in _fit(item, outgoing)]

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("output"), list) or body.get("object") == "response"

    def envelope(self, receipt: Receipt) -> Json:
        return {"id": receipt.id, "model": receipt.model, "status": receipt.stop_reason}

    def join(self, message: Json, envelope: Json) -> Json:
        return without(envelope, BILLED_CALLS) | ({"output": message.get(ITEMS)} if message else {})


def _client_tool_name(tool: Json) -> object:
    """The name in the calls to a tool that the API defines and the client runs."""
    match kind := tool.get("type"):
        case "custom":
            return tool.get("name")
        case "computer" | "computer_use_preview":
            return "computer"
        case "shell" if as_object(tool.get("environment")).get("type", "local") != "local":
            return None
    return kind if kind in ("apply_patch", "shell", "local_shell") else None


def _result_item(call: ToolCall, result: ToolResult) -> Json:
    output = FAILED + as_text(result.output) if result.error else _to_content(result.output)
    return {"type": "function_call_output", "call_id": call.id, "output": output}


def _to_content(content: Content) -> Content:
    return content if isinstance(content, str) else [_from_block(block) for block in content]


def _from_block(block: Json) -> Json:
    """A block in Anthropic's shape becomes a content part. Anything else is taken to be one already."""
    kind, source = block.get("type"), as_object(block.get("source"))
    if kind == "text" or source.get("type") == "text":
        return {"type": "input_text", "text": block.get("text", source.get("data"))}
    if kind == "image":
        return {"type": "input_image", "image_url": url_of(source), "detail": "auto"}
    if kind == "document" and source.get("url"):
        return {"type": "input_file", "file_url": source["url"]}
    if kind == "document":
        return {"type": "input_file", "filename": block.get("title", "document.pdf"), "file_data": url_of(source)}
    return {"type": "input_text", "text": dumps(block)} if kind == "search_result" else block


def _fit(item: Json, outgoing: Outgoing) -> list[Json]:
    item, call_id = without(item, "created_by", *outgoing.quirks.refused_fields), as_string(item.get("call_id"))
    if (program := as_object(item.get("caller")).get("caller_id")) and program not in outgoing.calls:
        del item["caller"]  # the program went with the thinking, when the history was rewritten
    match item.get("type"):
        case "function_call":
            call_id = outgoing.ids.of_call(call_id)
            item |= {"call_id": call_id, "name": sendable_name(item.get("name"))}
        case "function_call_output":
            call_id = outgoing.ids.of_result(call_id)
            return answer_to(outgoing.calls.get(call_id, {}), item | {"call_id": call_id})
        case "reasoning":
            item = without(item, "status")
    if is_client_call(item) or item.get("type") == "program":
        outgoing.calls[call_id] = item
    return [item]
