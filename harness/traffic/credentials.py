"""The credentials in a request, which are forwarded and never stored."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

_CREDENTIAL = re.compile(r"auth|key|token|secret|password|sig|credential|cookie|^code\Z", re.IGNORECASE)


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    query = "&".join(pair for pair in parts.query.split("&") if not _CREDENTIAL.search(unquote(pair.partition("=")[0])))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()


def credentials(url: str, headers: Mapping[str, str]) -> list[str]:
    """Their values, to be masked should a transcript or an error quote them."""
    parts = urlsplit(url)
    named = (*headers.items(), *parse_qsl(parts.query), ("password", unquote(parts.password or "")))
    secret = (value for name, value in named if _CREDENTIAL.search(name) and "idempotency" not in name.lower())
    return [value.rpartition(" ")[2] for value in secret if value]
