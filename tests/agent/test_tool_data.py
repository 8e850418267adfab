"""What models really send to tools, and what Python code really returns."""

import base64
import json
import sqlite3
from collections import ChainMap, deque
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest

from harness import Context, SetupError, ToolError, attach, tool
from harness.agent.outputs import as_content
from harness.agent.schemas import Given, Invalid
from harness.testing import call
from tests.scenes import replays, results, scripted

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


@dataclass
class Box:
    sizes: list[int]
    label: str = ""


def received(hint, given):
    def take(value: hint): ...

    return tool(take).signature.bind({"value": given}, Context())[1]["value"]


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (list[str], '["red", "blue"]', ["red", "blue"]),
        (list[str], "['red', 'blue']", ["red", "blue"]),
        (list[str] | None, '["1", "[2]"]', ["1", "[2]"]),
        (int | None, "null", None),
        (dict[str, list[int]], {"a": "[1]"}, {"a": [1]}),
        (tuple[str, list[int]], ["[1]", "[1]"], ("[1]", [1])),
        (list[Box], ['{"sizes": "[1, 2]", "label": "[3]"}'], [Box([1, 2], "[3]")]),
        (list[str] | str, '["red"]', '["red"]'),
        (str | None, "null", "null"),
    ],
)
def test_a_string_is_parsed_only_where_no_string_may_stand(hint, given, expected):
    assert received(hint, given) == expected


@pytest.mark.parametrize("given", ["red, blue", '{"a": 1}', "[" * 5000, "__import__('os')"])
def test_a_string_that_holds_no_list_is_still_refused(given):
    with pytest.raises(Invalid, match="valid array"):
        received(list[str], given)


def test_a_given_schema_has_its_arguments_mended_too_and_the_history_keeps_what_was_sent():
    properties = {"tags": {"$ref": "#/$defs/tags"}, "count": {"type": "integer"}, "all": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "$defs": {"tags": {"type": "array"}}}
    sent = {"tags": '["a"]', "count": "2", "all": "True"}
    agent = scripted(call("find", **sent), "Done.", tools=[tool(lambda **given: given, name="find", schema=schema)])
    run = replays(agent, agent.run("Go"))
    assert (json.loads(results(run)[0].output), run.tool_calls[0].input) == (
        {"tags": ["a"], "count": 2, "all": True},
        sent,
    )


def fits(schema, value):
    try:
        Given(schema, "it").validate(value)
    except Invalid:
        return False
    return True


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^(?<year>\d{4})$", "2026", "2026\n"),
        (r"^\d+$", "12", "١٢"),
        (r"^\p{Lu}\u{1F600}$", "É😀", "é😀"),
        (r"^(?<c>.)\k<c>[^]$", "aa\n", "ab\n"),
        (r"^[\w\_]+\-$", "a_-", "é-"),
        (r"\A(?P<python>a)\Z", "a", "AaZ"),
    ],
)
def test_patterns_are_ecmascripts(pattern, good, bad):
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    nested = draft | {"pattern": pattern, "items": {"$ref": "#"}}
    names = {"patternProperties": {pattern: {"type": "integer"}}, "additionalProperties": False}
    assert [fits(nested, [good]), fits(names, {good: 1})] == [True, True]
    assert [fits(nested, [bad]), fits(names, {bad: 1}), fits(names, {good: "one"})] == [False] * 3


def test_a_pattern_that_is_nobodys_is_a_mistake_in_set_up():
    with pytest.raises(SetupError, match="regex"):
        Given({"pattern": "(unclosed"}, "it")


class Point(msgspec.Struct):
    x: int


def sqlite_rows():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute("select 1 as id").fetchall()


class Shown:
    def __init__(self, held):
        self.held = held

    def __repr__(self):
        return f"Shown({self.held})"


@pytest.mark.parametrize("held", [np.arange(1500), {"in": [np.eye(50)]}, pd.DataFrame({"n": range(200)})])
def test_an_object_whose_text_abridges_its_data_is_an_error(held):
    with pytest.raises(ToolError, match="the text of Shown leaves out"):
        as_content([Shown(held)])


SALES = pd.DataFrame({"city": ["a", "a", "b"], "sold": [1, 2, 4]})


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (pd.DataFrame({"n": range(200)}), [{"n": n} for n in range(200)]),
        ({"values": np.arange(1500), "mean": np.float32(0.5)}, {"values": list(range(1500)), "mean": 0.5}),
        (SALES[SALES.sold > 2], [{"index": 2, "city": "b", "sold": 4}]),
        (pd.DataFrame({"sold": {2023: 5, 2024: 7}}), [{"index": 2023, "sold": 5}, {"index": 2024, "sold": 7}]),
        (pd.DataFrame({"sold": [5]}, index=range(2023, 2024)), [{"index": 2023, "sold": 5}]),
        (SimpleNamespace(values=np.arange(1500)), {"values": list(range(1500))}),
        ([Shown(np.arange(2)), Shown("wait...")], ["Shown([0 1])", "Shown(wait...)"]),
        (SALES.groupby("city").sum(), [{"city": "a", "sold": 3}, {"city": "b", "sold": 4}]),
        (SALES.groupby("city").sold.sum(), {"a": 3, "b": 4}),
        (SALES.sold, [1, 2, 4]),
        (SALES[["sold", "sold"]].head(1), {"columns": ["sold", "sold"], "rows": [[1, 1]]}),
        (
            pd.DataFrame({"x": [0.5, None], "day": pd.to_datetime(["2026-01-02", None])}),
            [{"x": 0.5, "day": "2026-01-02T00:00:00"}, {"x": None, "day": None}],
        ),
        (np.array(["2026-01-02"], "datetime64[ns]"), ["2026-01-02T00:00:00.000000000"]),
        ({np.int64(1): pd.NA, "when": pd.NaT}, {"1": None, "when": None}),
        ([range(2), deque([1]), ChainMap({"a": 1}), {"a": 1}.keys()], [[0, 1], [1], {"a": 1}, ["a"]]),
        ([*sqlite_rows(), Point(1), Fraction(1, 3)], [{"id": 1}, {"x": 1}, "1/3"]),
    ],
)
def test_data_is_sent_whole_as_json(returned, expected):
    assert json.loads(as_content(returned)) == expected


class Order:
    pass


@pytest.mark.parametrize(("returned", "named"), [({"order": Order()}, "Order"), (PNG, "bytes"), (len, "builtin")])
def test_what_cannot_be_sent_is_an_error_that_names_the_type(returned, named):
    with pytest.raises(ToolError, match=f"The tool ran, but .*{named}"):
        as_content(returned)


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("photo.jpg", PNG, ("image", "image/png")),
        ("photo", b"\xff\xd8\xff\xe0", ("image", "image/jpeg")),
        ("photo.PNG", b"RIFF\n\0\0\0WEBPVP8 ", ("image", "image/webp")),
        ("notes.txt", b"%PDF-1.7\n\xe2", ("document", "application/pdf")),
        ("report.pdf", b"<html>Not found</html>", ("document", "text/plain")),
        ("list.gif", b"GIFTS to buy", ("document", "text/plain")),
    ],
)
def test_a_file_is_what_its_bytes_say(name, data, expected, tmp_path):
    (tmp_path / name).write_bytes(data)
    block = attach(tmp_path / name)
    assert (block["type"], block["source"]["media_type"]) == expected


@pytest.mark.parametrize("data", [b"\0\0\0\x18ftypheic", "text".encode("utf-16-le"), "é".encode("cp1252")])
def test_a_file_of_another_type_is_refused_whatever_its_name(data, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(data)
    with pytest.raises(SetupError, match="is not PNG, JPEG"):
        attach(tmp_path / "photo.jpg")


def test_a_returned_image_gets_its_real_type():
    source = {"type": "base64", "media_type": "image/jpeg", "data": base64.b64encode(PNG).decode()}
    assert as_content({"type": "image", "source": source})[0]["source"]["media_type"] == "image/png"


@pytest.mark.parametrize("api", ["openai", "openai-responses"])
def test_under_strict_a_null_leaves_the_default_in_place(api):
    @tool(strict=True)
    def find(query: str, limit: int = 5, after: int | None = 3):
        return [limit, after]

    run = scripted(call("find", query="q", limit=None, after=None), "Done.", api=api, tools=[find]).run("Go")
    assert results(run)[0].output == "[5, null]"


def test_a_schema_with_choices_at_its_root_is_still_what_validates():
    choices = [{"type": "object", "properties": {name: {"type": "integer"}}, "required": [name]} for name in "ab"]
    pick = tool(lambda **given: "Picked.", name="pick", schema={"anyOf": choices})
    run = scripted(call("pick"), call("pick", b=1), "Done.", tools=[pick]).run("Go")
    assert [result.error for result in results(run)] == ["invalid_input", None]
