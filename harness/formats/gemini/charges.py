"""What a Gemini reply is billed for. Its usage has only the tokens: the tools with a fee show in its grounding."""

from __future__ import annotations

from collections import Counter

from harness.core.jsonio import Json
from harness.core.values import Charge
from harness.formats.base import as_blocks, as_count, as_object, as_string
from harness.formats.gemini.contents import distinct_strings
from harness.formats.usage import modalities, service_tier, stated_usd

_GROUNDING_TOOLS = ("GOOGLE_SEARCH_WEB", "GOOGLE_SEARCH_IMAGE", "GOOGLE_MAPS")


def charges_of(message: Json, envelope: Json, model: str) -> list[Charge]:
    usage, candidates = as_object(envelope.get("usageMetadata")), as_blocks(envelope.get("candidates"))
    if (prompt := as_count(usage.get("promptTokenCount"))) is None:
        return []
    fetched, written, thought = (
        as_count(usage.get(f"{name}TokenCount")) or 0 for name in ("toolUsePrompt", "candidates", "thoughts")
    )
    uses: Counter[str] = Counter()
    for candidate in candidates:
        uses += _billed_uses(as_object(candidate.get("groundingMetadata")), is_vertex="trafficType" in usage)
    if model.startswith(("gemini-1", "gemini-2")):  # billed by the prompt, not the query
        uses = Counter(uses.keys())
    is_free = bool(uses) and not _used_another_tool(message, candidates)  # the fee covers what a search fetched
    read, searches = as_count(usage.get("cachedContentTokenCount")), uses.pop("web_search", 0)
    counts = {
        f"{side}_{as_string(each.get('modality')).lower()}": each.get("tokenCount")
        for side, name in (("input", "prompt"), ("input", "toolUsePrompt"), ("output", "candidates"))
        for each in as_blocks(usage.get(f"{name}TokensDetails"))
    }
    return [
        Charge(
            input=max(0, prompt - (read or 0)) + fetched,
            free_input=fetched if is_free else 0,
            cache_read=read,
            output=written + thought,
            searches=searches,
            tool_uses=dict(uses),
            mode=(service_tier(usage.get("trafficType")) or service_tier(usage.get("serviceTier")))
            | modalities(counts),
            stated_usd=stated_usd(usage),
        )
    ]


def _billed_uses(grounding: Json, *, is_vertex: bool) -> Counter[str]:
    """The Gemini API lists Maps' queries as the web's, and Vertex as retrievals. Its own file search has no fee."""
    web, images, retrievals = (
        len(distinct_strings(grounding.get(f"{kind}Queries"))) for kind in ("webSearch", "imageSearch", "retrieval")
    )
    sources = _kinds_of_source(grounding)
    uses = Counter(web_search=web, image_search=images or int("image" in sources))
    if "maps" in sources or grounding.get("googleMapsWidgetContextToken"):
        uses["google_maps"] = retrievals or (0 if "web" in sources else uses.pop("web_search")) or 1
    elif retrievals or (is_vertex and "retrievedContext" in sources):
        uses["retrieval"] = 1
    return uses


def _kinds_of_source(grounding: Json) -> set[str]:
    return {kind for chunk in as_blocks(grounding.get("groundingChunks")) for kind in chunk}


def _used_another_tool(message: Json, candidates: list[Json]) -> bool:
    """What code, pages and files give the model is charged, and the usage has one count for all tools."""
    parts = as_blocks(message.get("parts"))
    called = [as_object(part["toolCall"]).get("toolType") for part in parts if "toolCall" in part]
    return (
        any("executableCode" in part for part in parts)
        or any(tool not in _GROUNDING_TOOLS for tool in called)
        or any(each.get("urlContextMetadata") for each in candidates)
        or any("retrievedContext" in _kinds_of_source(as_object(each.get("groundingMetadata"))) for each in candidates)
    )
