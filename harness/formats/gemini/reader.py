"""Read Google's Gemini API, whose history is a list of contents. The model, and whether to stream, are in the URL."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from harness.core.jsonio import Json
from harness.core.values import Charge
from harness.formats.base import (
    Part,
    Receipt,
    Role,
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    blocked_for,
    with_own_ids,
    without,
)
from harness.formats.gemini.charges import charges_of
from harness.formats.gemini.contents import SIGNATURE, call_of, camel, objects, parts_of, with_grounding
from harness.formats.interface import FieldRule, Reader
from harness.formats.request import OfferedTool, Settings, SplitRequest, numbers, only

CALL_PATH = re.compile(r"/(models|tunedModels|endpoints)/([^/]+?)(?::|%3A)(streamG|g)enerateContent/?\Z")
AS_ARRAY = "$as_array"  # our key in params and in an envelope: the chunks come as one JSON array, not as events
RESERVED = ("model", "contents", "systemInstruction", "system_instruction", "tools")

# Parameters that other APIs have at the top of a request, and their names within generationConfig.
GENERATION = {
    "max_tokens": "maxOutputTokens",
    "max_completion_tokens": "maxOutputTokens",
    "max_output_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "stop_sequences": "stopSequences",
}

_REFUSALS = (
    "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION",
    "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION",
)  # fmt: skip
_STOPS = {"STOP": "end_turn", "MALFORMED_FUNCTION_CALL": "schema_enforcement_failed"} | dict.fromkeys(
    _REFUSALS, "refusal"
)


class GeminiReader(Reader):
    api = "gemini"
    history_key = "contents"
    fields = (
        FieldRule("name", ("mimeType", "mime_type", "finishReason", "modelVersion", "responseId", "toolType")),
        FieldRule("opaque", (SIGNATURE, "thought_signature", "continuationToken")),
        FieldRule("opaque", ("data",), lambda holder: "mimeType" in holder or "mime_type" in holder),
        FieldRule("data", ("args", "response", "labels")),
    )

    def _split_history(self, history: bytes | msgspec.Raw) -> SplitRequest:
        is_one = bytes(memoryview(history)[:1]) == b"{"
        return SplitRequest({}, [bytes(history)]) if is_one else super()._split_history(history)

    def params_in_url(self, url: str) -> Json:
        parts = urlsplit(url)
        if not (found := CALL_PATH.search(parts.path)):
            return {}
        params: Json = {"model": unquote(found[2] if found[1] == "models" else f"{found[1]}/{found[2]}")}
        if found[3] == "streamG":
            query = parse_qs(parts.query)
            params["stream" if "sse" in query.get("alt", query.get("$alt", ())) else AS_ARRAY] = True
        return params

    def settings(self, params: Json) -> Settings:
        given = camel(without(params, AS_ARRAY))
        system, generation = given.get("systemInstruction"), camel(given.get("generationConfig"))
        texts = (
            [system]
            if isinstance(system, str)
            else [part.get("text") for part in objects(as_object(system).get("parts"))]
        )
        return Settings(
            model=as_string(params.get("model")),
            stream=bool(params.get("stream")),
            system=[{"type": "text", "text": text} for text in map(as_string, texts) if text],
            tools=[offered for tool in objects(given.get("tools")) for offered in _offered(tool)],
            other=without(params, *RESERVED, AS_ARRAY),
            sampling=numbers(generation, **only(GENERATION, "max_tokens", "temperature", "top_p", "top_k", "seed")),
            in_cache_key=only(given, "toolConfig", "cachedContent"),
            stored_context=as_string(given.get("cachedContent")),
        )

    def role(self, message: Json) -> Role:
        return "assistant" if message.get("role") in ("model", "assistant") else "user"

    def parts(self, message: Json) -> list[Part]:
        role = self.role(message)
        return [each for part in objects(message.get("parts")) for each in parts_of(role, part)]

    def readable_parts(self, message: Json, envelope: Json | None = None) -> list[Part]:
        return with_grounding(super().readable_parts(message), _candidate(envelope or {}))

    def comparable(self, message: Json) -> Json:
        """Clients send contents back with or without a role, ids and signatures, and in either case."""
        parts = self.parts(message)
        pieces = [
            (part.call.name, part.call.input) if part.call else part.block.get("source", part.text) for part in parts
        ]
        return {"role": self.role(message), "parts": pieces}

    def is_own(self, message: Json) -> bool:
        return "parts" in message

    def is_media(self, block: Json) -> bool:
        return not block.keys().isdisjoint(("inlineData", "inline_data", "fileData"))

    def split(self, body: Json) -> tuple[Json, Json]:
        first, *others = as_blocks(body.get("candidates")) or [{}]
        if not (content := as_object(first.get("content"))):
            return {}, body
        return content | {"role": "model"}, body | {"candidates": [without(first, "content"), *others]}

    def receipt(self, envelope: Json) -> Receipt:
        created = None
        with suppress(ValueError):
            created = int(datetime.fromisoformat(as_string(envelope.get("createTime"))).timestamp())
        model = as_string(envelope.get("modelVersion")).removeprefix("models/")
        thinking = as_count(as_object(envelope.get("usageMetadata")).get("thoughtsTokenCount"))
        return Receipt(as_string(envelope.get("responseId")), model, _stop_reason(envelope), created, thinking)

    def stop_detail(self, envelope: Json) -> str:
        candidate, feedback = _candidate(envelope), as_object(envelope.get("promptFeedback"))
        ratings = as_blocks(candidate.get("safetyRatings")) + as_blocks(feedback.get("safetyRatings"))
        blocked = {as_string(each.get("category")): each.get("probability") for each in ratings if each.get("blocked")}
        message = as_string(candidate.get("finishMessage") or feedback.get("blockReasonMessage"))
        return f"{message} {blocked_for(blocked)}".strip()

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        parts, reason = objects(message.get("parts")), _stop_reason(envelope) or "STOP"
        asked = [part for part in parts if part.get("functionCall")]
        calls = with_own_ids([call_of(part) for part in asked], call_id_prefix)
        for part, call in zip(asked, calls, strict=True):
            part["functionCall"] = {"id": call.id, "name": call.name, "args": call.input or {}}
        text = "".join(as_string(part.get("text")) for part in parts if not part.get("thought"))
        stop = "refusal" if _block_reason(envelope) else _STOPS.get(reason, reason.lower())
        if calls and reason in ("STOP", "UNEXPECTED_TOOL_CALL"):  # the loop tells the model which tools there are
            stop = "tool_use"
        back = {"role": "model", "parts": [part for part in parts if part != {"text": ""}]}
        said = (part for part in parts if not part.get("thought"))
        has_more = any(part.keys() - {"text", "thought", SIGNATURE} for part in said)  # such as an image
        return Turn(text, calls, stop, back if has_more or text.strip() else None)

    def charges(self, message: Json, envelope: Json) -> list[Charge]:
        return charges_of(message, envelope, self.receipt(envelope).model)


def _offered(tool: Json) -> list[OfferedTool]:
    functions = [
        OfferedTool(
            as_string(function.get("name")),
            function,
            as_object(function.get("parametersJsonSchema") or function.get("parameters")),
            as_string(function.get("description")),
        )
        for function in objects(tool.get("functionDeclarations"))
    ]
    return functions + [OfferedTool(name, {name: own}) for name, own in without(tool, "functionDeclarations").items()]


def _candidate(envelope: Json) -> Json:
    return (as_blocks(envelope.get("candidates")) or [{}])[0]


def _stop_reason(envelope: Json) -> str | None:
    reason = _candidate(envelope).get("finishReason")
    if reason and isinstance(reason, int):  # Google's older clients ask for numbers in place of names
        return {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION"}.get(reason, "OTHER")
    return as_string(reason) or _block_reason(envelope) or None


def _block_reason(envelope: Json) -> str:
    return as_string(as_object(envelope.get("promptFeedback")).get("blockReason"))
