"""Times as people type them after --since, --until and --older-than."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta, tzinfo

from harness.core.errors import SetupError

_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])", re.IGNORECASE)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_time(text: str, zone: tzinfo | None = None) -> datetime:
    """An age such as 7d, or an ISO date or time, which is in `zone` or local time unless it says otherwise."""
    try:
        if age := _AGE.fullmatch(text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2].lower()]: float(age[1])})
        given = datetime.fromisoformat(text.strip())
        return (given if given.tzinfo else given.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SetupError(
            f"{text!r} is not a time. Give an age such as 30m, 12h, 7d or 2w, or a date such as 2026-03-01T09:30."
        ) from None
