"""Past a stated limit comes a quick, clear refusal, within 1 GiB of memory. Real runs stay well inside them."""

import base64
import gzip
import json
import random
import resource
import subprocess
import sys

import pytest

from harness.cassette.codec import HEADER
from harness.formats import FORMATS
from harness.providers.response import Response
from tests.scenes import scripted
from tests.store.made import ask

MEMORY = 2**30


def packed(megabytes, head=b"", filler=b"x"):
    """A gzip file may be many members in a row, so a bomb takes no time to make."""
    return gzip.compress(head) + gzip.compress(filler * (2**20 // len(filler))) * megabytes


def with_bodies(*bodies):
    request = "{method: POST, uri: 'https://api.anthropic.com/v1/messages'}"
    lines = (f"- request: {request}\n  response: {{status: 200, body: {{string: {body}}}}}\n" for body in bodies)
    return ("interactions:\n" + "".join(lines)).encode()


def binary(data):
    return f"!!binary {base64.b64encode(data).decode()}"


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
HOSTILE = {
    "a gzip bomb": (lambda: packed(8000), "256 MiB"),
    "a body that is a bomb": (lambda: with_bodies(binary(packed(8000))), "256 MiB"),
    "many bodies, each under the limit": (lambda: with_bodies(f"&a {binary(packed(50))}", *["*a"] * 200), "256 MiB"),
    "aliases of aliases": (LAUGHS.encode, "2,000,000 nodes"),
    "deep YAML": (lambda: b"interactions: " + b"[" * 10**6, "nest"),
    "deep JSON": (lambda: b"[" * 10**6, "deeper than 100"),
    "JSON of tiny values": (lambda: packed(200, b"[", b"[],"), "10,000,000 commas"),
    "bodies of tiny values": (lambda: with_bodies(*[binary(packed(10, b"[", b"[],"))] * 9), "10,000,000 commas"),
    "a long cassette line": (lambda: packed(200, HEADER), "128 MiB"),
    "a cassette of tiny values": (lambda: packed(200, HEADER, b'{"type":"x","a":[[],[]]}\n'), "10,000,000 commas"),
}


def refusal(*args):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))

    ran = subprocess.run([sys.executable, "-m", "harness", *args], capture_output=True, text=True, preexec_fn=cap)
    assert (ran.returncode, "Traceback" in ran.stderr) == (2, False), ran.stderr
    return ran.stderr


def test_a_cassette_line_of_tiny_values_is_refused(tmp_path):
    (tmp_path / "run.jsonl").write_bytes(HEADER + b"[" + b"[]," * 20_000_000 + b"0]\n")
    assert "line 2: it holds more than the limit of 10,000,000" in refusal("show", tmp_path / "run.jsonl")


@pytest.mark.parametrize("name", HOSTILE)
def test_import_refuses(name, tmp_path, home):
    make, limit = HOSTILE[name]
    (tmp_path / "file").write_bytes(make())

    assert limit in refusal("import", tmp_path / "file")
    assert list(home.runs.glob("*.jsonl")) == []


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
def test_a_reply_without_end_is_refused(content_type):
    response = Response(FORMATS["anthropic"])
    response.begin(200, {"content-type": content_type})
    for _ in range(65):
        response.feed(b"x" * 2**20)
    assert response.failure
    assert "larger than 64 MiB" in response.result("").failure.message


def test_a_request_of_32_megabytes_is_recorded_replayed_indexed_exported_and_imported(cli, home, tmp_path):
    data = base64.b64encode(random.Random(1).randbytes(24 * 10**6)).decode()
    prompt = [{"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}]
    agent = scripted("A receipt.")
    run = agent.run(prompt)
    assert agent.replay(run.id).output == "A receipt."
    assert ask(home, "SELECT output FROM runs") == [("A receipt.",)]
    assert cli("export", run.id, "--vcr", tmp_path / "run.json").exit_code == 0
    [imported] = json.loads(cli("import", tmp_path / "run.json", "--home", tmp_path, "--format", "json").stdout)
    assert data in (tmp_path / "cassettes" / "runs" / f"{imported['run_id']}.jsonl").read_text()
