"""What a Messages reply asks for, and what it cost."""

from __future__ import annotations

from msgspec import structs

from harness.core.jsonio import Json, dumps
from harness.core.values import Charge
from harness.formats.anthropic.blocks import call_of
from harness.formats.anthropic.stream import CUT_OFF
from harness.formats.base import (
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
)
from harness.formats.usage import stated_usd


def turn_of(message: Json, envelope: Json, stop: str) -> Turn:
    blocks = as_blocks(message.get("content"))
    cut_off = dict(as_object(envelope.get(CUT_OFF)))
    if stop == "max_tokens" and blocks and blocks[-1].get("type") == "tool_use":
        cut_off.setdefault(str(len(blocks) - 1), dumps(blocks[-1].get("input")))  # however valid it looks
    calls = [call_of(b, cut_off.get(str(index))) for index, b in enumerate(blocks) if b.get("type") == "tool_use"]
    text = "".join(str(block.get("text", "")) for block in blocks if block.get("type") == "text")
    # The API sends blank text blocks, but refuses to take them back.
    kept = [block for block in blocks if block.get("type") != "text" or str(block.get("text", "")).strip()]
    container = as_object(envelope.get("container")).get("id")
    sticky_params = {"container": container} if container else {}
    back = {"role": "assistant", "content": kept} if kept else None
    return Turn(text, calls, stop, back, sticky_params, server_tool_pending=_has_pending_server_tool(blocks))


def charges_of(envelope: Json) -> list[Charge]:
    usage = as_object(envelope.get("usage"))
    if not usage:
        return []
    mode = {"processing": "batch"} if usage.get("service_tier") == "batch" else {}
    mode |= {"speed": "fast"} if usage.get("speed") == "fast" else {}
    region = as_string(usage.get("inference_geo"))
    mode |= {"inference_geo": region} if region not in ("", "global", "not_available") else {}
    searches = as_count(as_object(usage.get("server_tool_use")).get("web_search_requests")) or 0
    # Where there are iterations, the top-level counts leave some of them out.
    iterations = as_blocks(usage.get("iterations")) or [usage]
    charges = [_charge(part, mode) for part in iterations]
    stated = stated_usd(usage)  # which covers them all
    earlier = [structs.replace(charge, stated_usd=None if stated is None else 0.0) for charge in charges[:-1]]
    return [*earlier, structs.replace(charges[-1], searches=searches, stated_usd=stated)]


def _has_pending_server_tool(blocks: list[Json]) -> bool:
    """One that has no result yet, or whose code, begun in an earlier reply, now calls one of our tools."""
    finished = [block.get("tool_use_id") for block in blocks]
    return any(
        (block.get("type") == "server_tool_use" and block.get("id") not in finished)
        or (block.get("type") == "tool_use" and as_object(block.get("caller")).get("type", "direct") != "direct")
        for block in blocks
    )


def _charge(usage: Json, mode: dict[str, str]) -> Charge:
    written = as_count(usage.get("cache_creation_input_tokens"))
    for_an_hour = as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")) or 0
    return Charge(
        input=as_count(usage.get("input_tokens")),
        cache_read=as_count(usage.get("cache_read_input_tokens")),
        cache_write=written,
        output=as_count(usage.get("output_tokens")),
        cache_write_1h=min(for_an_hour, written or 0),
        model=str(usage.get("model") or ""),
        mode=mode,
    )
