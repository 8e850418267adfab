"""What is said of a run afterwards: scores, with the rules by which they become one value, and tags."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mean
from typing import Annotated

from msgspec import Meta, Struct

from harness.core.errors import SetupError
from harness.events import Address, RunId, Time

MAX_VALUE = 1e100  # so that sums and variances stay finite


class ScoreRecord(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="score"):
    """One line of a scores file. Its fields are part of that format: add to them, and never rename or remove."""

    run_id: RunId = ""
    name: str
    value: Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)] | None = None  # None if scoring was tried and failed
    passed: bool | None = None
    comment: str = ""  # without a value, why there is none
    who: str | None = None
    at: Address = ""  # the step or call that it is about
    at_run_id: RunId = ""  # the earlier turn that `at` is in, for a score of a whole conversation
    label: str = ""  # the kind of failure, in a few words
    judge_run_id: str | None = None  # the run of the model that gave this score
    withdrawn: bool = False  # the scorer takes back their earlier record, and gives none in its place
    time: Time = 0.0


class TagRecord(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="tag"):
    """The other kind of line, under the same rule."""

    run_id: RunId = ""
    name: str
    value: str | None = None  # None takes the tag off
    time: Time = 0.0


Annotation = ScoreRecord | TagRecord


@dataclass(frozen=True)
class RunScore:
    """A run's result under one name."""

    name: str
    value: float | None  # the mean of `records`, or None if the run is unscored
    passed: bool | None  # False if any of them says so, and True if all do
    records: list[ScoreRecord]  # each scorer's latest, oldest first
    unscored: str | None = None  # why there is no value

    @property
    def comment(self) -> str:
        """The latest one, and of a failed score the latest from a scorer who failed it."""
        agreeing = [record for record in self.records if self.passed is not False or record.passed is False]
        return next((record.comment for record in reversed(agreeing) if record.comment), "")

    @property
    def model_labelled(self) -> bool:
        return any(record.judge_run_id for record in self.records)


def combine(records: Iterable[ScoreRecord]) -> dict[str, RunScore]:
    """One run's results by name. A scorer's later record replaces their earlier one."""
    latest: dict[str, dict[str | None, ScoreRecord]] = {}
    for record in sorted(records, key=lambda record: record.time):
        by_scorer = latest.setdefault(record.name, {})
        by_scorer.pop(record.who, None)
        if not record.withdrawn:
            by_scorer[record.who] = record
    return {name: _result(name, list(latest[name].values())) for name in sorted(latest) if latest[name]}


def _result(name: str, latest: list[ScoreRecord]) -> RunScore:
    given = [record for record in latest if record.value is not None]
    if not given:
        return RunScore(name, None, None, [], unscored=latest[-1].comment)
    verdicts = {record.passed for record in given}
    passed = False if False in verdicts else None if None in verdicts else True
    return RunScore(name, mean(record.value or 0.0 for record in given), passed, given)


def value_and_verdict(name: str, value: object, passed: bool | None = None) -> tuple[float, bool | None]:
    """What a scorer gave, as a record's `value` and `passed`."""
    value, verdict = _plain(value), _plain(passed)
    if not isinstance(verdict, bool | None):
        raise SetupError(f"passed= of the score {name!r} must be True, False or None, not {passed!r:.60}.")
    if isinstance(value, bool):
        if verdict not in (None, value):
            raise SetupError(f"The score {name!r} is {value}, which contradicts passed={verdict}.")
        return float(value), value
    if not isinstance(value, numbers.Number) or isinstance(value, complex):
        raise SetupError(f"The score {name!r} must be a number, True or False, not {value!r:.60}.")
    try:
        number = float(value)  # type: ignore[arg-type]
    except (OverflowError, ValueError):
        number = math.nan
    if not abs(number) <= MAX_VALUE:
        raise SetupError(f"The score {name!r} must be a finite number, within ±{MAX_VALUE:g}, not {number}.")
    return number, verdict


def _plain(value: object) -> object:
    """numpy's booleans are neither `bool` nor numbers."""
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value
