"""What `harness.recorded` gives back is what the function gave, or else it says that it cannot."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

import harness
from harness.traffic.proxy.startup.harness_startup.values import Codec, described


class State(Enum):
    OPEN = "open"


class Line(BaseModel):
    price: Decimal = Field(alias="Price")
    state: State = State.OPEN


class Point(NamedTuple):
    x: int


@dataclass(frozen=True, slots=True)
class Order:
    lines: list[Line]
    at: Point | None


class RefusedError(Exception):
    def __init__(self, code):
        super().__init__(f"Refused with {code}.")
        self.code = code


VALUES = [
    {"$type": "date", "value": [None, True, 1.0, 2**70]},
    {1: (b"\xff", frozenset({2})), None: float("inf")},
    [date(2026, 1, 2), datetime(2026, 1, 2, tzinfo=UTC), timedelta(days=1, microseconds=1), UUID(int=1), Path("a")],
    Order([Line(Price="1.50", state=State.OPEN)], Point(1)),
    KeyError("cap"),
    FileNotFoundError(2, "No such file", "a.txt"),
    RefusedError(4),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_known_type_comes_back_through_json(value):
    codec = Codec([Order | None, RefusedError])
    again = codec.decode(json.loads(json.dumps(codec.encode(value), allow_nan=False)))
    assert (repr(again), str(again)) == (repr(value), str(value))


@pytest.mark.parametrize("value", [Point(1), RefusedError(4), iter(()), "\ud800", (loop := []).append(loop) or loop])
def test_anything_else_is_refused(value):
    with pytest.raises((TypeError, ValueError)):
        Codec().encode(value)


def test_types_of_one_name_stay_apart_and_a_type_may_move():
    ours, theirs, moved = (type("Order", (Exception,), {"__module__": name}) for name in ("shop", "mcp", "models"))
    data = Codec([ours, theirs]).encode([ours(), theirs()])
    assert [type(each) for each in Codec([theirs, ours]).decode(data)] == [ours, theirs]
    assert type(Codec([moved]).decode(data[0])) is moved


def test_a_cassette_cannot_name_a_type_of_its_own():
    with pytest.raises(TypeError, match="Popen is not a known type"):
        Codec().decode({"$type": "Popen", "value": ["true"]})


def test_an_input_is_the_same_in_every_run():
    given = {"db": object(), "tags": {"b", "a"}, "order": Order([], None), "on": date(2026, 1, 2)}
    assert described(given) == {
        "db": "<object>",
        "tags": ["a", "b"],
        "order": {"lines": [], "at": None},
        "on": "2026-01-02",
    }


def test_a_generator_is_refused_since_its_body_would_run_unrecorded():
    def refunds():
        yield 7

    async def later_refunds():
        yield 7

    for function in (refunds, later_refunds):
        with pytest.raises(TypeError, match="refunds is a generator"):
            harness.recorded(function)
