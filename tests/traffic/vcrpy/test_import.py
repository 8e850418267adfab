import gzip
import json
import random
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import brotli
import pytest
import yaml

from harness import shipping
from harness.cassette.locate import locate
from harness.cassette.reader import read
from harness.cassette.writer import save
from harness.core.address import parent
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.formats import FORMATS
from harness.store.database import connect
from harness.traffic.importing import Importer
from harness.traffic.vcrpy.reading import decompress
from tests.traffic.captures import as_one

try:
    from compression import zstd
except ImportError:
    from backports import zstd


def as_yaml(*interactions):
    return yaml.dump({"interactions": list(interactions), "version": 1}, allow_unicode=True).encode()


@pytest.fixture
def add(home, tmp_path):
    def add(data, name="a.yaml"):
        (tmp_path / name).write_bytes(data)
        return Importer(home).add(tmp_path / name)

    return add


@pytest.fixture
def run_of(add, home):
    return lambda data, name="a.yaml": locate(add(data, name).run_ids[0], home)


@pytest.mark.parametrize(
    ("name", "files", "apis"),
    [("traffic", 85, ("anthropic", "openai")), ("traffic-2", 73, ("openai-responses", "gemini"))],
)
def test_real_cassettes_import_with_their_calls_and_tokens(traffic, imported, name, files, apis):
    buckets, expected, stored = ("input", "cache_read", "cache_write", "output"), defaultdict(list), defaultdict(list)
    for call in map(json.loads, (traffic.with_name(name) / "calls.jsonl").read_text().splitlines()):
        if call.get("in_cassettes", True):
            facts = call["expected"]
            tools = [tool["name"] for tool in facts["tool_calls"] or ()]
            expected[call["file"]].append([*(facts[f"{bucket}_tokens"] for bucket in buckets), tools])
    if name == "traffic":  # the old function_call is a tool call too
        expected["dd-trace-py/chat_completion_function_call.yaml"][0][-1] = ["extract_student_info"]
    else:  # this call was queued, and a poll brought its usage
        expected["openai_responses__background_mode_reasoning_vcr.yaml"] = [[14, 0, 0, 12, []]]

    for file, runs in imported(name).items():
        attempts = [(run, each) for run in runs for each in run.model_attempts if each.request.api in apis]
        for run, attempt in sorted(attempts, key=lambda pair: pair[1].request.sequence):
            tools = [
                each.call.name for at, each in run.calls.items() if parent(at) == attempt.request.at and attempt.reply
            ]
            stored[file].append([*(getattr(attempt.tokens, bucket) for bucket in buckets), tools])
    assert len(stored) == files and stored == expected


def test_every_command_reads_what_was_imported(cli, corpus):
    corpus = [run for runs in corpus for run in runs]
    for run, other in zip(corpus, corpus[1:] + corpus[:1], strict=True):
        for words in (("show", run.id), ("why", run.id), ("diff", run.id, other.id)):
            done = cli(*words, "--home", run.path.parents[2])
            assert done.exit_code == 0 and done.stdout, words
    with connect(Home(corpus[0].path.parents[2])) as db:
        [totals] = db.sql("SELECT count(*), sum(output_tokens) FROM model_calls").fetchall()
    assert totals == (sum(len(run.spent) for run in corpus), sum(run.tokens.output or 0 for run in corpus))


def test_an_import_names_the_model_calls_that_it_cannot_read_and_adds_nothing_twice(cli):
    folder = Path(__file__).parent / "cassettes"
    said = " ".join(cli("import", folder).stderr.split())
    assert "Imported 4 files with 12 model calls" in said
    assert "No total includes 4 model calls that harness cannot read: 1 to bedrock-runtime." in said
    assert "Imported 0 files with 0 model calls; 4 already here" in cli("import", folder).stderr


def test_a_run_is_dated_priced_named_and_masked(run_of, interaction, tmp_path):
    run = run_of(as_yaml(interaction("My key is 0f0f0f0f-a-secret-0f0f0f0f")), "greeting.yaml")
    assert (run.started.time, run.cost_usd, run.output) == (1764583200, 0.00045, "Hi")
    assert (run.started.agent, run.started.source) == ("greeting", str(tmp_path / "greeting.yaml"))
    assert run.started.prompt == "My key is «masked»"


def test_the_same_file_saved_another_way_adds_nothing(add, interaction):
    call = interaction("Grüße 😀")
    clean, as_json = as_yaml(call), json.dumps({"interactions": [call]}).encode()
    first = add(clean)
    for name, data in [
        ("a.yaml", b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n")),
        ("a.yaml", clean.decode().encode("utf-16")),
        ("a.yaml.gz", gzip.compress(clean)),
        ("a.json", as_json),
        ("a.json", b"\xef\xbb\xbf" + as_json),
    ]:
        again = add(data, name)
        assert (again.run_ids, again.is_new) == (first.run_ids, False)


def test_calls_of_a_file_that_grew_count_once(add, interaction, home):
    add(as_yaml(interaction("One")))
    add(as_yaml(interaction("One"), interaction("Two")))
    with connect(home) as db:
        assert db.sql("SELECT count(*), sum(output_tokens) FROM model_calls").fetchall() == [(2, 20)]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        (None, gzip.compress),
        ("gzip", bytes),
        ("deflate", zlib.compress),
        ("br", brotli.compress),
        ("br", bytes),
        ("zstd", zstd.compress),
        ("zstd", bytes),
    ],
)
def test_a_body_may_be_compressed_whatever_its_header_says(run_of, interaction, encoding, compress):
    call = interaction()
    call["response"]["body"]["string"] = compress(call["response"]["body"]["string"].encode())
    call["response"]["headers"] = {"Content-Encoding": [encoding]} if encoding else {}
    assert run_of(as_yaml(call)).output == "Hi"


def test_a_call_counts_although_its_request_was_filtered_out(run_of, interaction):
    (filtered := interaction())["request"]["body"] = None
    [attempt] = run_of(as_yaml(filtered)).model_attempts
    assert (attempt.request.history.length, attempt.tokens.output) == (0, 10)


def test_a_conversation_is_followed_when_its_window_slides(run_of, interaction):
    calls, messages = [], [{"role": "user", "content": "Count"}]
    for number in range(4):
        use = {"type": "tool_use", "id": f"t{number}", "name": "count", "input": {}}
        calls.append(interaction(messages=messages[-2:], answer=[use]))
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": str(number)}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    run = run_of(as_yaml(*calls))
    assert run.steps == 4
    assert [tool.finish and tool.finish.result.output for tool in run.tool_attempts] == ["0", "1", "2", None]


def test_a_request_with_half_a_surrogate_pair_is_kept_and_a_malformed_one_still_counts(run_of, interaction):
    cut, malformed = interaction(), interaction()
    cut["request"]["body"] = cut["request"]["body"].replace("Hello", "Hello \\ud83d")
    malformed["request"]["body"] = "{"
    run = as_one(run_of(as_yaml(cut, malformed)))
    assert (run.started.prompt, run.tokens.output) == ("Hello \ufffd", 20)


def test_python_tags_are_read_as_data(run_of, interaction, tmp_path):
    witness = tmp_path / "made"
    data = as_yaml(interaction()) + f"extra: !!python/object/apply:os.mkdir [{witness}]\n".encode()
    data = data.replace(b"Date:", b"? !!python/object/new:multidict._multidict.istr [Date]\n      :")
    assert run_of(data).started.time == 1764583200
    assert not witness.exists()


def alias_bomb():
    return "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (alias_bomb(), "expands past the limit"),
        (f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 300}]", "expands past the limit"),
        ("a: &a [*a]", "what contains it"),
        ("a: " + "[" * 100_000, "nest"),
        ("a:\n" + "- " * 150 + "x", "nested deeper"),
        ("[" * 100_000, "nested deeper"),
        ("[" + "[]," * 6_000_000, "commas and brackets"),
        ("interactions:\n- request: {uri: x\n", "cannot be read at line 3"),
        ("interactions:\n- request: {}\n", "interaction 1: it needs a request"),
        ("", "not a vcrpy cassette"),
        ("\x00\x01", "not YAML"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_bad_input_gets_one_clear_error(add, home, data, complaint):
    with pytest.raises(CassetteError, match=rf"a\.yaml: .*{complaint}"):
        add(data.encode())
    assert list(home.runs.glob("*.jsonl")) == []


@pytest.mark.parametrize(
    ("encoding", "compress"), [("", gzip.compress), ("br", brotli.compress), ("zstd", zstd.compress)]
)
def test_decompression_stops_at_its_limit(encoding, compress):
    with pytest.raises(ValueError, match="once decompressed"):
        decompress(compress(bytes(2**21)), encoding, limit=2**20)


def test_a_bad_file_is_named_and_the_rest_go_on(cli, interaction, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.yaml").write_text("interactions: [")
    (folder / "b.yaml").write_bytes(as_yaml(interaction()))
    (folder / "package.json").write_text("{}")
    result = cli("import", str(folder), str(tmp_path / "gone.yaml"))
    assert result.exit_code == 2
    for said in (
        "a.yaml: its YAML",
        "gone.yaml: No such file",
        "Skipped",
        "Imported 1 file with 1 model call; 2 failed",
    ):
        assert said in result.stderr


def test_our_own_cassettes_import_once_and_a_longer_copy_replaces_a_shorter(run_of, interaction, tmp_path):
    run, elsewhere = run_of(as_yaml(interaction())), Home(tmp_path / "elsewhere")
    save(short := tmp_path / "short.jsonl", run.events[:-1])
    assert [Importer(elsewhere).add(path).is_new for path in (short, short, run.path, short)] == [True, False] * 2
    assert locate(run.id, elsewhere).events == run.events


JUNK = [None, True, 0, -1, 1e308, float("nan"), 2**70, "", "\ud800", "x" * 50, [], [[]], [{}], {}, {"type": []}]


def mutate(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = mutate(value[key], rng)
        return value
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(mutate(json.loads(value), rng))
    return rng.choice(JUNK)


@pytest.mark.parametrize("api", FORMATS)
def test_fuzzed_files_give_a_readable_run_or_a_clear_error(api, add, home):
    clean = (Path(__file__).parent / "cassettes" / f"{api}.yaml").read_bytes()
    calls = yaml.safe_load(clean)["interactions"]
    rng, read_back = random.Random(api), 0
    for _ in range(100):
        at = rng.randrange(len(clean))
        spliced = (
            clean[:at] + rng.choice([b"", b"\xff", b"!!int ", b"&a ", b"\n", b"{"]) + clean[at + rng.randrange(9) :]
        )
        for data in (spliced, json.dumps({"interactions": mutate(calls, rng)}).encode()):
            with suppress(CassetteError):
                read_back += len(add(data).run_ids)
    assert read_back > 60
    assert all(read(path).runs[0].ended for path in home.runs.glob("*.jsonl"))


def test_imports_killed_at_random_lose_nothing_and_count_nothing_twice(cli, interaction, home, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number in range(40):
        (folder / f"{number}.json").write_text(json.dumps({"interactions": [interaction(f"{n}") for n in range(10)]}))
    for arrived in sorted(random.Random(1).sample(range(1, 30), 2)):
        with subprocess.Popen(
            [sys.executable, "-m", "harness", "import", folder], stdout=subprocess.DEVNULL
        ) as process:
            while len(list(home.runs.glob("*.jsonl"))) < arrived and process.poll() is None:
                time.sleep(0.001)
            process.kill()
        assert all(read(path).runs[0].ended for path in home.runs.glob("*.jsonl"))
    assert cli("import", str(folder)).exit_code == 0
    with connect(home) as db:
        assert db.sql("SELECT count(DISTINCT run_id), count(*) FROM model_calls").fetchall() == [(400, 400)]


def test_a_url_brings_shipped_cassettes(cli, run_of, interaction, home, tmp_path, monkeypatch):
    run, url = run_of(as_yaml(interaction())), (tmp_path / "bucket").as_uri()
    (tmp_path / "bucket").mkdir()
    monkeypatch.setenv("HARNESS_SHIP_TO", url)
    shipping.shipper.ship(home, run.path)
    assert shipping.flush()
    result = cli("import", url, "--since", "1d", "--home", tmp_path / "elsewhere")
    assert (result.exit_code, result.stderr) == (0, "Fetched 1 cassette; 0 already here.\n")
    assert locate(run.id, Home(tmp_path / "elsewhere")).output == "Hi"


def test_a_growing_file_leaves_each_call_with_the_import_that_first_had_it(home, interaction, tmp_path):
    path = tmp_path / "chat.json"
    for size in range(1, 6):
        path.write_text(json.dumps({"interactions": [interaction(f"Question {n}") for n in range(size)]}))
        Importer(home).add(path)
    with connect(home) as db:
        assert db.sql("SELECT sum(model_calls) FROM runs GROUP BY cassette").fetchall() == [(1,)] * 5


def test_another_home_imports_without_its_logs_and_a_missing_one_is_named(cli, tmp_path):
    cli("run", "weather", "Oslo?", "--model", "test", "--home", tmp_path / "other")
    result = cli("import", tmp_path / "other", "--home", tmp_path / "here")
    assert (result.exit_code, "Imported 1 file" in result.stderr) == (0, True)
    assert "There is no folder" in cli("import", (tmp_path / "nowhere").as_uri()).stderr
