"""Values as the tables hold them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from harness.core import address
from harness.core.jsonio import encode

Row = dict[str, Any]
Rows = dict[str, Iterable[Row]]  # by table


def moment(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)


def place(at: str) -> Row:
    return {"step": address.step_number(at) if at else None, "path": at}


def json_text(value: Any) -> str | None:
    return None if value is None else encode(value).decode()


def rounded(milliseconds: float | None) -> float | None:
    return milliseconds and round(milliseconds, 3)
