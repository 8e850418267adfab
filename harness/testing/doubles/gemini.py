"""A double of Google's Gemini API. As that does, it gives a call no id unless the script names one."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterator

from harness.core.jsonio import Json
from harness.core.values import ToolCall
from harness.formats.base import as_object
from harness.formats.gemini.contents import SIGNATURE, UNSIGNED, camel, objects
from harness.testing.doubles.base import PlannedReply, name_refusals, sign, unknown_parameters
from harness.testing.script import Piece

_FINISH_REASONS = {"end_turn": "STOP", "tool_use": "STOP", "max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}
ON_VERTEX = "$on_vertex"  # our key in a request that came to one of Vertex's paths
_BUILT_IN = {"googleSearch", "googleMaps", "urlContext", "codeExecution", "fileSearch"}
_NOT_AT_THE_TOP = ("messages", "system", "max_tokens", "temperature", "stream_options", "cache_control")


class GeminiDouble:
    too_long = "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."

    def __init__(self) -> None:
        self._given: list[object] = [UNSIGNED, b64encode(UNSIGNED.encode()).decode()]  # and the script's own signatures
        self._continued: dict[str, object] = {}  # by a continuation token, the contents of its request

    def respond(self, reply: PlannedReply, request: Json) -> Json:
        parts = [_part(piece, reply) for piece in reply.pieces]
        self._given += [part.get(SIGNATURE) for part in parts]
        signed = [part for part in parts if "functionCall" in part][:1] or (parts[-1:] if reply.thinking else [])
        for part in signed:
            part.setdefault(SIGNATURE, _signature(request))
        if reply.thinking is not None:
            parts.insert(0, {"text": reply.thinking, "thought": True})
        reason = _FINISH_REASONS.get(reply.stop, reply.stop)
        candidate: Json = {"content": {"role": "model", "parts": parts}, "finishReason": reason, "index": 0}
        if reason == "CONTINUATION":
            candidate["continuationToken"] = token = sign(reply.id, parts)
            self._continued[token] = request.get("contents")
        prompt, cached, output = reply.counts
        usage = {"promptTokenCount": prompt, "candidatesTokenCount": output, "totalTokenCount": prompt + output}
        usage |= {"cachedContentTokenCount": cached} if cached else {}
        body = {"candidates": [candidate], "modelVersion": reply.model, "responseId": reply.id}
        return body | ({"usageMetadata": usage} if reply.usage else {})

    def refusals(self, request: Json) -> Iterator[str]:
        yield from unknown_parameters({key: request[key] for key in request if key[0] != "$"}, *_NOT_AT_THE_TOP)
        if not (contents := objects(request.get("contents"))):
            yield "contents is not specified"
        if (token := request.get("continuationToken")) and self._continued.get(_plain(token)) != request.get(
            "contents"
        ):
            yield "The continuation token does not belong to this request."
        yield from _tool_refusals(camel(request), bool(request.get(ON_VERTEX)))
        open_calls: list[object] = []
        for index, content in _turns([*contents, {"parts": {"text": "the end"}}]).items():
            where, parts = f"contents[{index}]", objects(content.get("parts"))
            if content.get("role", "user") not in ("user", "model"):
                yield f"{where}: Please use a valid role: user, model."
            if not parts or any("type" in part for part in parts):
                yield f"{where}.parts must not be empty, and a part has no field 'type'."
            if sorted(map(str, _names(parts, "functionResponse"))) != sorted(map(str, open_calls)):
                yield f"{where}: the number of function response parts must equal the number of function call parts."
            open_calls = _names(parts, "functionCall")
            if open_calls and not index:
                yield "Please ensure that function call turn comes immediately after a user turn."
            yield from self._signature_refusals(where, parts, request)

    def _signature_refusals(self, where: str, parts: list[Json], request: Json) -> Iterator[str]:
        first_call = next((part for part in parts if part.get("functionCall")), None)
        if first_call and not first_call.get(SIGNATURE):
            yield f"{where}: Function call is missing a thought_signature in functionCall parts."
        valid = [_signature(request), *self._given]
        # Google's SDK sends base64 back in the alphabet for URLs.
        if any(part.get(SIGNATURE) and _plain(part[SIGNATURE]) not in map(_plain, valid) for part in parts):
            yield f"{where}: Corrupted thought signature."


def _tool_refusals(request: Json, on_vertex: bool) -> Iterator[str]:
    tools, config = objects(request.get("tools")), camel(request.get("toolConfig"))
    names = [function.get("name") for tool in tools for function in objects(tool.get("functionDeclarations"))]
    yield from name_refusals("function_declarations", names, "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
    needs_the_option = not (on_vertex or re.search(r"gemini-[12]\b", str(request.get("model"))))
    if config.get("includeServerSideToolInvocations"):
        if on_vertex:
            yield "Unknown name 'includeServerSideToolInvocations' at 'tool_config'."
        if camel(config.get("functionCallingConfig")).get("mode") == "AUTO":
            yield "The mode AUTO is not supported with include_server_side_tool_invocations."
    elif needs_the_option and names and any(_BUILT_IN & tool.keys() for tool in tools):
        yield "Please enable tool_config.include_server_side_tool_invocations to use built-in tools and functions."


def _turns(contents: list[Json]) -> dict[int, Json]:
    """By where each starts. Google's SDK sends each chunk of a streamed reply back as a content of its own."""
    turns: dict[int, Json] = {}
    last: Json = {}
    for index, content in enumerate(contents):
        if content.get("role") == last.get("role") == "model" and content.get("parts") and last.get("parts"):
            last["parts"] = objects(last["parts"]) + objects(content["parts"])
        else:
            last = turns[index] = dict(content)
    return turns


def _signature(request: Json) -> str:
    return sign("gemini", request.get("model"))


def _plain(signature: object) -> str:
    return str(signature).replace("-", "+").replace("_", "/")


def _names(parts: list[Json], kind: str) -> list[object]:
    return [as_object(part[kind]).get("name") for part in parts if part.get(kind)]


def _part(piece: Piece, reply: PlannedReply) -> Json:
    if not isinstance(piece, ToolCall):
        return {"text": piece} if isinstance(piece, str) else camel(piece)
    own_id = {} if piece.id.startswith(f"call_{reply.id}_") else {"id": piece.id}
    return {"functionCall": own_id | {"name": piece.name, "args": piece.input or {}}}
