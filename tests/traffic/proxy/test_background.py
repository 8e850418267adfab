"""Responses that OpenAI works on in the background."""

from itertools import islice

import openai
import pytest
import vcr

from harness.cassette.locate import locate
from harness.core.home import Home
from harness.traffic.importing import Importer
from harness.traffic.proxy.forking import ProxyFork
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.server import Proxy
from harness.traffic.vcrpy.writing import write_vcr
from tests.traffic.proxy.stand_ins import UNWRAPPED

CALL = 0.00035


def create(client, **request):
    return client.responses.create(model="gpt-4o", background=True, **request)


def polled(client, **request):
    response = create(client, **request)
    assert response.status == "queued"
    while response.status != "completed":
        response = client.responses.retrieve(response.id)
    return response


def resumed(client, **request):
    with create(client, stream=True, **request) as stream:
        created, last = islice(stream, 2)
    rest = list(client.responses.retrieve(created.response.id, stream=True, starting_after=last.sequence_number))
    assert rest[0].sequence_number == last.sequence_number + 1
    return rest[-1].response


def converse(base_url, ask):
    client = openai.OpenAI(base_url=base_url, max_retries=0)
    first = ask(client, input="Weather in Oslo?")
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Sunny in Oslo"}
    return ask(client, input=[result], previous_response_id=first.id).output_text


@pytest.mark.parametrize("ask", [polled, resumed])
def test_a_call_counts_once_with_the_usage_that_its_poll_brings(ask, recording, upstream, last_run):
    with recording() as url:
        assert converse(f"{url}/v1", ask) == "It is sunny in Oslo."
    run = last_run()
    assert (run.status, run.steps, run.output) == ("completed", 2, "It is sunny in Oslo.")
    assert (run.cost_usd, run.unpriced_calls) == (2 * CALL, 0)
    assert [tool.finish.result.output for tool in run.tool_attempts] == ["Sunny in Oslo"]

    with recording(playback=ProxyFork(run, "2", live_tools=UNWRAPPED)) as url:
        assert converse(f"{url}/v1", ask) == "It is sunny in Oslo."
    assert (last_run().steps, last_run().cost_usd) == (2, CALL)

    upstream.stop()
    for recorded in (run, last_run()):
        with Proxy(playback := ProxyPlayback(recorded, live_tools=UNWRAPPED)).serving() as url:
            assert converse(f"{url}/v1", ask) == "It is sunny in Oslo."
        playback.require_all_used()


def test_a_call_that_is_never_polled_to_its_end_is_unpriced(recording, last_run):
    with recording() as url:
        client = openai.OpenAI(base_url=f"{url}/v1")
        assert client.responses.retrieve(create(client, input="Weather in Oslo?").id).status == "in_progress"
    run = last_run()
    assert (run.status, run.cost_usd, run.unpriced_calls) == ("interrupted", None, 1)
    assert "background" in run.detail


def test_an_export_holds_the_poll_for_vcrpy_and_for_an_import(recording, upstream, last_run, tmp_path):
    with recording() as url:
        converse(f"{url}/v1", polled)
    upstream.stop()
    path = tmp_path / "out.yaml"
    assert write_vcr([last_run()], path) == 2
    with vcr.use_cassette(path, record_mode="none") as cassette:
        assert converse(f"{upstream.url}/v1", polled) == "It is sunny in Oslo."
    assert cassette.all_played

    imported = Importer(home := Home(tmp_path)).add(path)
    assert (imported.model_calls, locate("last", home).tokens.output) == (2, 20)
