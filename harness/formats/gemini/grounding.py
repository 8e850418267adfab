"""Gemini reports its searches, their sources and its citations beside a reply, and not in it."""

from __future__ import annotations

from harness.core.jsonio import Json
from harness.formats.base import Citation, Part, ServerToolUse, Source, as_blocks, as_count, as_object, as_string

_SEARCHES = ("web_search", "file_search", "google_maps")


def web_queries(candidate: Json) -> list[str]:
    return _strings(as_object(candidate.get("groundingMetadata")).get("webSearchQueries"))


def with_grounding(parts: list[Part], candidate: Json) -> list[Part]:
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
    queries = web_queries(candidate) or _strings(grounding.get("retrievalQueries"))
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


def _strings(value: object) -> list[str]:
    return list(dict.fromkeys(filter(None, map(as_string, value)))) if isinstance(value, list) else []
