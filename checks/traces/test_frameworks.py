"""Real frameworks and exporters send to `harness collect`. `make traces-check` installs them. The model is scripted."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.store.database import connect
from harness.testing import Reply, ScriptedModel, call

HERE = Path(__file__).parent
PYTHON = os.environ.get("FRAMEWORKS_PYTHON", HERE.parents[1] / ".venv" / "traces" / "bin" / "python")
NO_TELEMETRY = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
STRANDS, AI_SDK = [PYTHON, HERE / "strands_desk.py"], ["node", HERE / "ai_sdk_desk.mjs"]
PROGRAMS = {
    "strands": (STRANDS, {}),
    "strands, new conventions": (STRANDS, {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}),
    "smolagents": ([PYTHON, HERE / "smolagents_desk.py"], {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}),
    "AI SDK, JSON": ([*AI_SDK, "OpenTelemetry", "http"], {}),
    "AI SDK, protobuf in gzip": ([*AI_SDK, "OpenTelemetry", "proto"], {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}),
    "AI SDK, legacy": ([*AI_SDK, "LegacyOpenTelemetry", "http"], {}),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_two_turns_arrive_as_one_conversation(name, tmp_path):
    (program, settings), usage = PROGRAMS[name], {"input_tokens": 100, "output_tokens": 10}
    answer = (lambda text: call("final_answer", answer=text)) if name == "smolagents" else str
    moves = [call("track", parcel="P7"), answer("It is in Leeds."), answer("Welcome.")]
    collect = [sys.executable, "-m", "harness", "collect", "--port", "0", "--home", tmp_path]
    with (
        ScriptedModel(lambda _: Reply(moves.pop(0), usage=usage)).serve() as model,
        subprocess.Popen(collect, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as collector,
    ):
        try:
            urls = {
                "OPENAI_BASE_URL": f"{model}/v1",
                "OTEL_EXPORTER_OTLP_ENDPOINT": collector.stdout.readline().strip(),
            }
            subprocess.run(program, env={"PATH": os.environ["PATH"]} | NO_TELEMETRY | urls | settings, check=True)
        finally:
            collector.terminate()
        assert ("Warning" in collector.communicate()[1], collector.returncode) == (False, 0)
    with connect(tmp_path) as db:
        runs = db.sql("SELECT conversation_id, prompt, input_tokens, output_tokens FROM runs ORDER BY started_at")
        first, second = runs.fetchall()
        tools = db.sql("SELECT input, output FROM tool_calls WHERE tool = 'track'").fetchall()
    assert (first[0], first[2:], second[2:]) == (second[0], (200, 20), (100, 10))
    assert first[1].endswith("Where is parcel P7?") and second[1].endswith("Thanks.")
    assert [("P7" in given, output) for given, output in tools] == [(True, "P7 is in Leeds")]
