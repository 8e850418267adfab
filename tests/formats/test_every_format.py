"""What holds in every format, on samples of our own."""

import json
import random
import re

import pytest

from harness.core.history import History
from harness.core.values import Tokens
from harness.formats import FORMATS, Format, field_kind, format_of_call
from harness.formats.base import Citation, Source
from harness.formats.request import NO_QUIRKS, parse_raw
from harness.formats.translate import adopt, translate
from harness.testing.doubles import DOUBLES
from harness.traffic.responses import serve
from tests.formats.reading import read, turn_of
from tests.formats.samples import anthropic, gemini, openai, responses

SAMPLES = {"anthropic": anthropic, "openai": openai, "openai-responses": responses, "gemini": gemini}
pytestmark = pytest.mark.parametrize("api", FORMATS)


def split(api):
    request = FORMATS[api].split_request(json.dumps(SAMPLES[api].REQUEST).encode(), SAMPLES[api].URL)
    return request.params, [parse_raw(message) for message in request.messages]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def said(api, messages):
    parts = [part for message in messages for part in FORMATS[api].parts(message)]
    return [
        (p.call.name, p.call.input) if p.call else p.block["source"]["data"] if p.kind == "media" else p.text
        for p in parts
    ]


def test_a_request_is_recognised_split_and_joined_again(api):
    wire, sample = FORMATS[api], SAMPLES[api]
    assert (format_of_call("POST", sample.URL), format_of_call("GET", sample.URL)) == (wire, None)
    params, messages = split(api)
    assert wire.body(params, messages) == sample.REQUEST
    assert [wire.role(message) == "assistant" for message in messages] == [False, True, False]
    assert said(api, messages) == ["Where is this?", "aW1hZ2U/", "A fjord.", ("weather", {"city": "Oslo"}), "Cold."]
    assert json.loads(wire.encode(params, History.of(messages))) == wire.body(params, messages, NO_QUIRKS)

    settings = wire.settings(params)
    assert (settings.model, settings.stream, settings.system_text) == ("m", True, "Be brief.")
    assert settings.sampling == {"max_tokens": 50, "temperature": 0.5}
    assert [(tool.description, tool.schema) for tool in settings.tools] == [
        ("Look it up.", {"type": "object"}),
        ("", None),
    ]


@pytest.mark.parametrize(("name", "size"), [("WHOLE", None), ("STREAM", None), ("STREAM", 1)])
def test_a_reply_reads_alike_however_it_comes(api, name, size):
    wire, deltas = FORMATS[api], {"text": "", "thinking": ""}
    result = read(
        api,
        getattr(SAMPLES[api], name),
        size=size,
        on_delta=lambda kind, text: deltas.update({kind: deltas[kind] + text}),
    )
    turn, receipt = turn_of(api, result), wire.receipt(result.envelope)

    assert (result.model, receipt.id, receipt.thinking_tokens) == ("m-1", "r1", 7)
    assert result.tokens == Tokens(input=100, cache_read=20, output=30)
    assert (turn.stop, turn.text) == ("tool_use", "Zürich is warm. Checking.")
    assert [(call.name, call.input) for call in turn.calls] == [("weather", {"city": "Bern"}), ("weather", {})]
    assert len({call.id for call in turn.calls} - {""}) == 2
    assert "OPAQUE" in json.dumps(turn.message)
    assert not re.search(r'(ignature|content|data)": "OPAQUE', json.dumps(wire.without_thinking(turn.message)))
    if name == "STREAM":
        assert deltas == {"text": turn.text, "thinking": "Search first."}
        assert result.ttft_ms is not None

    thinking, search, answer, *_ = wire.readable_parts(result.message, result.envelope)
    assert (thinking.kind, thinking.text, answer.text) == ("thinking", "Search first.", turn.text)
    page = Source("Zürich", "https://example.com/z")
    assert (search.server.name, search.server.query, search.server.sources) == ("web_search", "zürich", [page])
    assert [Citation(Source(c.source.title, c.source.url), c.end) for c in answer.citations] == [Citation(page, 15)]
    assert result.charges[0].searches == (0 if api == "openai" else 1)


def test_a_reply_that_is_served_again_reads_the_same(api):
    wire, first = FORMATS[api], read(api, SAMPLES[api].STREAM)
    body = wire.join(first.message, first.envelope)
    for again in (read(api, b"".join(wire.frames(body))), read(api, json.loads(wire.unstreamed(body)))):
        assert (again.message, again.charges, again.stop_reason) == (first.message, first.charges, first.stop_reason)


def test_a_call_that_was_cut_off_has_no_input(api):
    turn = turn_of(api, read(api, SAMPLES[api].CUT_OFF_CALL))
    assert (turn.stop, turn.calls[0].input) == ("max_tokens", None)
    assert "Be" in turn.calls[0].raw_input
    assert said(api, [turn.message]) == [("weather", {})]


def test_an_error_in_a_stream_keeps_what_came_and_is_served_again(api):
    first = read(api, SAMPLES[api].ERROR_IN_STREAM)
    again = read(api, serve(api, first, stream=True).body)
    for result in (first, again):
        assert (result.failure.message, result.failure.retryable, turn_of(api, result).text) == ("Busy.", True, "Zür")


def test_a_stream_that_ends_before_its_stop_reason_is_no_reply(api):
    stream = SAMPLES[api].STREAM
    last = re.search(rb'"stop_reason"|"finish_reason": "|response.completed|"finishReason"', stream).start()
    for length in range(1, last, 53):
        assert read(api, stream[:length]).failure.kind == "incomplete_stream"


def test_refusals_and_overflows_are_known_for_what_they_are(api):
    turn = turn_of(api, read(api, SAMPLES[api].REFUSAL))
    assert (turn.stop, turn.message) == ("refusal", None)
    failure = read(api, SAMPLES[api].OVERFLOW, 400).failure
    assert (failure.overflow, failure.retryable, failure.billed) == (True, False, False)
    assert read(api, {"hello": "world"}).failure.kind == "bad_reply"


def test_signatures_are_opaque_to_masks_and_text_is_not(api):
    found = places([SAMPLES[api].REQUEST, SAMPLES[api].WHOLE])
    opaque = {holder[key] for holder, key in found if isinstance(key, str) and field_kind(holder, key) == "opaque"}
    assert {"OPAQUE"} <= opaque <= {"OPAQUE", "aW1hZ2U/", "aW1hZ2U_"}


def test_results_can_be_edited_in_place(api):
    _, messages = split(api)
    edited = [FORMATS[api].edit_results(message, lambda output: output.upper()) for message in messages]
    assert said(api, edited) == [*said(api, messages)[:-1], "COLD."]


@pytest.mark.parametrize("target", FORMATS)
def test_a_history_moves_to_any_provider_with_nothing_that_was_the_last_ones_own(api, target):
    source, wire = FORMATS[api], FORMATS[target]
    history = translate(History.of(split(api)[1]), source, wire, moved=True)
    body = json.loads(wire.encode({"model": "m"}, history))

    assert said(target, history.messages()) == ["Where is this?", "aW1hZ2U/", ("weather", {"city": "Oslo"}), "Cold."]
    assert not re.search("OPAQUE|fjord", json.dumps(body))
    assert list(DOUBLES[target]().refusals(body)) == []
    if target != api:
        assert adopt(source.unfold(split(api)[1]), wire) == history


def test_the_reading_half_alone_reads_a_call_and_carries_its_history_to_a_provider(api):
    sample, reader = SAMPLES[api], type(FORMATS[api]).__base__()
    assert not isinstance(reader, Format)

    request = reader.split_request(json.dumps(sample.REQUEST).encode(), sample.URL)
    assert reader.settings(request.params).system_text == "Be brief."
    history = translate(History.of(map(parse_raw, request.messages)), reader, FORMATS["openai"])
    assert said("openai", history.messages()) == ["Where is this?", "aW1hZ2U/", ("weather", {"city": "Oslo"}), "Cold."]

    message, envelope = reader.split(sample.WHOLE)
    result = read(api, sample.WHOLE)
    assert (reader.turn(message, envelope), reader.charges(message, envelope)) == (turn_of(api, result), result.charges)
    assert reader.readable_parts(message, envelope) == FORMATS[api].readable_parts(message, envelope)


def test_a_history_of_plain_text_is_adopted(api):
    history = adopt([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}], FORMATS[api])
    assert [(p.role, p.text) for m in history.messages() for p in FORMATS[api].parts(m)] == [
        ("user", "Hi."),
        ("assistant", "Hello."),
    ]


JUNK = [None, True, -1, 1e99, "", "x", "\ud800", [], {}, [None], [[]], {"type": []}, [{"index": {}}]]


def damaged(value, chance):
    copy = json.loads(json.dumps(value))
    holder, key = chance.choice(list(places(copy)))
    holder[key] = chance.choice(JUNK)
    return copy


def test_no_damage_to_a_response_makes_a_reader_raise(api):
    wire, chance = FORMATS[api], random.Random(1)
    lines = SAMPLES[api].STREAM.split(b"\n")
    for _ in range(400):
        at = chance.choice([number for number, line in enumerate(lines) if line.startswith(b"data: {")])
        line = b"data: " + json.dumps(damaged(json.loads(lines[at][5:]), chance)).encode()
        for body in (b"\n".join([*lines[:at], line, *lines[at + 1 :]]), damaged(SAMPLES[api].WHOLE, chance)):
            result = read(api, body)
            assert result.type in ("model_replied", "model_failed")
            assert all(isinstance(part.text, str) for part in wire.readable_parts(result.message, result.envelope))
            wire.encode({}, History.of(filter(None, [turn_of(api, result).message])))


def test_damage_to_a_request_is_refused_or_read(api):
    wire, chance, read_whole = FORMATS[api], random.Random(1), 0
    for _ in range(400):
        try:
            request = wire.split_request(json.dumps(damaged(SAMPLES[api].REQUEST, chance)).encode(), SAMPLES[api].URL)
        except ValueError:
            continue
        wire.settings(request.params)
        for message in filter(lambda each: isinstance(each, dict), map(parse_raw, request.messages)):
            wire.readable_parts(message), wire.comparable(message)
        read_whole += 1
    assert read_whole > 300
