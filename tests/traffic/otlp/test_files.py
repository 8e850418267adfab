import gzip
import json
from pathlib import Path

import pytest

from harness.core.values import Tokens
from harness.traffic.otlp.decoding import from_json, zstd
from tests.traffic.otlp.samples import attempts, chat, conversations, log, parcel_chat, request, span

SHARED = Path(__file__).parents[4] / "shared" / "frameworks" / "otlp"
NO_CACHED_TOKENS = ("openai-otel", "openai-agents")

SPANS = parcel_chat()
DOCUMENT = json.dumps(request(*SPANS), indent=2)
LINES = "".join(json.dumps(request(each)) + "\n" for each in SPANS)


def protobuf(*items):
    return from_json(json.dumps(request(*items))).SerializeToString()


FILES = {
    "lines.jsonl": LINES.encode(),
    "lines.jsonl.gz": gzip.compress(LINES.encode()),
    "lines.jsonl.zst": zstd.compress(LINES.encode()),
    "windows.jsonl": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-16"),
    "document.json": DOCUMENT.encode("utf-8-sig"),
    "request.pb": protobuf(*SPANS),
    "with-lengths.binpb": b"".join(len(data).to_bytes(4) + data for data in map(protobuf, SPANS)),
}


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_is_imported_once(cli, home, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    first, again = (cli("import", tmp_path, "--format", "json") for _ in range(2))
    rows = [(row["new"], row["model_calls"]) for result in (first, again) for row in json.loads(result.stdout)]
    assert (rows, first.exit_code) == ([(True, 3), (False, 3)], 0)
    assert [len(turns) for turns in conversations(home)] == [2]


def test_logs_in_protobuf_join_the_spans_of_another_file(cli, home, tmp_path):
    (tmp_path / "a.pb").write_bytes(protobuf(log(1, "gen_ai.user.message", {"content": "Hi"})))
    (tmp_path / "b.pb").write_bytes(protobuf(span(1, chat())))
    assert cli("import", tmp_path, "--name", "help", "--tag", "site=uk").exit_code == 0
    [[run]] = conversations(home)
    assert (run.started.prompt, run.started.agent, run.started.tags) == ("Hi", "help", {"site": "uk"})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (LINES.encode()[:-40], "at line 7"),
        (gzip.compress(LINES.encode())[:-12], "compressed data is damaged"),
        (FILES["with-lengths.binpb"][:-5], "cut off"),
        (b'{"resourceSpans": [{"scopeSpans": 3}]}', "not an ExportTraceServiceRequest"),
    ],
    ids=["line", "gzip", "protobuf", "shape"],
)
def test_nothing_of_a_damaged_file_is_stored(cli, sql, tmp_path, data, cause):
    (tmp_path / "spans").write_bytes(data)
    result = cli("import", tmp_path / "spans")
    assert (result.exit_code, cause in " ".join(result.stderr.split())) == (2, True)
    assert sql("SELECT count(*) FROM runs") == [(0,)]


def test_files_that_join_in_a_session_each_count_and_name_their_own_calls(cli, sql, saved):
    spans = parcel_chat({"session.id": "s1"})
    files = saved(*spans[:5]), saved(*spans[5:])
    rows = json.loads(cli("import", *files, "--format", "json").stdout)
    assert [row["model_calls"] for row in rows] == [2, 1]
    assert sql("SELECT source FROM runs ORDER BY started_at") == [(str(file),) for file in files]


def test_spans_that_cannot_be_read_are_reported(cli, saved):
    result = cli("import", saved(span(1, chat()), span(2, {"gen_ai.operation.name": "chat"})), "--format", "json")
    assert [(row["model_calls"], row["unread_calls"]) for row in json.loads(result.stdout)] == [(1, 1)]
    assert "Could not read 1 model span" in result.stderr


@pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/frameworks is absent")
@pytest.mark.parametrize("name", sorted(path.name for path in SHARED.glob("*.gz")))
def test_real_traces_give_what_went_over_the_wire(cli, home, name):
    expected = json.loads((SHARED / "expected.json").read_text())[name]
    assert cli("import", SHARED / name).exit_code == 0
    tokens, found = Tokens.sum(attempt.tokens for attempt in attempts(home)), conversations(home)
    assert (len(attempts(home)), tokens.all_input, tokens.output, tokens.cache_read) == (
        expected["model_calls"],
        expected["prompt_tokens"],
        expected["output_tokens"],
        None if name.startswith(NO_CACHED_TOKENS) else expected["cached_tokens"],
    )
    tools = [attempt.start.call.name for turns in found for run in turns for attempt in run.tool_attempts]
    assert (tools, len(found) == 1) == (expected["tool_calls"], "no-content" not in name)
