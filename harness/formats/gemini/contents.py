"""Gemini's contents as parts. The API takes each key in camel case or in snake case."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from harness.core.jsonio import Json, dumps
from harness.core.values import ToolCall, ToolResult
from harness.formats.base import (
    Citation,
    Part,
    Role,
    ServerToolUse,
    Source,
    as_blocks,
    as_count,
    as_object,
    as_string,
    media_part,
)

SIGNATURE = "thoughtSignature"
UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for a call that no Gemini model made

_SERVER_TOOLS = {"GOOGLE_SEARCH_WEB": "web_search"}
_SEARCHES = ("web_search", "file_search", "google_maps")


def camel(value: Any) -> Json:
    """An object with its own keys in camel case."""
    return {_camel(key) if "_" in key else key: item for key, item in as_object(value).items()}


@lru_cache(maxsize=512)
def _camel(key: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), key)


def objects(value: Any) -> list[Json]:
    """A repeated field, which may be given as its one item."""
    return [camel(item) for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def declared_name(name: str) -> str:
    """Gemini alone refuses a tool whose name starts with a digit or a dash."""
    return re.sub(r"\A(?=[0-9-])", "_fn_", name)


def own_name(declared: object) -> str:
    return re.sub(r"\A_fn_(?=[0-9-])", "", as_string(declared))


def call_of(part: Json) -> ToolCall:
    call = camel(part["functionCall"])
    call_id, name, arguments = as_string(call.get("id")), own_name(call.get("name")), call.get("args") or {}
    if isinstance(arguments, dict) and not call.get("willContinue"):
        return ToolCall(call_id, name, arguments)
    return ToolCall(call_id, name, None, dumps(arguments))


def result_of(response: Any) -> ToolResult:
    """The API's convention is one key, "output" or "error", and clients have their own names for the first."""
    given = as_object(response)
    is_wrapped = len(given) == 1 and given.keys() <= {"output", "error", "result", "return_value", "content"}
    value = next(iter(given.values())) if is_wrapped else given
    return ToolResult(
        value if isinstance(value, str) else dumps(value), "tool_error" if given.keys() == {"error"} else None
    )


def parts_of(role: Role, part: Json) -> list[Part]:
    if isinstance(text := part.get("text"), str):
        if part.get("thought"):
            return [Part(role, "thinking", text, part)]
        is_padding = not text and role == "assistant"  # which ends a stream, or carries a signature
        return [] if is_padding else [Part(role, "text", text, {"type": "text", "text": text})]
    if part.get("functionCall"):
        return [Part(role, "call", block=part, call=call_of(part))]
    if answer := camel(part.get("functionResponse")):
        result, call_id, name = (
            result_of(answer.get("response")),
            as_string(answer.get("id")),
            own_name(answer.get("name")),
        )
        attached = [each for inner in objects(answer.get("parts")) for each in _media(role, inner)]
        return [
            Part(role, "result", str(result.output), part, call_id=call_id, call_name=name, result=result),
            *attached,
        ]
    if not (kind := next((key for key in part if key not in (SIGNATURE, "thought")), None)):
        return []
    return _media(role, part) or [
        Part(role, "other", f"[{kind}]", part, server=_server_tool_use(kind, camel(part[kind])))
    ]


def _media(role: Role, part: Json) -> list[Part]:
    """Images and PDFs, which every format takes."""
    held = camel(part.get("inlineData") or part.get("fileData"))
    media_type = as_string(held.get("mimeType"))
    if not media_type.startswith(("image/", "application/pdf")):
        return []
    data = as_string(held.get("data")).replace("-", "+").replace("_", "/")  # Google's SDK writes base64 for URLs
    url = held.get("fileUri") or f"data:{media_type};base64,{data}"
    return [media_part(role, "image" if media_type.startswith("image/") else "document", url)]


def _server_tool_use(kind: str, use: Json) -> ServerToolUse | None:
    use_id, tool = as_string(use.get("id")), as_string(use.get("toolType"))
    name = _SERVER_TOOLS.get(tool, tool.lower())
    match kind:
        case "executableCode":
            return ServerToolUse("code_execution", use_id, {"code": use.get("code")})
        case "codeExecutionResult":
            failed = use.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
            return ServerToolUse("code_execution", use_id, output=as_string(use.get("output")), failed=failed)
        case "toolCall":
            return ServerToolUse(name, use_id, as_object(use.get("args")))
        case "toolResponse":  # a search's holds only markup, and its sources are in the grounding
            said = "" if name == "web_search" or not use.get("response") else dumps(use["response"])
            return ServerToolUse(name, use_id, output=said)
    return None


def with_grounding(parts: list[Part], candidate: Json) -> list[Part]:
    """Gemini reports its searches, their sources and its citations beside a reply, and not in it."""
    grounding = as_object(candidate.get("groundingMetadata"))
    chunks = as_blocks(grounding.get("groundingChunks"))
    sources = [_source(as_object(next(iter(chunk.values()), None))) for chunk in chunks]
    texts = [part for part in parts if part.kind == "text"]
    for support in as_blocks(grounding.get("groundingSupports")):
        numbers = support.get("groundingChunkIndices")
        cited = [source for n, source in enumerate(sources) if isinstance(numbers, list) and n in numbers]
        _cite(texts, as_object(support.get("segment")), cited)
    recited = as_object(candidate.get("citationMetadata"))
    for citation in as_blocks(recited.get("citationSources") or recited.get("citations")):
        _cite(texts, citation, [_source(citation)])

    uses = [_fetch(page) for page in as_blocks(as_object(candidate.get("urlContextMetadata")).get("urlMetadata"))]
    queries = distinct_strings(grounding.get("webSearchQueries")) or distinct_strings(grounding.get("retrievalQueries"))
    if searches := [part.server for part in parts if part.server and part.server.name in _SEARCHES]:
        searches[-1].sources = sources
    elif queries or (sources and not uses):
        name = "file_search" if any("retrievedContext" in chunk for chunk in chunks) else "web_search"
        uses.insert(0, ServerToolUse(name, "", {"queries": queries} if queries else {}, "", sources))
    answer = parts.index(texts[0]) if texts else len(parts)
    return [
        *parts[:answer],
        *(Part("assistant", "other", f"[{use.name}]", server=use) for use in uses),
        *parts[answer:],
    ]


def _cite(texts: list[Part], segment: Json, sources: list[Source]) -> None:
    """Offsets are in bytes of parts that a stream has since joined, so the passage's own text is the surer guide."""
    passage, end_byte = as_string(segment.get("text")), as_count(segment.get("endIndex"))
    if not (part := next((part for part in texts if passage and passage in part.text), texts[-1] if texts else None)):
        return
    before = part.text.encode()[:end_byte].decode(errors="ignore")
    is_off = passage in part.text and not before.endswith(passage)
    end = part.text.index(passage) + len(passage) if is_off else len(before)
    part.citations += [Citation(source, end) for source in sources]


def _fetch(page: Json) -> ServerToolUse:
    url, failed = as_string(page.get("retrievedUrl")), not as_string(page.get("urlRetrievalStatus")).endswith("SUCCESS")
    return ServerToolUse("url_context", "", {"url": url}, "", [] if failed else [Source(url=url)], failed)


def _source(found: Json) -> Source:
    return Source(as_string(found.get("title")), as_string(found.get("uri")), as_string(found.get("text")))


def distinct_strings(value: object) -> list[str]:
    return list(dict.fromkeys(filter(None, map(as_string, value)))) if isinstance(value, list) else []
