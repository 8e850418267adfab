"""In processes of their own, since OpenTelemetry's providers can be set only once."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import harness

PROGRAM = """
from opentelemetry import trace
from harness import Agent, Price
from harness.testing import Reply, ScriptedModel, call

tracer = trace.get_tracer("the application")

def look(at: str) -> str:
    with tracer.start_as_current_span("select", attributes={"rows": 3}):
        return "a private result"

usage = {"input_tokens": 5, "cache_read_input_tokens": 128_955, "cache_creation_input_tokens": 1253, "output_tokens": 7}
child = Agent(ScriptedModel(["Found."], name="small"), name="child")
model = ScriptedModel([Reply(call("look", at="a private place"), call("child", task="t"), usage=usage), "Done."])
agent = Agent(model, name="stylist", tools=[look, child.as_tool()], price=Price(1, 1))
"""
TREE = {
    ("invoke_agent stylist", None),
    ("chat scripted", "invoke_agent stylist"),
    ("execute_tool look", "invoke_agent stylist"),
    ("select", "execute_tool look"),
    ("execute_tool child", "invoke_agent stylist"),
    ("invoke_agent child", "execute_tool child"),
    ("chat small", "invoke_agent child"),
}


def run_program(rest='agent.run("a private prompt")', **environment):
    command = [sys.executable, "-c", PROGRAM + textwrap.dedent(rest)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True, timeout=60)


def stored_spans():
    with harness.connect() as db:
        return db.sql("select trace_id, span_id, parent_span_id, name from spans").fetchall()


def tree_of(spans):
    names = {span_id: name for _, span_id, _, name in spans}
    return {(name, names.get(parent)) for _, _, parent, name in spans}


@pytest.fixture
def collector():
    bodies = {"/v1/traces": [], "/v1/metrics": [], "/v1/logs": []}

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies[self.path].append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield bodies
        server.shutdown()


def exported(collector):
    batches = map(ExportTraceServiceRequest.FromString, collector["/v1/traces"])
    return [s for batch in batches for each in batch.resource_spans for scope in each.scope_spans for s in scope.spans]


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def test_the_endpoint_alone_exports_spans_and_metrics_with_the_same_ids_everywhere(collector, home):
    run_program()
    spans = exported(collector)
    sent = [(s.trace_id.hex(), s.span_id.hex(), s.parent_span_id.hex() or None, s.name) for s in spans]
    assert (set(sent), tree_of(sent)) == (set(stored_spans()), TREE)
    assert b"private" not in b"".join(collector["/v1/traces"])

    first = attributes(next(span for span in spans if span.name == "chat scripted"))
    assert first.items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.usage.input_tokens", 130_213),
        ("gen_ai.usage.cache_read.input_tokens", 128_955),
        ("gen_ai.usage.cache_write.input_tokens", 1253),
        ("gen_ai.usage.output_tokens", 7),
        ("harness.cost_usd", 0.13022),
        ("gen_ai.conversation.id", harness.load("last").id),
    }
    root = next(span for span in spans if not span.parent_span_id)
    assert attributes(root)["harness.total.cost_usd"] == harness.load("last").cost_usd

    [logs] = home.logs.iterdir()
    logged = {(line["trace_id"], line["span_id"]) for line in map(json.loads, logs.read_text().splitlines())}
    assert logged == {span[:2] for span in sent if span[3] != "select"}

    [scope] = ExportMetricsServiceRequest.FromString(collector["/v1/metrics"][-1]).resource_metrics[0].scope_metrics
    totals = {metric.name: sum(point.sum for point in metric.histogram.data_points) for metric in scope.metrics}
    assert totals.keys() == {"gen_ai.client.token.usage", "gen_ai.client.operation.duration"}
    assert totals["gen_ai.client.token.usage"] == harness.load("last").tokens.total


def test_a_score_is_a_log_line_and_an_event_on_the_runs_span(collector, home):
    run_program("""
        import harness
        harness.score(agent.run("Go"), "right", False, comment="private")
    """)
    root = next(span for span in exported(collector) if not span.parent_span_id)
    [event] = ExportLogsServiceRequest.FromString(collector["/v1/logs"][0]).resource_logs[0].scope_logs[0].log_records
    assert (event.event_name, event.trace_id, event.span_id) == (
        "gen_ai.evaluation.result",
        root.trace_id,
        root.span_id,
    )
    assert {name: value for name, value in attributes(event).items() if "evaluation" in name} == {
        "gen_ai.evaluation.name": "right",
        "gen_ai.evaluation.score.value": 0.0,
        "gen_ai.evaluation.score.label": "fail",
    }
    line = json.loads(next(home.logs.iterdir()).read_text().splitlines()[-1])
    assert (line["event"], line["name"], line["passed"], line["span_id"]) == (
        "score",
        "right",
        False,
        root.span_id.hex(),
    )


def test_the_console_exporter_works_and_an_unsupported_protocol_is_refused_by_name(collector):
    printed = run_program(OTEL_TRACES_EXPORTER="console,otlp,zipkin", OTEL_EXPORTER_OTLP_PROTOCOL="http/json")
    assert '"name": "invoke_agent stylist"' in printed.stdout
    assert "'http/json' is not supported" in printed.stderr
    assert "OTEL_TRACES_EXPORTER names 'zipkin'" in printed.stderr
    assert not any(collector.values())


def test_content_is_exported_on_request_and_masked(collector):
    run_program(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true", A_SECRET="a private result")
    by_name = {span.name: attributes(span) for span in exported(collector)}
    assert by_name["execute_tool look"]["gen_ai.tool.call.arguments"] == '{"at": "a private place"}'
    assert "a private prompt" in by_name["chat scripted"]["gen_ai.input.messages"]
    assert b"a private result" not in b"".join(collector["/v1/traces"])


def test_what_is_stored_does_not_depend_on_sampling(collector):
    run_program(OTEL_TRACES_SAMPLER="always_off")
    assert (exported(collector), tree_of(stored_spans())) == ([], TREE)


def test_a_resume_is_sampled_as_its_run_was(collector):
    printed = run_program("""
        from harness import tool

        agent = Agent(ScriptedModel([call("look", at="x"), "Done."] * 2), tools=[tool(look, approval=True)])
        for sampled in (False, True):
            caller = trace.SpanContext(1 + sampled, 1, True, trace.TraceFlags(sampled))
            with trace.use_span(trace.NonRecordingSpan(caller)):
                waiting = agent.run("Go")
            print(agent.resume(waiting.id, approve={"1.1": True}).status)
    """).stdout
    assert printed.split() == ["completed"] * 2
    assert {int.from_bytes(span.trace_id) for span in exported(collector)} == {2}
    assert [name for *_, name in stored_spans()].count("select") == 2


def test_with_the_sdk_disabled_the_run_still_has_its_spans():
    run_program(OTEL_SDK_DISABLED="true")
    assert tree_of(stored_spans()) == TREE - {("select", "execute_tool look")}


def test_spans_nest_under_the_hosts_and_use_its_provider_even_if_it_comes_late():
    printed = run_program("""
        import json
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        from harness.toolbox import calculate

        Agent("test", tools=[calculate]).run("Before the host has set anything up")
        provider, memory = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(memory))
        trace.set_tracer_provider(provider)
        with tracer.start_as_current_span("GET /"):
            agent.run("Go")
        spans = memory.get_finished_spans()
        hexed = lambda context: context and f"{context.span_id:016x}"
        print(json.dumps([(0, hexed(span.context), hexed(span.parent), span.name) for span in spans]))
    """)
    spans = json.loads(printed.stdout)
    assert tree_of(spans) == TREE - {("invoke_agent stylist", None)} | {
        ("invoke_agent stylist", "GET /"),
        ("GET /", None),
    }
    assert {span[1] for span in spans[:-1]} <= {span[1] for span in stored_spans()}
    assert printed.stderr == ""


@pytest.mark.parametrize("is_slow", [False, True], ids=["down", "slow"])
def test_a_collector_that_is_down_or_slow_loses_nothing_that_is_stored(is_slow):
    with socket.socket() as collector:
        collector.bind(("127.0.0.1", 0))
        if is_slow:
            collector.listen()
        impatient = "import harness.telemetry.otel_providers as p; p.FLUSH_SECONDS = 0.3; print(agent.run('Go').status)"
        printed = run_program(impatient, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{collector.getsockname()[1]}")
    assert (printed.stdout, tree_of(stored_spans())) == ("completed\n", TREE)


def test_importing_creates_and_configures_nothing(home):
    check = """
import sys, harness
harness.Agent, harness.tool
print([name for name in ("anthropic", "openai", "duckdb", "opentelemetry", "structlog") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "[]\n"
    assert list(home.root.iterdir()) == []
