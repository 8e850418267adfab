import asyncio
import gzip
import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from harness.core.home import Home
from harness.events import RunStarted
from harness.testing import call
from harness.traffic.otlp import collector
from harness.traffic.otlp.assembly import catch_up, import_traces
from harness.traffic.otlp.collector import JSON, PROTOBUF, Collector, listen
from harness.traffic.otlp.decoding import MAX_REQUEST_BYTES, from_json
from harness.traffic.otlp.inbox import open_inbox
from tests.scenes import scripted
from tests.traffic.otlp.samples import attempts, chat, conversations, log, parcel_chat, request, said, span

TOKEN = "a-token-of-some-length"
ONE_CALL = json.dumps(request(span(1, chat()))).encode()


@contextmanager
def collecting(home, token=""):
    """Yields a client of a collector in this process, which has built everything by the end."""
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    with listen("127.0.0.1", 0, token) as listener, open_inbox(home) as inbox:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = Collector(inbox, RunStarted("", ""), token, print).serve(listener, stop)
        (thread := threading.Thread(target=loop.run_until_complete, args=(serving,))).start()
        try:
            with httpx2.Client(base_url=url, headers={"content-type": JSON}, trust_env=False, timeout=60) as client:
                yield client
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            loop.close()
    catch_up(home)


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_python_exporter_is_understood(home, compression):
    with collecting(home, TOKEN) as client:
        url, headers = str(client.base_url.join("/v1/traces")), {"Authorization": f"Bearer {TOKEN}"}
        provider = TracerProvider()
        provider.add_span_processor(
            SimpleSpanProcessor(OTLPSpanExporter(url, headers=headers, compression=compression))
        )
        attributes = chat([said("user", "Grüß dich")], said("assistant", "Servus."), response="r1")
        with provider.get_tracer("test").start_as_current_span("request", attributes={"user.id": "ann"}):
            provider.get_tracer("test").start_span("chat", attributes=attributes).end()
        provider.shutdown()
    [[run]] = conversations(home)
    assert (run.started.prompt, run.output, run.started.tags) == ("Grüß dich", "Servus.", {"user": "ann"})


def test_the_python_log_exporter_gives_a_span_its_messages(home):
    # The oldest SDK that we allow, under which this file is imported too, has other names for these.
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor

    with collecting(home) as client:
        spans, logs = TracerProvider(), LoggerProvider()
        spans.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(str(client.base_url.join("/v1/traces")))))
        logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(str(client.base_url.join("/v1/logs")))))
        with spans.get_tracer("test").start_as_current_span("chat", attributes=chat(response="r1")):
            logs.get_logger("test").emit(event_name="gen_ai.user.message", body={"content": "Hi"})
            logs.get_logger("test").emit(event_name="gen_ai.choice", body={"message": {"content": "Hello."}})
        spans.shutdown(), logs.shutdown()
    assert [(run.started.prompt, run.output) for [run] in conversations(home)] == [("Hi", "Hello.")]


def test_logs_and_traces_come_as_json_or_protobuf(home):
    logs = from_json(json.dumps(request(log(1, "gen_ai.user.message", {"content": "Hi"})))).SerializeToString()
    with collecting(home) as client:
        answer = client.post("/v1/traces", content=gzip.compress(ONE_CALL), headers={"content-encoding": "gzip"})
        assert (answer.status_code, answer.headers["content-type"], answer.json()) == (200, JSON, {})
        answer = client.post("/v1/logs", content=logs, headers={"content-type": PROTOBUF})
        assert (answer.status_code, answer.headers["content-type"], answer.content) == (200, PROTOBUF, b"")
    assert [run.started.prompt for [run] in conversations(home)] == ["Hi"]


def test_our_own_runs_count_once_here_and_in_another_home(cli, sql, home, tmp_path):
    run, other = scripted(call("echo", text="a"), "Hello.").run("Hi"), Home(tmp_path)
    for each in (home, other):
        with collecting(each) as client:
            os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = str(client.base_url)
            assert cli("export", run.id, "--otlp").exit_code == 0
    assert (len(attempts(home)), len(attempts(other))) == (2, 2)
    assert cli("import", home.cassette(run.id), "--home", other.root).exit_code == 0
    assert sql("SELECT sum(model_calls)::INT FROM runs") == [(2,)]


def test_bad_requests_get_the_status_that_the_specification_gives(home):
    zipped, too_much = {"content-encoding": "gzip"}, b" " * (MAX_REQUEST_BYTES + 1)
    cases = [
        (400, b'{"resourceSpans": [', {}),
        (400, b'{"resourceSpans": 7}', {}),
        (400, b"[" * 100_000, {}),
        (400, b"\xff\xfe\xfd", {}),
        (400, gzip.compress(ONE_CALL)[:-9], zipped),
        (413, gzip.compress(too_much, 1), zipped),
        (413, too_much, {}),
        (413, iter([too_much]), {}),  # with no length stated
        (415, ONE_CALL, {"content-encoding": "br"}),
        (403, ONE_CALL, {"host": "elsewhere.example"}),
    ]
    with collecting(home) as client:
        for status, body, headers in cases:
            answer = client.post("/v1/traces", content=body, headers=headers)
            assert (answer.status_code, bool(answer.json()["message"])) == (status, True)
        answer = client.post("/v1/traces", content=b"\n\xff", headers={"content-type": PROTOBUF})
        assert (answer.status_code, "protobuf" in Status.FromString(answer.content).message) == (400, True)
        assert client.post("/v1/traces", content=ONE_CALL, headers={"content-type": "text/plain"}).status_code == 415
        assert (client.get("/v1/traces").status_code, client.post("/v1/metrics").status_code) == (405, 404)
        assert client.post("/v1/traces", content=b"{}").json() == {}
        partly = client.post("/v1/traces", json=request(span(1, chat()), span(2, chat(), trace=0)))
        assert (partly.status_code, partly.json()["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert len(attempts(home)) == 1


def test_a_request_that_cannot_be_held_or_stored_is_to_be_sent_again(home, monkeypatch):
    with collecting(home) as client:
        with monkeypatch.context() as patch:
            patch.setattr(collector, "MAX_HELD_BYTES", 10)
            busy = client.post("/v1/traces", content=ONE_CALL)
        with monkeypatch.context() as patch:
            patch.setenv("HARNESS_MASK", "gone.py:MASK")
            unmasked = client.post("/v1/traces", content=ONE_CALL)
    assert [(each.status_code, "retry-after" in each.headers) for each in (busy, unmasked)] == [(503, True)] * 2
    assert attempts(home) == []


def test_a_token_is_required_once_it_is_set(home):
    with collecting(home, TOKEN) as client:
        for sent in ({}, {"authorization": "Bearer wrong"}, {"authorization": TOKEN}):
            assert client.post("/v1/traces", content=ONE_CALL, headers=sent).status_code == 401
    assert attempts(home) == []


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "collector.example"])
def test_another_address_is_refused_without_a_token_before_anything_listens(cli, monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It tried to listen."))
    refused = cli("collect", "--host", host)
    assert (refused.exit_code, "Set HARNESS_COLLECT_TOKEN" in refused.stderr) == (2, True)
    os.environ["HARNESS_COLLECT_TOKEN"] = "short"
    assert "at least 16" in cli("collect", "--host", host).stderr


def test_what_was_acknowledged_outlasts_a_kill_while_another_process_imports(home, sql, saved):
    command = [sys.executable, "-m", "harness", "collect", "--port", "0"]
    spans = [each for first in range(1, 20, 2) for each in parcel_chat(first=first, parcel=f"P{first}")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            with httpx2.Client(trust_env=False, timeout=60) as client, ThreadPoolExecutor(4) as pool:
                client.post(f"{url}/v1/traces", json=request(spans[0]))
                give_up = time.monotonic() + 120
                while not any(home.runs.glob("*.jsonl")):  # it is built with no query to ask for it
                    assert time.monotonic() < give_up
                    time.sleep(0.05)
                sent = pool.map(lambda each: client.post(f"{url}/v1/traces", json=request(each)), spans[::2])
                import_traces(home, saved(*spans[1::2]), "", {})
                assert {answer.status_code for answer in sent} == {200}
                assert client.post(f"{url}/v1/traces", json=request(span(1, chat(), trace=99))).status_code == 200
        finally:
            server.kill()
        assert "Traceback" not in server.communicate(timeout=120)[1]  # which ends when its child has gone too
    assert sql("SELECT count(DISTINCT conversation_id), count(*), sum(model_calls)::INT FROM runs") == [(11, 21, 31)]
