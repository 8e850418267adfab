import json

import pytest

from harness.formats import FORMATS, format_of_call
from tests.formats.reading import events, read, turn_of
from tests.formats.samples.gemini import WHOLE, chunk

FORMAT = FORMATS["gemini"]


@pytest.mark.parametrize(
    ("before", "path", "model", "stream"),
    [
        ("/v1beta", "/models/gemini-3:generateContent", "gemini-3", False),
        (
            "/v1/projects/p/locations/global/publishers/google",
            "/models/g@001:streamGenerateContent?alt=sse",
            "g@001",
            True,
        ),
        ("/v1beta", "/tunedModels/mine:generateContent", "tunedModels/mine", False),
        ("/v1/projects/p/locations/eu", "/endpoints/7:streamGenerateContent", "endpoints/7", False),
    ],
)
def test_the_model_and_whether_it_streams_are_in_the_url(before, path, model, stream):
    assert format_of_call("POST", before + path) is FORMAT
    params = FORMAT.split_request(b'{"contents": {"parts": {"text": "Hi."}}}', before + path).params
    assert (FORMAT.settings(params).model, FORMAT.settings(params).stream, FORMAT.path_for(params)) == (
        model,
        stream,
        path,
    )


def test_counting_tokens_is_no_model_call():
    assert format_of_call("POST", "/v1beta/models/gemini-3:countTokens") is None


def test_chunks_in_one_array_are_read_and_served_as_such():
    result = read("gemini", [chunk({"text": "He"}), chunk({"text": "llo."}, finishReason="STOP")])
    served = json.loads(FORMAT.unstreamed(FORMAT.join(result.message, result.envelope)))
    assert served == [chunk({"text": "Hello."}, finishReason="STOP")]


def test_a_signature_stays_on_the_part_that_it_came_with():
    parts = [{"text": "Hello."}, {"text": "", "thoughtSignature": "OPAQUE"}]
    turn = turn_of("gemini", read("gemini", events(chunk(parts[0]), chunk(parts[1], finishReason="STOP"))))
    assert turn.message["parts"] == parts


def test_sources_gather_over_a_stream():
    found = [{"groundingChunks": [{"web": {"title": title}}]} for title in "ab"]
    result = read(
        "gemini", events(*(chunk({"text": "."}, groundingMetadata=each, finishReason="STOP") for each in found))
    )
    search, _ = FORMAT.readable_parts(result.message, result.envelope)
    assert [source.title for source in search.server.sources] == ["a", "b"]


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-flash", 1), ("gemini-3-flash", 2)])
def test_grounding_is_billed_by_the_prompt_or_by_the_query(model, searches):
    grounded = chunk(groundingMetadata={"webSearchQueries": ["a", "", "b", "a"]}) | {"modelVersion": model}
    assert read("gemini", WHOLE | grounded).charges[0].searches == searches


@pytest.mark.parametrize(("number", "stop"), [(1, "end_turn"), (2, "max_tokens"), (3, "refusal")])
def test_a_finish_reason_may_be_a_number(number, stop):
    gemini, said = FORMATS["gemini"], {"role": "model", "parts": [{"text": "Hi"}]}
    assert gemini.turn(*gemini.split({"candidates": [{"content": said, "finishReason": number}]})).stop == stop
