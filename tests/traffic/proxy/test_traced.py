"""A recorded program may also export spans to the same home."""

import json
import sys

from opentelemetry.sdk.resources import OTELResourceDetector

from harness.store.database import connect
from harness.traffic.otlp.assembly import import_traces
from harness.traffic.proxy.launch import record_program, replay_program
from harness.traffic.proxy.program import Program
from tests.traffic.otlp.samples import BEGAN, chat, pairs, request, span

SCRIPT = """
import json, os, time, urllib.request
body = json.dumps({"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": "Weather in Oslo?"}]})
url, began = os.environ["OPENAI_BASE_URL"] + "/chat/completions", time.time()
urllib.request.urlopen(urllib.request.Request(url, body.encode(), {"content-type": "application/json"})).read()
print(json.dumps([began, time.time(), os.environ["OTEL_RESOURCE_ATTRIBUTES"]]))
"""


def test_its_spans_add_only_the_calls_that_went_round_the_proxy(home, tmp_path, monkeypatch):
    def import_spans(ended, trace):
        began, answered, attributes = json.loads(ended.stdout)
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", attributes)
        resource = dict(OTELResourceDetector().detect().attributes)
        assert resource["team"] == "desk"
        during = {"at": began - BEGAN, "lasts": answered - began, "trace": trace}
        elsewhere = chat(tokens=(5, 5), more={"gen_ai.request.model": "nova"})
        exported = request(span(1, chat(), **during), span(2, elsewhere, **during))
        exported["resourceSpans"][0]["resource"]["attributes"] = pairs(resource)
        (path := tmp_path / "spans.json").write_text(json.dumps(exported))
        import_traces(home, path, "", {})

    own = {"OTEL_RESOURCE_ATTRIBUTES": "team=desk"}
    program = Program([sys.executable, "-c", SCRIPT], env=own, quiet=True)
    recorded = record_program(program, home)
    import_spans(recorded.exit, 1)
    import_spans(replay_program(program, recorded.runs[0]), 2)
    with connect(home) as db:
        counted = db.sql("SELECT origin, input_tokens FROM runs ORDER BY origin").fetchall()
    assert counted == [("import", 5), ("proxy", 100)]
