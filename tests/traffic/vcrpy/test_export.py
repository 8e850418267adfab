import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import anthropic
import openai
import pytest
import vcr
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness import Agent
from harness.cassette.locate import captured_with, locate
from harness.store.database import connect
from harness.telemetry.spans import SpanTree
from harness.testing import ScriptedModel, call
from harness.traffic.importing import Importer
from harness.traffic.requests import Request
from harness.traffic.vcrpy.writing import write_vcr
from harness.vcrpy import Persister

STRICT = {"record_mode": "none", "match_on": ["method", "uri", "body"]}


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return "Sunny"


@pytest.fixture(autouse=True)
def no_upstream(home, monkeypatch):
    """The SDKs aim at a loopback port of ours where nothing listens, so only vcrpy can answer."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for variable in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


@pytest.fixture
def run(home):
    model = ScriptedModel([call("get_weather", city="Austin"), "Wear a hat."])
    return locate(Agent(model=model, tools=[get_weather]).run("Hi").id, home)


def ask_again(run):
    client, replies = anthropic.Anthropic(api_key="none", max_retries=0), []
    for attempt in run.model_attempts:
        body = attempt.request.body()
        del body["stream"]
        with client.messages.stream(**body) as stream:
            replies.append(stream.get_final_message().content[-1])
    return replies[0].input, replies[1].text


@pytest.mark.parametrize("kind", ["yaml", "json"])
def test_stock_vcrpy_replays_an_export_under_the_plain_sdk(cli, run, tmp_path, home, kind):
    path = tmp_path / f"out.{kind}"
    assert cli("export", run.id, "--vcr", str(path)).exit_code == 0
    with vcr.use_cassette(path, serializer=kind, **STRICT) as cassette:
        assert ask_again(run) == ({"city": "Austin"}, "Wear a hat.")
    assert cassette.all_played
    assert cli("import", str(path)).exit_code == 0
    with connect(home) as db:
        assert db.sql("SELECT count(*) FROM model_calls").fetchall() == [(2,)]


def test_the_persister_reads_our_files(run):
    recorder = vcr.VCR(**STRICT)
    recorder.register_persister(Persister)
    with recorder.use_cassette(run.path):
        assert ask_again(run) == ({"city": "Austin"}, "Wear a hat.")


def test_traffic_survives_a_round_trip(corpus, home, tmp_path):
    def facts(runs):
        return [
            (Request.of(a.request).body(), a.result.message, a.tokens, a.failed and a.failed.failure.kind)
            for run in runs
            for a in run.model_attempts
        ]

    importer = Importer(home)
    for runs in corpus:
        write_vcr(runs, path := tmp_path / "out.json")
        assert facts(captured_with(locate(importer.add(path).run_ids[0], home))) == facts(runs), runs[0].started.source


def test_an_openai_stream_replays(home, tmp_path):
    imported = Importer(home).add(Path(__file__).parent / "cassettes" / "openai.yaml")
    run = locate(imported.run_ids[0], home)
    del run.model_attempts[:2]
    run.model_attempts[0].request.url = None
    write_vcr([run], tmp_path / "out.yaml")
    with vcr.use_cassette(tmp_path / "out.yaml", **STRICT):
        chunks = openai.OpenAI(api_key="none").chat.completions.create(**run.model_attempts[0].request.body())
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == run.output != ""


def test_our_own_loops_calls_on_responses_and_gemini_replay_under_their_sdks(home, tmp_path):
    from google import genai

    runs = [Agent(ScriptedModel([f"From {api}."], api=api)).run("Hi") for api in ("openai-responses", "gemini")]
    write_vcr([locate(run.id, home) for run in runs], tmp_path / "out.yaml")
    with vcr.use_cassette(tmp_path / "out.yaml", record_mode="none"):
        with openai.OpenAI(api_key="none").responses.stream(model="scripted", input="Hi") as stream:
            assert stream.get_final_response().output_text == "From openai-responses."
        with genai.Client(vertexai=False, api_key="none") as client:
            chunks = client.models.generate_content_stream(model="scripted", contents="Hi")
            assert "".join(chunk.text or "" for chunk in chunks) == "From gemini."


def test_otlp_keeps_ids_and_times_and_reports_a_refusal(cli, run, monkeypatch):
    received, statuses = [], [200, 400]

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            received.append(request.resource_spans[0].scope_spans[0].spans)
            self.send_response(statuses.pop(0))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        sent, refused = cli("export", run.id, "--otlp"), cli("export", run.id, "--otlp")
        server.shutdown()
    assert (sent.exit_code, refused.exit_code, "took 0 of the 4 spans" in refused.stderr) == (0, 2, True)
    assert [
        (s.trace_id.hex(), s.span_id.hex(), s.parent_span_id.hex() or None, s.name, s.end_time_unix_nano // 1000)
        for s in received[0]
    ] == [
        (run.started.trace_id, s.span_id, s.parent_span_id, s.name, round(s.ended * 1e6))
        for s in SpanTree(run.events).spans
    ]
    assert "Austin" not in str(received)


@pytest.mark.parametrize("words", [[], ["last"], ["--otlp"], ["last", "--parquet", "out"]])
def test_export_says_how_to_call_it(cli, words):
    result = cli("export", *words)
    assert (result.exit_code, "export RUN --vcr FILE" in result.stderr) == (2, True)


def test_importing_an_export_leaves_the_spend_with_the_original(home, tmp_path):
    run = Agent(ScriptedModel(["Hi."])).run("Hello")
    write_vcr([locate(run.id, home)], tmp_path / "out.yaml.gz")
    assert (tmp_path / "out.yaml.gz").read_bytes().startswith(b"\x1f\x8b")

    Importer(home).add(tmp_path / "out.yaml.gz")

    with connect(home) as db:
        assert db.sql("SELECT run_id FROM model_calls").fetchall() == [(run.id,)]
