from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from harness.core.values import AgentSpec, ToolSpec
from harness.formats import FORMATS
from harness.formats.schemas import portable, without_absent
from harness.testing.doubles import DOUBLES


def sent(api, schema, *, strict=False):
    """The tool as a provider that accepts the request sees it."""
    wire = FORMATS[api]
    params = wire.params(AgentSpec("m", api, tools=[ToolSpec("t", "", schema, strict)]), 9)
    assert list(DOUBLES[api]().refusals(wire.body(params, [wire.user("Go.")]))) == []
    [tool] = wire.settings(params).tools
    jsonschema.Draft202012Validator.check_schema(tool.schema)
    return tool


def shape(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
BY_ID, BY_NAME = shape("key", "id", key=NUMBER, id=NUMBER), shape("key", key=TEXT, name=TEXT)


@pytest.mark.parametrize("api", FORMATS)
@pytest.mark.parametrize(
    ("schema", "valid", "required"),
    [
        ({"anyOf": [BY_ID, BY_NAME]}, [{"key": 1, "id": 1}, {"key": "a"}], ["key"]),
        ({"oneOf": [{"$ref": "#/$defs/A"}, BY_NAME], "$defs": {"A": BY_ID}}, [{"key": 1, "id": 1}], ["key"]),
        (shape(id=NUMBER, name=TEXT) | {"anyOf": [{"required": ["id"]}, {"required": ["name"]}]}, [{"id": 1}], []),
        ({"allOf": [shape("id", id=NUMBER), shape("name", name=TEXT)]}, [{"id": 1, "name": "a"}], ["id", "name"]),
        ({"$ref": "#/$defs/A", "$defs": {"A": BY_ID}}, [{"key": 1, "id": 1}], ["key", "id"]),
    ],
)
def test_a_union_at_the_root_becomes_one_object_that_takes_all_that_it_took(api, schema, valid, required):
    plain = sent(api, schema).schema
    assert (plain["type"], plain["required"]) == ("object", required)
    for arguments in valid:
        jsonschema.validate(arguments, plain)
        assert arguments.keys() <= plain["properties"].keys()


def test_older_drafts_and_bare_arrays_are_spelled_as_providers_want():
    old = shape(
        n={"minimum": 0, "exclusiveMinimum": True}, pair={"type": "array", "items": [TEXT]}, any={"type": "array"}
    )
    assert portable(old)["properties"] == {
        "n": {"exclusiveMinimum": 0},
        "pair": {"type": "array", "prefixItems": [TEXT], "items": {"anyOf": [TEXT]}},
        "any": {"type": "array", "items": {}},
    }
    assert old["properties"]["any"] == {"type": "array"}


class Filter(BaseModel):
    field: Literal["date", "name"] = "date"
    value: str | None = "any"


class Search(BaseModel):
    query: str = Field(min_length=2)
    limit: int = Field(5, ge=1, description="How many.")
    first: Filter = Field(Filter(), description="The first.")
    more: list[Filter] = []


class Tree(BaseModel):
    children: list["Tree"]


@pytest.mark.parametrize("api", ["openai", "openai-responses"])
def test_under_strict_what_is_optional_may_be_null_and_its_default_then_applies(api):
    original = Search.model_json_schema()
    tool = sent(api, original, strict=True)
    written = {"query": "ab", "limit": None, "first": None, "more": [{"field": None, "value": None}]}

    assert tool.definition["strict"]
    assert tool.schema["properties"]["limit"]["description"] == 'How many.\nAlso: {"default": 5}'
    jsonschema.validate(written, tool.schema)
    assert Search(**without_absent(written, original)) == Search(query="ab", more=[Filter(value=None)])


def test_under_strict_claude_is_told_in_words_what_it_cannot_enforce():
    tool = sent("anthropic", Search.model_json_schema(), strict=True)
    assert (tool.definition["strict"], tool.schema["required"]) == (True, ["query"])
    assert tool.schema["properties"]["query"] == {
        "type": "string",
        "title": "Query",
        "description": 'Also: {"minLength": 2}',
    }


@pytest.mark.parametrize(
    ("api", "schema", "is_strict"),
    [
        ("openai", shape(scores={"type": "object", "additionalProperties": NUMBER}), False),
        ("openai", shape(anything={}), False),
        ("openai", shape(anything=True, nothing=False), False),
        ("openai", shape(inner=shape(n=NUMBER)), True),
        ("openai", Tree.model_json_schema(), True),
        ("anthropic", Tree.model_json_schema(), False),
    ],
)
def test_strict_is_left_off_where_it_would_narrow_what_a_tool_takes(api, schema, is_strict):
    assert sent(api, schema, strict=True).definition.get("strict", False) == is_strict
