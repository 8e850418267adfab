"""A call from our own loop, or from another proxy of ours, says who has recorded it already."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from harness.providers.table import ATTEMPT_HEADER

_VALUE = re.compile(r"([\w-]{1,64})/([\w-]{1,64})", re.ASCII)


@dataclass(frozen=True, slots=True)
class Sender:
    run_id: str
    attempt_id: str

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> Sender | None:
        found = _VALUE.fullmatch(headers.get(ATTEMPT_HEADER, ""))
        return cls(found[1], found[2]) if found else None

    def __str__(self) -> str:
        return f"{self.run_id}/{self.attempt_id}"
