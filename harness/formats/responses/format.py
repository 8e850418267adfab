"""OpenAI's Responses API, whose history is a list of items."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

import msgspec

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Charge, Content, ToolCall
from harness.formats.base import (
    Answered,
    OnDelta,
    Part,
    Receipt,
    Role,
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    unwrapped,
    without,
)
from harness.formats.fields import FieldRule, of_type
from harness.formats.interface import Format
from harness.formats.openai.request import IN_BOTH_OPENAI_FORMATS
from harness.formats.outgoing import Outgoing
from harness.formats.request import NO_QUIRKS, Quirks, Settings, SplitRequest, ThreadLink
from harness.formats.responses import reply, request
from harness.formats.responses.items import (
    ITEMS,
    folded,
    is_client_call,
    items_of,
    output_of,
    parts_of,
    result_item,
    role_of,
    spans,
    to_content,
)
from harness.formats.responses.stream import ResponsesDecoder, stream_frames
from harness.formats.usage import thinking_tokens

_OWN_CONTENT = ("input_text", "input_image", "input_file", "output_text")
_POLL = re.compile(r"/responses/(?!input_tokens|compact)([^/]+)(/cancel)?\Z")


class ResponsesFormat(Format):
    api = "openai-responses"
    path = "/responses"
    call_paths = re.compile(r"/responses(/compact)?/?\Z")
    history_key = "input"
    reserved = (*request.RESERVED, "previous_response_id", "conversation", "background")
    answer_params = request.ANSWER_PARAMS
    shared_params = (*IN_BOTH_OPENAI_FORMATS, "max_output_tokens")
    echoed = ("instructions", "tools")
    call_ids = r".{1,64}"
    fields = (
        FieldRule("name", ("call_id", "status", "phase", "previous_response_id", "container_id", "file_id")),
        FieldRule("opaque", ("encrypted_content",)),
        FieldRule("opaque", ("fingerprint",), of_type("program")),
        FieldRule("opaque", ("result",), of_type("image_generation_call")),
        FieldRule("opaque", ("file_data",), lambda holder: holder.get("type") == "input_file" or "filename" in holder),
    )

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        return request.params_of(spec, quirks)

    def body(self, params: Json, messages: list[Json], quirks: Quirks | None = None) -> Json:
        is_bare_text = params.get(request.AS_TEXT) and len(messages) == 1
        return super().body(params, messages, quirks) | ({"input": messages[0].get("content")} if is_bare_text else {})

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        return [_fit(item, outgoing) for item in items_of(message)]

    def polled_reply(self, method: str, url: str) -> str | None:
        found = _POLL.search(urlsplit(url).path)
        return found[1] if found and method.upper() == ("POST" if found[2] else "GET") else None

    def split_request(self, body: bytes, url: str) -> SplitRequest:
        split = super().split_request(body, url)
        links = [name for name in ("previous_response_id", "conversation") if split.params.get(name)]
        split.thread = {name: split.params.pop(name) for name in links} or None
        return split

    def _split_history(self, history: bytes | msgspec.Raw) -> SplitRequest:
        return request.split_input(history)

    def settings(self, params: Json) -> Settings:
        return request.settings_of(params)

    def thread_link(self, thread: Json) -> ThreadLink:
        conversation = as_object(thread.get("conversation")).get("id", thread.get("conversation"))
        return ThreadLink(as_string(thread.get("previous_response_id")) or None, as_string(conversation) or None)

    def user(self, content: Content) -> Json:
        return {"role": "user", "content": to_content(content)}

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        said = [{"type": "message", "role": "assistant", "content": content}] if text else []
        return folded(said + [reply.function_call({}, call) for call in calls])

    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        return [result_item(call, result) for call, result in answered] + ([self.user(note)] if note else [])

    def role(self, message: Json) -> Role:
        return role_of(message)

    def parts(self, message: Json) -> list[Part]:
        return [part for item in items_of(message) for part in parts_of(role_of(message), item)]

    def comparable(self, message: Json) -> Json:
        """Clients send items back with or without their ids and statuses, and text as a string or as parts."""
        pieces = [part.call or part.result or part.block.get("source", part.text) for part in self.parts(message)]
        return {"role": self.role(message), ITEMS: pieces}

    def is_own(self, message: Json) -> bool:
        is_item = "type" in message and "role" not in message
        return ITEMS in message or is_item or any(map(of_type(*_OWN_CONTENT), as_blocks(message.get("content"))))

    def takes_as_it_is(self, message: Json) -> bool:
        return isinstance(message.get("content"), str)

    def is_media(self, block: Json) -> bool:
        return block.get("type") in ("input_image", "input_file", "computer_screenshot", "image_generation_call")

    def fold(self, items: list[Json]) -> list[Json]:
        items = self.unfold(items)
        return [folded(items[span]) if is_reply else items[span.start] for span, is_reply in spans(items)]

    def unfold(self, messages: list[Json]) -> list[Json]:
        return [item for message in messages for item in items_of(message)]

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
        return message if edited == output else message | {"output": to_content(edited)}

    def split(self, body: Json) -> tuple[Json, Json]:
        if not isinstance(body.get("output"), list):
            return {}, body
        return folded(body["output"]), without(body, "output") | reply.billed_calls(as_blocks(body["output"]))

    def join(self, message: Json, envelope: Json) -> Json:
        return without(envelope, reply.BILLED_CALLS) | ({"output": message.get(ITEMS)} if message else {})

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("output"), list) or body.get("object") == "response"

    def receipt(self, envelope: Json) -> Receipt:
        return Receipt(
            as_string(envelope.get("id")),
            as_string(envelope.get("model")),
            as_count(envelope.get("created_at")),
            thinking_tokens(as_object(envelope.get("usage"))),
            pending=envelope.get("status") in ("queued", "in_progress") and bool(envelope.get("background")),
        )

    def stop_reason(self, envelope: Json) -> str | None:
        reason = as_object(envelope.get("incomplete_details")).get("reason")
        return as_string(reason or envelope.get("status")) or None

    def with_plain_arguments(self, message: Json) -> Json:
        items = as_blocks(message.get(ITEMS))
        is_call = of_type("function_call")
        return folded([i | {"arguments": unwrapped(i.get("arguments"))} if is_call(i) else i for i in items])

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        return reply.turn_of(as_blocks(message.get(ITEMS)), self.stop_reason(envelope) or "completed", call_id_prefix)

    def charges(self, envelope: Json) -> list[Charge]:
        return reply.charges_of(envelope)

    def decoder(self, on_delta: OnDelta | None = None) -> ResponsesDecoder:
        return ResponsesDecoder(on_delta)

    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        return stream_frames(body, complete, error)


def _fit(item: Json, outgoing: Outgoing) -> Json:
    match item.get("type"):
        case "function_call":
            item = item | {"call_id": outgoing.ids.of_call(as_string(item.get("call_id")))}
        case "function_call_output":
            item = item | {"call_id": outgoing.ids.of_result(as_string(item.get("call_id")))}
        case "reasoning":
            item = without(item, "status")
    return without(item, "created_by", *outgoing.quirks.refused_fields)
