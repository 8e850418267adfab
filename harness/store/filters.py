"""Which runs a command, a report or a page is about."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from harness.cassette.identity import known_suffix
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import well_formed
from harness.store import schema
from harness.store.times import parse_time

ScoreTest = Literal["scored", "unscored", "passed", "failed", "=", "<", "<=", ">", ">="]

_COMPARISON = re.compile(r"(?P<name>.*?)\s*(?P<test><=|>=|<|>|=)\s*(?P<operand>[^<>=]*)", re.DOTALL)
_WORDS: dict[str, ScoreTest] = {"true": "passed", "false": "failed", "none": "unscored"}


@dataclass(frozen=True)
class ScoreCondition:
    name: str  # empty for any score. A run is then unscored if it has none at all.
    test: ScoreTest = "scored"
    number: float | None = None

    @classmethod
    def parse(cls, text: str) -> ScoreCondition:
        """NAME, NAME=true, NAME=false, NAME=none, or a comparison such as NAME<0.5."""
        parts: Any = _COMPARISON.fullmatch(text.strip())
        if not parts:
            return cls(text.strip())
        if parts["test"] == "=" and (word := _WORDS.get(parts["operand"].lower())):
            return cls(parts["name"], word)
        try:
            if math.isfinite(number := float(parts["operand"])):
                return cls(parts["name"], parts["test"], number)
        except ValueError:
            pass
        raise SetupError(f"A score filter is NAME, NAME=true, NAME=false, NAME=none or like 'NAME<0.5', not {text!r}.")


@dataclass(frozen=True)
class RunFilter:
    """A run must meet every condition that is given."""

    status: str | None = None
    agent: str | None = None
    model: str | None = None  # the start of the name of any model that it called
    origin: str | None = None
    conversation: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    search: str | None = None  # in its id, tags, messages, and tools' names and results, in any case
    scores: tuple[ScoreCondition, ...] = ()
    finding: str | None = None  # a cause, of any rank
    tool_errors: bool = False  # a tool failed, whether or not its result was flagged
    forks: Literal["only", "none"] | None = None

    def __post_init__(self) -> None:
        if self.finding == "unlike_passing":
            raise SetupError(
                "unlike_passing compares trials, so it is not indexed. `harness why --all` lists its runs."
            )

    @classmethod
    def parse(
        cls, *, since: str | None = None, until: str | None = None, scores: Iterable[str] | None = None, **others: Any
    ) -> RunFilter:
        """Takes times and score conditions as people type them."""
        start, end = (parse_time(text) if text else None for text in (since, until))
        return cls(since=start, until=end, scores=tuple(map(ScoreCondition.parse, scores or ())), **others)

    @staticmethod
    def sql() -> str:
        """A query for the matching rows of `runs`, which takes `parameters()`."""
        return schema.sql("matching_runs")

    def parameters(self) -> dict[str, Any]:
        lists = {
            "tags": [
                {"key": key, "value": value, "digest": known_suffix(value, Home.find())}
                for key, value in self.tags.items()
            ],
            "scores": [vars(condition) for condition in self.scores],
        }
        return {name: well_formed(value) or None for name, value in (vars(self) | lists).items()}
