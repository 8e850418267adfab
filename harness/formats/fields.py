"""What a mask must know about the fields of messages and responses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from harness.core.jsonio import Json

FieldKind = Literal[
    "name",  # an id, a name or a label, which holds the history together
    "opaque",  # a signature, encrypted content or base64, which any change would ruin
    "data",  # the user's or the model's own JSON, in which no key has a meaning
]


@dataclass(frozen=True, slots=True)
class FieldRule:
    kind: FieldKind
    keys: tuple[str, ...]
    where: Callable[[Json], bool] | None = None  # which objects it holds in, if not all


def of_type(*types: str) -> Callable[[Json], bool]:
    return lambda holder: holder.get("type") in types
