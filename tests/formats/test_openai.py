"""How compatible servers bend Chat Completions."""

import pytest

from harness.core.values import Tokens
from harness.formats import FORMATS
from harness.providers.response import Response
from tests.formats.reading import events, read, turn_of
from tests.formats.samples.openai import HEAD, chunk


def piece(index, call_id, name, arguments):
    given = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    return chunk(tool_calls=[{key: value for key, value in given.items() if value is not None}])


ONE = [("a", "find", {"n": 1})]
TWO = [*ONE, ("b", "find", {"n": 2})]
BENT = {
    "a new id on each chunk": ([(0, "a", "find", ""), (0, "b", None, '{"n"'), (0, "c", "", ":1}")], ONE),
    "a new id and the name on each chunk": ([(0, "a", "find", '{"n"'), (0, "b", "find", ":1}")], ONE),
    "the id and the name on each chunk": ([(0, "a", "find", '{"n"'), (0, "a", "find", ":1}")], ONE),
    "a new index on each chunk": ([(0, "a", "find", ""), (1, None, None, '{"n"'), (2, None, None, ":1}")], ONE),
    "the name in pieces": ([(0, "a", "fi", ""), (0, None, "nd", ""), (0, None, None, '{"n":1}')], ONE),
    "the name last": ([(0, "a", None, '{"n":1}'), (0, None, "find", None)], ONE),
    "all so far on each chunk": ([(0, "a", "find", '{"'), (0, None, None, '{"n"'), (0, None, None, '{"n":1}')], ONE),
    "the whole again at the end": (
        [(0, "a", "find", '{"n"'), (0, None, None, ":1}"), (0, "a", "find", '{"n":1}')],
        ONE,
    ),
    "an empty object first": ([(0, "a", "find", "{}"), (0, None, None, '{"n":1}')], ONE),
    "an object for arguments": ([(0, "a", "find", {"n": 1})], ONE),
    "every call at index 0": ([(0, "a", "find", '{"n":1}'), (0, "b", "find", '{"n"'), (0, None, None, ":2}")], TWO),
    "no index": ([(None, "a", "find", '{"n":1}'), (None, "b", "find", '{"n"'), (None, None, None, ":2}")], TWO),
    "no index, interleaved": (
        [(None, "a", "find", '{"n"'), (None, "b", "find", '{"n":2}'), (None, "a", None, ":1}")],
        TWO,
    ),
    "one id for every call": (
        [(0, "a", "find", '{"n":1}'), (1, "a", "find", '{"n":2}')],
        [*ONE, ("call_2", "find", {"n": 2})],
    ),
    "no id, at index 0": ([(0, None, "f", "{}"), (0, None, "f", "{}")], [("call_1", "f", {}), ("call_2", "f", {})]),
    "no arguments, at index 0": ([(0, "a", "f", ""), (0, "b", "g", "")], [("a", "f", {}), ("b", "g", {})]),
    "two calls with one id and index": (
        [(0, "a", "find", '{"n":1}'), (0, "a", "find", '{"n"'), (0, None, None, ":2}")],
        [*ONE, ("call_2", "find", {"n": 2})],
    ),
    "an empty object last": ([(0, "a", "find", '{"n":1}'), (0, None, None, "{}")], ONE),
    "an empty object, then pieces": ([(0, "a", "find", "{}"), (0, None, None, '{"n"'), (0, None, None, ":1}")], ONE),
    "a new id and the name on empty chunks too": (
        [(0, "a", "find", ""), (0, "b", "find", '{"n"'), (0, "c", "find", ":1}"), (0, "d", "find", "")],
        ONE,
    ),
    "all so far, in two chunks": ([(0, "a", "find", '{"n":'), (0, None, None, '{"n":1}')], ONE),
    "a whole object with more each time": (
        [(0, "a", "f", '{"n":1}'), (0, "a", "f", '{"n":1,"m":2}')],
        [("a", "f", {"n": 1, "m": 2})],
    ),
    "broken after an empty object": ([(0, "a", "f", "{}"), (0, None, None, '{"n":')], [("a", "f", None)]),
    "not bent: an object in an object": (
        [(0, "a", "f", '{"n":'), (0, None, None, '{"n":1}'), (0, None, None, "}")],
        [("a", "f", {"n": {"n": 1}})],
    ),
}


@pytest.mark.parametrize("name", BENT)
def test_bent_streams_give_the_calls_that_were_meant(name):
    pieces, meant = BENT[name]
    result = read("openai", events(*(piece(*each) for each in pieces), chunk("stop")))
    assert [(call.id, call.name, call.input) for call in turn_of("openai", result).calls] == meant


def test_a_stream_may_hold_the_whole_message_in_one_chunk():
    whole = HEAD | {"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}]}
    assert turn_of("openai", read("openai", events(whole))).text == "Hi."
    assert turn_of("openai", read("openai", events(chunk(content="Hi."), whole))).text == "Hi."


def test_a_stream_is_read_even_if_its_content_type_says_json():
    response = Response(FORMATS["openai"])
    response.begin(200, {"content-type": "application/json"})
    response.feed(events(chunk("stop", content="Hi.")))
    assert turn_of("openai", response.result("id")).text == "Hi."


def test_the_older_function_call_is_a_call_with_a_result():
    asked = chunk(function_call={"name": "find", "arguments": '{"n"'}), chunk(function_call={"arguments": ":1}"})
    turn = turn_of("openai", read("openai", events(*asked, chunk("function_call"))))
    [answer] = FORMATS["openai"].parts({"role": "function", "name": "find", "content": "One."})
    assert (turn.stop, turn.calls[0].name, turn.calls[0].input) == ("tool_use", "find", {"n": 1})
    assert (answer.call_name, answer.result.output) == ("find", "One.")


def counted(prompt, completion, total=None, **more):
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total} | more


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        (counted(35, 12, 109), Tokens(35, output=74)),
        (counted(35, None, 109), Tokens(35, output=74)),
        (counted(35, 12, completion_tokens_details={"reasoning_tokens": 62}), Tokens(35, output=74)),
        (counted(35, 74, 109, completion_tokens_details={"reasoning_tokens": 62}), Tokens(35, output=74)),
        (counted(35, 12, 0), Tokens(35, output=12)),
        (counted(35, 12, 47, prompt_cache_hit_tokens=30), Tokens(5, 30, output=12)),
        (counted(35, 12, 47, cached_tokens=30), Tokens(5, 30, output=12)),
        (counted(35, 12, 47, cache_read_input_tokens=20, cache_creation_input_tokens=10), Tokens(5, 20, 10, 12)),
        (counted(5, 12, 17, cache_read_input_tokens=30), Tokens(5, 30, output=12)),
        (counted(5, 12, 47, cache_read_input_tokens=30), Tokens(5, 30, output=12)),
        ({"input_tokens": 35, "output_tokens": 12}, Tokens(35, output=12)),
    ],
)
def test_usage_is_billed_however_it_is_counted(usage, billed):
    assert read("openai", events(chunk("stop", content="Hi.") | {"usage": usage})).tokens == billed


@pytest.mark.parametrize(
    "ending",
    [
        [chunk("stop") | {"x_groq": {"usage": counted(35, 12)}}],
        [HEAD | {"choices": [{"finish_reason": "stop", "usage": counted(35, 12)}]}],
        [chunk("stop") | {"usage": counted(35, 12)}, HEAD | {"usage": counted(0, 0, 0)}],
    ],
)
def test_usage_is_found_wherever_it_is_put(ending):
    assert read("openai", events(chunk(content="Hi."), *ending)).tokens == Tokens(35, output=12)


@pytest.mark.parametrize(
    ("stated", "usd"),
    [
        ({"cost": 0.0135}, 0.0135),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.0135}}, 0.0135),
        ({"estimated_cost": 0.0135}, 0.0135),
        ({"cost_in_usd_ticks": 135_000_000}, 0.0135),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        ({"cost": 0.5, "is_byok": True}, None),
        ({"cost": -1}, None),
        ({"cost": "a lot"}, None),
        ({}, None),
    ],
)
def test_a_gateways_own_price_is_kept_in_any_format(stated, usd):
    for api in ("anthropic", "openai", "openai-responses"):
        [charge] = FORMATS[api].charges({}, {"usage": {"input_tokens": 1, "output_tokens": 1} | stated})
        assert charge.stated_usd == usd
