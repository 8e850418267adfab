"""How many spans a second `harness collect` makes queryable, beside Arize Phoenix on the same OTLP requests.

    python benchmarks/collector.py [--phoenix PYTHON] [--traces 200] [--rounds 1]

PYTHON has arize-phoenix installed. Phoenix listens for gRPC on every interface, whatever it is told. So this script
starts itself again in a network namespace that has only loopback, and leaves Phoenix out where it cannot make one.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from urllib.request import Request, urlopen

import psutil
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

STEPS = 49  # a trace has a model span and a tool span for each, a last model span, and the agent's
SPANS = 2 * STEPS + 2
BATCH = 512  # as the SDK sends them
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
HARNESS = [sys.executable, "-m", "harness"]


@dataclass
class Measured:
    per_second: float
    peak_mib: float


def spans(traces: int) -> Iterator[ReadableSpan]:
    """Each model span and each tool span holds 2 KB of new text."""
    provider, finished, chance = TracerProvider(), InMemorySpanExporter(), random.Random(0)
    provider.add_span_processor(SimpleSpanProcessor(finished))
    tracer, words = (
        provider.get_tracer("bench"),
        ["".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(999)],
    )
    for trace in range(traces):
        with tracer.start_as_current_span("invoke_agent desk", attributes={"gen_ai.operation.name": "invoke_agent"}):
            for step in range(STEPS + 1):
                asked, found = (" ".join(chance.choices(words, k=256)) for _ in range(2))
                call = {
                    "type": "tool_call",
                    "id": f"call_{trace}_{step}",
                    "name": "lookup",
                    "arguments": {"page": step},
                }
                reply = call if step < STEPS else {"type": "text", "content": "Done."}
                tracer.start_span("chat gpt-4o", attributes=model_span(asked, reply)).end()
                if step < STEPS:
                    tracer.start_span("execute_tool lookup", attributes=tool_span(call, found)).end()
        yield from finished.get_finished_spans()
        finished.clear()


def model_span(asked: str, reply: dict) -> dict:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 520,
        "gen_ai.usage.output_tokens": 15,
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": asked}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [reply]}]),
    }


def tool_span(call: dict, found: str) -> dict:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call["name"],
        "gen_ai.tool.call.id": call["id"],
        "gen_ai.tool.call.arguments": json.dumps(call["arguments"]),
        "gen_ai.tool.call.result": found,
    }


def requests(traces: int) -> list[bytes]:
    made = spans(traces)
    return [encode_spans(batch).SerializeToString() for batch in iter(lambda: [*islice(made, BATCH)], [])]


def post(url: str, body: bytes, content_type: str = "application/x-protobuf") -> bytes:
    with urlopen(Request(url, body, {"content-type": content_type}), timeout=300) as response:
        return response.read()


@contextmanager
def running(command: list[str], variables: dict[str, str]) -> Iterator[psutil.Popen]:
    server = psutil.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        yield server
    finally:
        for process in (*server.children(recursive=True), server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def memory(server: psutil.Popen) -> int:
    return sum(process.memory_info().rss for process in (server, *server.children(recursive=True)))


def measure(
    server: psutil.Popen, url: str, bodies: Iterable[bytes], sent: int, queryable: Callable[[], int]
) -> Measured:
    """From the first request until a query counts every span."""
    began, peak = time.perf_counter(), 0
    for body in bodies:
        post(f"{url}/v1/traces", body)
        peak = max(peak, memory(server))
    while queryable() < sent:
        if time.perf_counter() - began > 1800:
            sys.exit(f"Only {queryable():,} of {sent:,} spans became queryable.")
        time.sleep(1)
    return Measured(sent / (time.perf_counter() - began), max(peak, memory(server)) / 2**20)


def harness(bodies: list[bytes], sent: int) -> Measured:
    with tempfile.TemporaryDirectory() as home:
        variables = {"HARNESS_HOME": home, "PATH": os.environ["PATH"]}

        def queryable() -> int:
            query = "SELECT count(*) AS n FROM spans WHERE kind <> 'agent'"  # those are ours, one for each run
            rows = subprocess.check_output([*HARNESS, "sql", query, "--format", "json"], env=variables)
            return json.loads(rows)[0]["n"]

        with running([*HARNESS, "collect", "--port", "0"], variables) as server:
            return measure(server, server.stdout.readline().strip(), bodies, sent, queryable)


def phoenix(python: str, bodies: list[bytes], sent: int) -> Measured:
    url = "http://127.0.0.1:6006"

    def queryable() -> int:
        query = json.dumps({"query": "{projects {edges {node {recordCount}}}}"}).encode()
        projects = json.loads(post(f"{url}/graphql", query, "application/json"))["data"]["projects"]
        return sum(edge["node"]["recordCount"] for edge in projects["edges"])

    with tempfile.TemporaryDirectory() as folder:
        variables = {"HOME": folder, "PHOENIX_WORKING_DIR": folder, "PHOENIX_HOST": "127.0.0.1"}
        variables |= {"PHOENIX_TELEMETRY_ENABLED": "false", "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false"}
        with running(["sh", "-c", 'exec "$0" -m phoenix.server.main serve >&2', python], variables) as server:
            while server.poll() is None:
                with suppress(OSError):
                    queryable()
                    return measure(server, url, bodies, sent, queryable)
                time.sleep(0.5)
    sys.exit("Phoenix ended before it took any spans.")


def has_only_loopback() -> bool:
    return [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--phoenix", metavar="PYTHON")
    parser.add_argument("--traces", type=int, default=200, help=f"of {SPANS} spans each")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.phoenix and not options.isolated:
        if shutil.which("unshare") and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0:
            os.execvp("unshare", [*ISOLATED, sys.executable, *sys.argv, "--isolated"])
        print("Phoenix is left out: it needs a network namespace, which needs Linux, unshare and ip.")
    with_phoenix = options.phoenix and options.isolated and has_only_loopback()

    bodies, sent, ours, ratios = requests(options.traces), options.traces * SPANS, [], []
    for _ in range(options.rounds):
        ours.append(harness(bodies, sent))
        line = f"{sent:,} spans: harness {ours[-1].per_second:,.0f} a second in {ours[-1].peak_mib:.0f} MiB"
        if with_phoenix:
            theirs = phoenix(options.phoenix, bodies, sent)
            ratios.append(ours[-1].per_second / theirs.per_second)
            line += f", Phoenix {theirs.per_second:,.0f} in {theirs.peak_mib:.0f} MiB"
        print(line, flush=True)
    if ratios:
        print(f"harness makes {statistics.median(ratios):.1f} times as many queryable (goal: at least 10)")
    large, usual = harness(requests(5 * options.traces), 5 * sent), statistics.median(m.per_second for m in ours)
    print(f"Five times the spans take {5 * usual / large.per_second:.1f} times as long, in {large.peak_mib:.0f} MiB")


if __name__ == "__main__":
    main()
