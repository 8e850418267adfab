"""What a Gemini reply asks for, and what it cost."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

from harness.core.jsonio import Json
from harness.core.values import Charge
from harness.formats.base import (
    Receipt,
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    with_own_ids,
)
from harness.formats.gemini.contents import SIGNATURE, call_of, objects
from harness.formats.gemini.grounding import web_queries
from harness.formats.usage import modalities, stated_usd

_REFUSALS = (
    "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION",
    "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION",
)  # fmt: skip
_STOPS = {"STOP": "end_turn", "MALFORMED_FUNCTION_CALL": "schema_enforcement_failed"} | dict.fromkeys(
    _REFUSALS, "refusal"
)


def receipt_of(envelope: Json) -> Receipt:
    created = None
    with suppress(ValueError):
        created = int(datetime.fromisoformat(as_string(envelope.get("createTime"))).timestamp())
    model = as_string(envelope.get("modelVersion")).removeprefix("models/")
    thinking = as_count(as_object(envelope.get("usageMetadata")).get("thoughtsTokenCount"))
    return Receipt(as_string(envelope.get("responseId")), model, created, thinking)


def stop_reason_of(envelope: Json) -> str | None:
    reason = candidate_of(envelope).get("finishReason")
    if reason and isinstance(reason, int):  # Google's older clients ask for numbers in place of names
        return {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION"}.get(reason, "OTHER")
    return as_string(reason) or _block_reason(envelope) or None


def turn_of(message: Json, envelope: Json, call_id_prefix: str) -> Turn:
    parts, reason = objects(message.get("parts")), stop_reason_of(envelope) or "STOP"
    asked = [part for part in parts if part.get("functionCall")]
    calls = with_own_ids([call_of(part) for part in asked], call_id_prefix)
    for part, call in zip(asked, calls, strict=True):
        part["functionCall"] = {"id": call.id, "name": call.name, "args": call.input or {}}
    text = "".join(as_string(part.get("text")) for part in parts if not part.get("thought"))
    stop = "refusal" if _block_reason(envelope) else _STOPS.get(reason, reason.lower())
    if calls and reason in ("STOP", "UNEXPECTED_TOOL_CALL"):  # the loop tells the model which tools there are
        stop = "tool_use"
    back = {"role": "model", "parts": [part for part in parts if part != {"text": ""}]}
    has_more = any(
        part.keys() - {"text", "thought", SIGNATURE} and not part.get("thought") for part in parts
    )  # such as an image
    return Turn(text, calls, stop, back if has_more or text.strip() else None)


def charges_of(envelope: Json) -> list[Charge]:
    usage = as_object(envelope.get("usageMetadata"))
    if (prompt := as_count(usage.get("promptTokenCount"))) is None:
        return []
    tools, written, thought = (
        as_count(usage.get(f"{name}TokenCount")) or 0 for name in ("toolUsePrompt", "candidates", "thoughts")
    )
    read, searches = as_count(usage.get("cachedContentTokenCount")), len(web_queries(candidate_of(envelope)))
    if receipt_of(envelope).model.startswith(("gemini-1", "gemini-2")):  # billed by the prompt, not the query
        searches = min(searches, 1)
    tier = as_string(usage.get("serviceTier") or usage.get("trafficType")).removeprefix("ON_DEMAND_").lower()
    counts = {
        f"{side}_{as_string(each.get('modality')).lower()}": each.get("tokenCount")
        for side, name in (("input", "prompt"), ("input", "toolUsePrompt"), ("output", "candidates"))
        for each in as_blocks(usage.get(f"{name}TokensDetails"))
    }
    return [
        Charge(
            input=max(0, prompt - (read or 0)) + tools,
            cache_read=read,
            output=written + thought,
            searches=searches,
            mode=({"service_tier": tier} if tier in ("flex", "priority") else {}) | modalities(counts),
            stated_usd=stated_usd(usage),
        )
    ]


def candidate_of(envelope: Json) -> Json:
    return (as_blocks(envelope.get("candidates")) or [{}])[0]


def _block_reason(envelope: Json) -> str:
    return as_string(as_object(envelope.get("promptFeedback")).get("blockReason"))
