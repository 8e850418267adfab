"""Which runs a command, a report or a page is about, from conditions and times as people type them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Literal

from harness.cassette.identity import known_suffix
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import well_formed
from harness.store import schema

ScoreTest = Literal["scored", "unscored", "passed", "failed", "=", "<", "<=", ">", ">="]

_COMPARISON = re.compile(r"(?P<name>.*?)\s*(?P<test><=|>=|<|>|=)\s*(?P<operand>[^<>=]*)", re.DOTALL)
_WORDS: dict[str, ScoreTest] = {"true": "passed", "false": "failed", "none": "unscored"}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?(s|min|m|h|d|w)", re.IGNORECASE)
_UNITS = {"s": "seconds", "m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_WHOLE_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")


def parse_time(text: str, zone: tzinfo | None = None, *, bare_minutes: bool = True) -> datetime:
    """An age such as 7d, or an ISO date or time, which is in `zone` or local time unless it says otherwise.

    Without `bare_minutes`, even 6m is refused, for where taking months for minutes would do harm.
    """
    age = _AGE.fullmatch(text.strip())
    if age and (age[2] == "M" or (age[2] == "m" and not bare_minutes)):
        raise SetupError(f"{text!r} could be minutes or months. Write {age[1]}min, or {float(age[1]) * 30:g}d.")
    try:
        if age:
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2].lower()]: float(age[1])})
        given = datetime.fromisoformat(text.strip())
        return (given if given.tzinfo else given.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SetupError(
            f"{text!r} is not a time. Give an age such as 30min, 12h, 7d or 2w, or a date such as 2026-03-01T09:30."
        ) from None


def parse_period(
    since: str | None, until: str | None, zone: tzinfo | None = None
) -> tuple[datetime | None, datetime | None]:
    """Its first moment, and the first that is left out. A date as `until` ends with that day if it begins in it."""
    try:
        start, end = (None if text is None else parse_time(text, zone).astimezone(zone) for text in (since, until))
        if start and end and start.date() == end.date() and _WHOLE_DAY.fullmatch(str(until).strip()):
            end = parse_time(str(end.date() + timedelta(days=1)), zone).astimezone(zone)
    except OverflowError:
        raise SetupError("The period goes beyond the years 1 to 9999. Choose a shorter one.") from None
    if start and end and start >= end:
        raise SetupError(f"The period is empty: it begins at {start:%Y-%m-%d %H:%M} and ends at {end:%Y-%m-%d %H:%M}.")
    return start, end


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
    search: str | None = None  # in its id, tags, agents, messages, errors, and tools' names and results, in any case
    scores: tuple[ScoreCondition, ...] = ()
    finding: str | None = None  # a cause, of any rank
    tool_errors: bool = False  # a tool failed, whether or not its result was flagged
    forks: Literal["only", "none"] | None = None
    except_ids: tuple[str, ...] = ()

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
        start, end = parse_period(since or None, until or None)  # a form sends its empty fields too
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
