import os
from urllib.parse import urlsplit

import pytest

from harness import Agent, load
from harness.core.history import EMPTY, Shared
from harness.events import ModelRequested
from harness.telemetry import conventions
from harness.telemetry.spans import SpanTree
from harness.testing import ScriptedModel, call


def look() -> str:
    return "Seen."


def test_a_model_span_has_its_server_its_reasoning_tokens_and_why_it_finished():
    with ScriptedModel([call("look"), "Done."]).serve() as url:
        os.environ["OPENAI_BASE_URL"] = url.replace("//", "//ann:hush@") + "/v1"
        os.environ["OPENAI_API_KEY"] = "made-up"
        run = Agent("openai-responses:gpt-5", tools=[look]).run("Go")

    first, second = (span for span in SpanTree(load(run.id).events).spans if span.kind == "model")
    assert (first.attributes["server.address"], first.attributes["server.port"]) == ("127.0.0.1", urlsplit(url).port)
    assert [span.attributes["gen_ai.response.finish_reasons"] for span in (first, second)] == [["tool_call"], ["stop"]]
    assert "hush" not in run.cassette.read_text()
    first.end.envelope["usage"]["output_tokens_details"]["reasoning_tokens"] = 7
    assert conventions.of_response(first.start, first.end)["gen_ai.usage.reasoning.output_tokens"] == 7


@pytest.mark.parametrize(
    ("url", "server"),
    [
        ("https://eu.api.openai.com/v1/responses", ("eu.api.openai.com", 443)),
        ("http://[::1]/v1/responses", ("::1", 80)),
        ("http://gateway:«masked»/v1", (None, None)),
        (None, (None, None)),
    ],
)
def test_another_programs_call_has_the_server_of_its_url(url, server):
    attributes = conventions.of_request(ModelRequested("1", "openai", "openai", Shared({}), EMPTY, url=url))
    assert (attributes.get("server.address"), attributes.get("server.port")) == server
