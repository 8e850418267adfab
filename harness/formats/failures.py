"""What a provider's error says, and whether another attempt could go better."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from harness.core.jsonio import Json, dumps, loads, well_formed
from harness.core.values import Failure
from harness.formats.base import as_blocks, as_count, as_object, as_string

_OVERFLOW = re.compile(
    r"(prompt|input) (is )?too long|context.(length|size|window|limit)|maximum (context|prompt length)"
    r"|request_too_large|input token count\b|exceeded model token limit|too many (input )?tokens\b(?! per)"
    r"|reduce the length of the messages|too large for model with|tokens exceed the configured limit",
    re.IGNORECASE,
)
_OUT_OF_MONEY = re.compile(r"insufficient_quota|spend_limit|billing_hard_limit|billing_not_active|current_quota_error")
# Rate limits that no short wait lifts. A daily limit that rolls says when to try again, which may be in seconds.
_LASTING_LIMIT = re.compile(
    r"PerDay|(?i:\bper[ -]day\b(?!.*try again in [\d.]+m?s)|\blimit: 0\b|request too large"
    r"|credits are depleted|spending cap|insufficient balance)"
)
_BAD_CALL = "tool_use_failed"  # Groq's 400 for a call that its model wrote badly, and may write well another time
_PERMANENT = re.compile(
    r"invalid_|authentication|permission|not_found|billing|policy|data_residency|image_|unsupported", re.IGNORECASE
)


def failure_of(body: Json, status: int | None, should_retry: str | None = None) -> Failure:
    """`status` is below 300 for an error inside a response, and `should_retry` is the x-should-retry header."""
    error: Any = well_formed(body.get("error") or body)
    details = as_object(error)
    message = str(details.get("message") or (dumps(error) if details else error))
    cause = _cause(details)
    if cause and (said := as_string(cause.get("message"))) not in message:
        message = f"{message}: {said}"
    if quotas := [name for name in _quotas(details) + _quotas(cause) if name not in message]:
        message = f"{message} ({', '.join(quotas)})"
    names = [*_names(cause), *_names(details)]
    labels, rejected = " ".join(names), (status or 0) >= 300
    code = status if rejected else as_count(details.get("code"))  # some put a status inside their streams
    overflow = status == 413 or (code != 429 and bool(_OVERFLOW.search(f"{labels} {message}")))
    if overflow or _OUT_OF_MONEY.search(labels) or (code == 429 and _LASTING_LIMIT.search(message)):
        retryable = False
    elif _BAD_CALL in names:
        retryable = True
    elif should_retry in ("true", "false"):
        retryable = should_retry == "true"
    else:
        retryable = code in (408, 409, 429) or code >= 500 if code else not _PERMANENT.search(labels)
    kind = names[0] if names else str(details.get("code") or f"http_{status}")
    return Failure(kind, message, status, retryable, overflow, billed=not rejected)


def retry_delay(body: Json) -> float | None:
    """The seconds to wait, which Google gives in an error's details and not in a header."""
    for detail in as_blocks(as_object(body.get("error")).get("details")):
        if seconds := re.fullmatch(r"(\d+(\.\d+)?)s", as_string(detail.get("retryDelay"))):
            return float(seconds[1])
    return None


def _quotas(error: Json) -> list[str]:
    """Google's message is the same for a minute's quota and a day's. Only the details tell them apart."""
    names = (
        as_string(each.get("quotaId") or each.get("quota_limit"))
        for detail in as_blocks(error.get("details"))
        for each in (*as_blocks(detail.get("violations")), as_object(detail.get("metadata")))
    )
    return list(dict.fromkeys(filter(None, names)))


def _names(error: Json) -> list[str]:
    finer = as_object(error.get("details")).get("error_code")
    return list(filter(None, map(as_string, (error.get("type"), error.get("status"), error.get("code"), finer))))


def _cause(error: Json) -> Json:
    """OpenRouter says only that a provider failed, and keeps that provider's own error as `metadata.raw`."""
    raw = as_object(error.get("metadata")).get("raw")
    if isinstance(raw, str):
        with suppress(ValueError):
            raw = well_formed(loads(raw))
    if isinstance(raw, list) and raw:
        raw = raw[0]
    inner = as_object(raw).get("error", raw)
    return as_object(inner) or ({"message": str(inner)} if inner else {})
