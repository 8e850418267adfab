import asyncio
import enum
import sqlite3
import threading
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from harness import Context, SetupError, ToolError, tool
from harness.testing import call
from tests.scenes import events, outcome, replays, requests, results, scripted


class Unit(enum.Enum):
    C = "celsius"
    F = "fahrenheit"


class Place(BaseModel):
    title: str
    near: list["Place"] = []


def result_of(function, /, **given):
    agent = scripted(
        call(tool(function).name if not hasattr(function, "name") else function.name, **given),
        "Done.",
        tools=[function],
    )
    return results(replays(agent, agent.run("Go")))[-1]


@tool
def forecast(city: str, unit: Unit = Unit.C, days: Annotated[int, Field(ge=1)] = 1, when: Literal["am", "pm"] = "am"):
    """The weather to come.

    It is made up.

    Args:
        city: Its English name.
    """
    return f"{city} {unit.name} {days} {when}"


def test_the_schema_comes_from_hints_and_the_docstring():
    schema = forecast.spec.schema
    assert forecast.spec.description == "The weather to come.\n\nIt is made up."
    assert (schema["required"], schema["additionalProperties"]) == (["city"], False)
    assert schema["properties"] == {
        "city": {"type": "string", "description": "Its English name."},
        "unit": {"type": "string", "enum": ["celsius", "fahrenheit"], "default": "celsius"},
        "days": {"type": "integer", "minimum": 1, "default": 1},
        "when": {"type": "string", "enum": ["am", "pm"], "default": "am"},
    }
    assert forecast("Oslo") == "Oslo C 1 am"


def test_input_arrives_as_its_types():
    def visit(place: Place, /, on: date, schema: str, _id: int) -> str:
        return f"{place.near[0].title} {on:%A} {schema} {_id}"

    place = {"title": "a", "near": [{"title": "b"}]}
    assert result_of(visit, place=place, on="2026-01-01", schema="s", _id=2).output == "b Thursday s 2"
    assert result_of(visit, place=place | {"x": 1}, on="2026-01-01", schema="s", _id=2).error == "invalid_input"
    assert "title" in tool(visit).spec.schema["$defs"]["Place"]["properties"]


@pytest.mark.parametrize(
    ("given", "named"),
    [({}, "city: Field required"), ({"city": "x", "unit": "kelvin"}, "unit"), ({"city": "x", "hour": 3}, "hour")],
)
def test_bad_input_goes_back_to_the_model(given, named):
    result = result_of(forecast, **given)
    assert (result.error, named in result.output) == ("invalid_input", True)


def test_a_json_schema_can_be_given():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    double = tool(lambda **given: given["n"] * 2, name="double", schema=schema)
    assert result_of(double, n=2).output == "4"
    assert "'two' is not of type 'integer'" in result_of(double, n="two").output
    with pytest.raises(SetupError, match="JSON Schema of the tool 'bad' is invalid"):
        scripted(tools=[tool(print, name="bad", schema={"type": "object", "required": 3})])


def test_methods_partials_and_callable_objects_are_tools():
    class Shop:
        stock = 3

        @tool
        def count(self, item: str) -> str:
            return f"{self.stock} {item}"

        async def __call__(self, item: str) -> str:
            return item

    def greet(greeting: str, name: str) -> str:
        return f"{greeting} {name}"

    assert result_of(Shop().count, item="hats").output == "3 hats"
    assert result_of(tool(Shop(), name="shop"), item="hats").output == "hats"
    assert result_of(partial(greet, greeting="Hi"), name="Al").output == "Hi Al"


@dataclass
class Point:
    x: float


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


@pytest.mark.parametrize(
    ("returned", "sent"),
    [
        (None, "null"),
        ("", ""),
        ({"城市": date(2026, 1, 2), "at": Point(1.5)}, '{"城市": "2026-01-02", "at": {"x": 1.5}}'),
        ([{"type": "text", "text": "a row", "id": 1}], '[{"type": "text", "text": "a row", "id": 1}]'),
        (["A chart:", IMAGE], [{"type": "text", "text": "A chart:"}, IMAGE]),
        ("half \ud83d", "half \ufffd"),
    ],
)
def test_what_a_tool_returns_becomes_content(returned, sent):
    assert result_of(tool(lambda: returned, name="give")).output == sent


@pytest.mark.parametrize("error", [KeyError("k"), SystemExit(3), StopIteration(), TimeoutError("its own")])
def test_an_exception_goes_to_the_model_and_its_traceback_to_the_cassette(error):
    def broken():
        raise error

    agent = scripted(call("broken"), "Sorry.", tools=[broken])
    run = agent.run("Go")
    [result] = results(run)
    assert (run.status, result.error) == ("completed", "exception")
    assert type(error).__name__ in result.output
    assert "raise error" in result.traceback
    assert "raise error" not in str(requests(agent))


def test_an_unknown_tool_is_an_error_that_lists_the_known_ones():
    [result] = results(scripted(call("ecko"), "Done.").run("Go"))
    assert (result.error, "The tools are: echo" in result.output) == ("unknown_tool", True)


def test_a_timeout_ends_the_wait_for_sync_and_async_tools():
    never = threading.Event()

    async def sleep():
        await asyncio.sleep(30)

    assert result_of(tool(lambda: never.wait(30), name="block", timeout=0.02)).error == "timeout"
    assert result_of(tool(sleep, timeout=0.02)).error == "timeout"
    never.set()


@pytest.mark.parametrize(
    ("error", "options", "attempts"),
    [
        (ToolError("busy", kind="rate_limit", retryable=True), {"retries": 1}, 2),
        (ToolError("busy", retryable=True), {}, 1),
        (ToolError("wrong"), {"retries": 1}, 1),
        (None, {"retries": 1, "timeout": 0.01}, 1),
        (None, {"retries": 1, "timeout": 0.01, "idempotent": True}, 2),
    ],
)
def test_a_tool_is_tried_again_only_where_that_is_safe(error, options, attempts):
    async def flaky():
        if error:
            raise error
        await asyncio.sleep(30)

    agent = scripted(call("flaky"), "Done.", tools=[tool(flaky, **options)])
    run = replays(agent, agent.run("Go"))
    assert len(events(run, "tool_started")) == attempts
    assert results(run)[-1].error == (error.kind if error else "timeout")


def test_a_fatal_error_fails_the_run():
    def pay():
        raise ToolError("The account is closed.", fatal=True)

    agent = scripted(call("pay"), "Unreached.", tools=[pay])
    run = replays(agent, agent.run("Go"))
    assert (outcome(run), len(requests(agent))) == (("failed", "tool_fatal"), 1)


def test_long_output_is_cut_visibly_and_keeps_its_end():
    result = result_of(tool(lambda: "a" * 1000 + "the end", name="dump", max_chars=100))
    assert result.cut_from == 1007
    assert result.output == "a" * 80 + "\n[… 907 of 1,007 characters were cut here …]\n" + "a" * 13 + "the end"


def test_a_tool_that_changes_its_input_leaves_the_history_alone():
    sorting = tool(lambda numbers: numbers.sort(), name="sort", schema={"type": "object"})
    agent = scripted(call("sort", numbers=[3, 1]), "Done.", tools=[sorting])
    replays(agent, agent.run("Go"))
    assert requests(agent)[1]["messages"][1]["content"][0]["input"] == {"numbers": [3, 1]}


def test_a_read_only_tool_is_idempotent_and_recorded_as_read_only():
    look = tool(lambda: "Here.", name="look", read_only=True)
    [configured] = events(scripted("Done.", tools=[look]).run("Go"), "agent_configured")
    assert (look.idempotent, configured.spec.tools[0].read_only) == (True, True)


@pytest.mark.parametrize(
    ("hint", "takes_context", "needs_deps"),
    [
        (Context[Place], True, True),
        (Context[dict[str, Any]] | None, True, True),
        (Context, True, False),
        (Context[Any], True, False),
        (Context[Place | None], True, False),
        (str, False, False),
    ],
)
def test_a_tool_knows_whether_it_needs_deps(hint, takes_context, needs_deps):
    def look(given: hint): ...

    assert (tool(look).signature.takes_context, tool(look).signature.needs_deps) == (takes_context, needs_deps)


def rows_of_a_cursor():
    return (row for (row,) in sqlite3.connect(":memory:").execute("VALUES ('a'), ('b')"))


def pieces():
    yield from "ab"


async def async_pieces():
    for piece in "ab":
        yield piece


async def returns_pieces():
    return pieces()


@pytest.mark.parametrize("function", [pieces, async_pieces, returns_pieces, rows_of_a_cursor])
def test_a_generator_gives_the_list_of_its_pieces(function):
    assert result_of(function).output == '["a", "b"]'


def test_a_generator_fails_times_out_and_is_stopped_as_any_tool_is():
    released = threading.Event()

    def breaks():
        yield "a"
        raise ToolError("No more.", kind="not_found")

    def hangs():
        yield released.wait(30)

    async def endless():
        while True:
            yield 1

    assert result_of(breaks).error == "not_found"
    assert result_of(tool(hangs, timeout=0.05)).error == "timeout"
    released.set()
    assert "more than 100,000 pieces" in result_of(endless).output
