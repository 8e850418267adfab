"""Google's Gemini API, whose history is a list of contents."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import msgspec

from harness.core.jsonio import Json, encode
from harness.core.values import AgentSpec, Charge, Content, ToolCall
from harness.formats.base import (
    Answered,
    OnDelta,
    Part,
    Receipt,
    Role,
    Turn,
    as_blocks,
    as_object,
    as_text,
    without,
)
from harness.formats.fields import FieldRule
from harness.formats.gemini import reply, request
from harness.formats.gemini.contents import SIGNATURE, UNSIGNED, camel, objects, parts_of, result_of, to_part
from harness.formats.gemini.grounding import with_grounding
from harness.formats.gemini.stream import GeminiDecoder, stream_frames
from harness.formats.interface import Format
from harness.formats.outgoing import Outgoing
from harness.formats.request import NO_QUIRKS, Quirks, Settings, SplitRequest

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}


class GeminiFormat(Format):
    api = "gemini"
    call_paths = request.CALL_PATH
    history_key = "contents"
    reserved = request.RESERVED
    answer_params = request.ANSWER_PARAMS
    shared_params = ("top_k", "stop_sequences", "seed", "max_completion_tokens", "max_output_tokens")
    call_ids = r".+"
    fields = (
        FieldRule("name", ("mimeType", "mime_type", "finishReason", "modelVersion", "responseId", "toolType")),
        FieldRule("opaque", (SIGNATURE, "thought_signature")),
        FieldRule("opaque", ("data",), lambda holder: "mimeType" in holder or "mime_type" in holder),
        FieldRule("data", ("args", "response", "labels")),
    )

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        return request.params_of(spec)

    def path_for(self, params: Json) -> str:
        return request.path_of(params)

    def params_in_url(self, url: str) -> Json:
        return request.params_in(url)

    def _head(self, params: Json) -> Json:
        return without(super()._head(params), "model", "stream")

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        """The first call of a reply must be signed. One from another provider, or from before a rewrite, is not."""
        parts = objects(message.get("parts"))
        first = next((part for part in parts if part.get("functionCall")), None)
        if not first or first.get(SIGNATURE):
            return [message]
        first[SIGNATURE] = UNSIGNED
        return [message | {"parts": parts}]

    def _split_history(self, history: bytes | msgspec.Raw) -> SplitRequest:
        is_one = bytes(memoryview(history)[:1]) == b"{"
        return SplitRequest({}, [bytes(history)]) if is_one else super()._split_history(history)

    def settings(self, params: Json) -> Settings:
        return request.settings_of(params)

    def user(self, content: Content) -> Json:
        return {"role": "user", "parts": [to_part(block) for block in as_blocks(content)]}

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json:
        asked = [{"functionCall": {"id": call.id, "name": call.name, "args": call.input or {}}} for call in calls]
        return {"role": "model", "parts": [to_part(block) for block in as_blocks(text)] + asked}

    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        parts: list[Json] = []
        after: list[Json] = []  # the turn that answers calls may hold nothing else
        for call, result in answered:
            response = {"error" if result.error else "output": as_text(result.output)}
            parts.append({"functionResponse": {"id": call.id, "name": call.name, "response": response}})
            after += [block for block in as_blocks(result.output) if block.get("type") != "text"]
        after += as_blocks(note)
        return [{"role": "user", "parts": parts}] + ([self.user(after)] if after else [])

    def role(self, message: Json) -> Role:
        return "assistant" if message.get("role") in ("model", "assistant") else "user"

    def parts(self, message: Json) -> list[Part]:
        role = self.role(message)
        return [each for part in objects(message.get("parts")) for each in parts_of(role, part)]

    def readable_parts(self, message: Json, envelope: Json | None = None) -> list[Part]:
        return with_grounding(super().readable_parts(message), reply.candidate_of(envelope or {}))

    def comparable(self, message: Json) -> Json:
        """Clients send contents back with or without a role, ids and signatures, and in either case."""
        parts = self.parts(message)
        pieces = [
            (part.call.name, part.call.input) if part.call else part.block.get("source", part.text) for part in parts
        ]
        return {"role": self.role(message), "parts": pieces}

    def is_own(self, message: Json) -> bool:
        return "parts" in message

    def takes_as_it_is(self, message: Json) -> bool:
        return False

    def is_media(self, block: Json) -> bool:
        return not block.keys().isdisjoint(("inlineData", "inline_data", "fileData"))

    def without_thinking(self, message: Json) -> Json | None:
        parts = objects(message.get("parts"))
        unsigned = (without(part, SIGNATURE) for part in parts if not part.keys() & {"toolCall", "toolResponse"})
        kept = [part for part in unsigned if part and part != {"text": ""} and not part.get("thought")]
        return message if kept == parts else message | {"parts": kept} if kept else None

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        parts = objects(message.get("parts"))
        edited = [_edited(part, edit) if part.get("functionResponse") else part for part in parts]
        return message if edited == parts else message | {"parts": edited}

    def split(self, body: Json) -> tuple[Json, Json]:
        first, *others = as_blocks(body.get("candidates")) or [{}]
        if not (content := as_object(first.get("content"))):
            return {}, body
        return content | {"role": "model"}, body | {"candidates": [without(first, "content"), *others]}

    def join(self, message: Json, envelope: Json) -> Json:
        first, *others = as_blocks(envelope.get("candidates")) or [{}]
        return envelope | {"candidates": [{"content": message} | first, *others]} if message else envelope

    def from_document(self, document: object) -> Json:
        if not isinstance(document, list):
            return as_object(document)
        decoder = GeminiDecoder(None)
        for chunk in as_blocks(document):
            decoder.add(chunk)
        decoder.finish()
        return decoder.body | (decoder.error or {request.AS_ARRAY: True})

    def unstreamed(self, body: Json) -> bytes:
        return encode([without(body, request.AS_ARRAY)] if body.get(request.AS_ARRAY) else body)

    def is_reply(self, body: Json) -> bool:
        return bool(body.get("candidates") or body.get("promptFeedback") or body.get("usageMetadata"))

    def receipt(self, envelope: Json) -> Receipt:
        return reply.receipt_of(envelope)

    def stop_reason(self, envelope: Json) -> str | None:
        return reply.stop_reason_of(envelope)

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        return reply.turn_of(message, envelope, call_id_prefix)

    def charges(self, envelope: Json) -> list[Charge]:
        return reply.charges_of(envelope)

    def decoder(self, on_delta: OnDelta | None = None) -> GeminiDecoder:
        return GeminiDecoder(on_delta)

    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        return stream_frames(without(body, request.AS_ARRAY), complete, error)

    def error_body(self, status: int, kind: str, message: str) -> Json:
        name = _STATUSES.get(status, "UNAVAILABLE" if status > 500 else "FAILED_PRECONDITION")
        return {"error": {"code": status, "message": message, "status": name}}


def _edited(part: Json, edit: Callable[[Content], Content]) -> Json:
    answer = camel(part["functionResponse"])
    result = result_of(answer.get("response"))
    if (edited := edit(result.output)) == result.output:
        return part
    return part | {"functionResponse": answer | {"response": {"error" if result.error else "output": as_text(edited)}}}
