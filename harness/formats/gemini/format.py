"""Write requests to Google's Gemini API."""

from __future__ import annotations

import mimetypes
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from urllib.parse import quote, urlsplit

from harness.core.jsonio import Json, dumps, encode
from harness.core.values import AgentSpec, Content, ToolCall
from harness.formats import schemas
from harness.formats.base import Answered, Receipt, Turn, as_blocks, as_object, as_string, as_text, without
from harness.formats.gemini.contents import SIGNATURE, UNSIGNED, camel, declared_name, objects, result_of
from harness.formats.gemini.reader import AS_ARRAY, CALL_PATH, GENERATION, RESERVED, GeminiReader
from harness.formats.gemini.stream import GeminiDecoder, stream_frames
from harness.formats.interface import Format
from harness.formats.outgoing import Outgoing
from harness.formats.request import NO_QUIRKS, Quirks

_DEFAULT_TYPES = {"image": "image/jpeg", "document": "application/pdf"}
_TOKEN = "continuationToken"
_MEANINGS = {
    "MALFORMED_FUNCTION_CALL": "malformed_function_call",
    "PUP_LIMITED_DISABLED": "refusal",
    "CONTINUATION": "max_tokens",  # where no token came with it
    **dict.fromkeys(("OTHER", "IMAGE_OTHER", "FINISH_REASON_UNSPECIFIED"), "aborted"),
}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}


class GeminiFormat(GeminiReader, Format):
    call_paths = CALL_PATH
    url_params = ("model", "stream")
    reserved = RESERVED
    answer_params = (
        "max_tokens", "max_output_tokens", "stop_sequences", "toolConfig", "tool_config", "generationConfig",
        "generation_config", "cachedContent",
    )  # fmt: skip
    shared_params = ("top_k", "stop_sequences", "seed", "max_completion_tokens", "max_output_tokens")
    call_ids = r".+"
    decoder = GeminiDecoder

    def _interpret(self, turn: Turn, message: Json, envelope: Json) -> None:
        if turn.stop == "refusal":  # a blocked prompt has reasons of the same names
            return
        reason = self.receipt(envelope).stop_reason or ""
        if reason == "CONTINUATION" and (token := as_blocks(envelope["candidates"])[0].get(_TOKEN)):
            turn.stop, turn.continuation = "pause_turn", {_TOKEN: token}
        elif reason == "STOP" and not (turn.text.strip() or turn.calls):
            turn.stop = "end_turn" if any(map(self.is_media, objects(message.get("parts")))) else "empty_reply"
        else:
            turn.stop = _MEANINGS.get(reason, turn.stop)

    def continued(self, earlier: Json, params: Json, message: Json) -> Json:
        if _TOKEN not in params:
            return message
        chunks = [self.join(deepcopy(each), {}) for each in (earlier, message)]  # they join as those of a stream do
        return self.split(self.from_document(chunks))[0]

    def user(self, content: Content) -> Json:
        return {"role": "user", "parts": [_to_part(block) for block in as_blocks(content)]}

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json:
        asked = [{"functionCall": {"id": call.id, "name": call.name, "args": call.input or {}}} for call in calls]
        return {"role": "model", "parts": [_to_part(block) for block in as_blocks(text)] + asked}

    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        parts: list[Json] = []
        after: list[Json] = []  # the turn that answers calls may hold nothing else
        for call, result in answered:
            response = {"error" if result.error else "output": as_text(result.output)}
            parts.append({"functionResponse": {"id": call.id, "name": call.name, "response": response}})
            after += [block for block in as_blocks(result.output) if block.get("type") != "text"]
        after += as_blocks(note)
        return [{"role": "user", "parts": parts}] + ([self.user(after)] if after else [])

    def without_thinking(self, message: Json) -> Json | None:
        parts = objects(message.get("parts"))
        unsigned = (without(part, SIGNATURE) for part in parts if not part.keys() & {"toolCall", "toolResponse"})
        kept = [part for part in unsigned if part and part != {"text": ""} and not part.get("thought")]
        return message if kept == parts else message | {"parts": kept} if kept else None

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        parts = objects(message.get("parts"))
        edited = [_edited(part, edit) if part.get("functionResponse") else part for part in parts]
        return message if edited == parts else message | {"parts": edited}

    def takes_as_it_is(self, message: Json) -> bool:
        return False

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        params: Json = {"model": spec.model, "stream": True}
        if spec.system:
            params["systemInstruction"] = {"parts": [{"text": as_text(spec.system)}]}
        functions = [
            {
                "name": declared_name(tool.name),
                "description": tool.description,
                "parametersJsonSchema": schemas.portable(tool.schema),
            }
            for tool in spec.tools
        ]
        if functions or spec.server_tools:
            params["tools"] = ([{"functionDeclarations": functions}] if functions else []) + spec.server_tools
        if tool_config := _tool_config(spec, quirks):
            params["toolConfig"] = tool_config
        generation = camel(spec.params.get("generationConfig") or spec.params.get("generation_config"))
        generation |= {
            theirs: spec.params[ours] for ours, theirs in GENERATION.items() if spec.params.get(ours) is not None
        }
        own = without(spec.params, *GENERATION, "generation_config", "toolConfig", "tool_config")
        return params | own | ({"generationConfig": generation} if generation else {})

    def path_for(self, params: Json) -> str:
        model = as_string(params.get("model"))
        name = quote(model if "/" in model else f"models/{model}", safe="/@")
        method = "streamGenerateContent" if params.get("stream") or params.get(AS_ARRAY) else "generateContent"
        return f"/{name}:{method}" + ("?alt=sse" if params.get("stream") else "")

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        given = objects(message.get("parts"))
        parts = [_with_declared_name(part) for part in given]
        # The first call of a reply must be signed. One from another provider, or from before a rewrite, is not.
        if (first := next((part for part in parts if part.get("functionCall")), None)) and not first.get(SIGNATURE):
            first[SIGNATURE] = UNSIGNED
        opening = (
            [self.user("Begin.")] if first and not outgoing.sent.length else []
        )  # a call must follow a user's turn
        return [*opening, message if parts == given else message | {"parts": parts}]

    def from_document(self, document: object) -> Json:
        if not isinstance(document, list):
            return as_object(document)
        decoder = GeminiDecoder()
        for chunk in as_blocks(document):
            decoder.add(chunk)
        decoder.finish()
        return decoder.body | (decoder.error or {AS_ARRAY: True})

    def is_reply(self, body: Json) -> bool:
        return bool(body.get("candidates") or body.get("promptFeedback") or body.get("usageMetadata"))

    def envelope(self, receipt: Receipt) -> Json:
        return {
            "responseId": receipt.id,
            "modelVersion": receipt.model,
            "candidates": [{"finishReason": receipt.stop_reason}],
        }

    def join(self, message: Json, envelope: Json) -> Json:
        first, *others = as_blocks(envelope.get("candidates")) or [{}]
        return envelope | {"candidates": [{"content": message} | first, *others]} if message else envelope

    @staticmethod
    def frames(body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        return stream_frames(without(body, AS_ARRAY), complete, error)

    def unstreamed(self, body: Json) -> bytes:
        return encode([without(body, AS_ARRAY)] if body.get(AS_ARRAY) else body)

    def error_body(self, status: int, kind: str, message: str) -> Json:
        name = _STATUSES.get(status, "UNAVAILABLE" if status > 500 else "FAILED_PRECONDITION")
        return {"error": {"code": status, "message": message, "status": name}}


def _tool_config(spec: AgentSpec, quirks: Quirks) -> Json:
    """What the agent's tools need, under what the user gave. None in params= takes all of it away."""
    if (given := spec.params.get("toolConfig", spec.params.get("tool_config", {}))) is None:
        return {}
    config = camel(given)
    calling = camel(config.get("functionCallingConfig"))
    if any(tool.strict for tool in spec.tools):  # Gemini enforces every tool's schema or none
        calling.setdefault("mode", "VALIDATED")
    if isinstance(allowed := calling.get("allowedFunctionNames"), list):
        calling["allowedFunctionNames"] = [declared_name(str(name)) for name in allowed]
    built_in = {name for tool in spec.server_tools for name in camel(tool)} - {"computerUse", "functionDeclarations"}
    if built_in and spec.tools and quirks.server_tool_parts:
        config.setdefault("includeServerSideToolInvocations", True)
    if config.get("includeServerSideToolInvocations") and calling.get("mode") == "AUTO":
        calling["mode"] = "VALIDATED"  # which also lets the model choose, and is taken beside that option
    return config | ({"functionCallingConfig": calling} if calling else {})


def _with_declared_name(part: Json) -> Json:
    named = {key: as_object(part[key]) for key in ("functionCall", "functionResponse") if part.get(key)}
    return part | {key: each | {"name": declared_name(as_string(each.get("name")))} for key, each in named.items()}


def _to_part(block: Json) -> Json:
    """A block in Anthropic's shape becomes a part. One without a type is taken to be a part already."""
    kind, source = block.get("type"), as_object(block.get("source"))
    if kind == "text" or source.get("type") == "text":
        return {"text": block.get("text", source.get("data"))}
    if source.get("type") == "base64":
        return {"inlineData": {"mimeType": source.get("media_type"), "data": source.get("data")}}
    if url := as_string(source.get("url")):
        media_type = mimetypes.guess_type(urlsplit(url).path)[0] or _DEFAULT_TYPES.get(str(kind))
        return {"fileData": {"mimeType": media_type, "fileUri": url}}
    return block if kind is None else {"text": dumps(block)}


def _edited(part: Json, edit: Callable[[Content], Content]) -> Json:
    answer = camel(part["functionResponse"])
    result = result_of(answer.get("response"))
    if (edited := edit(result.output)) == result.output:
        return part
    return part | {"functionResponse": answer | {"response": {"error" if result.error else "output": as_text(edited)}}}
