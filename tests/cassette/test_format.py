import json
import os
import resource
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness import CassetteError, Divergence, HarnessError, replay_run
from harness.cassette import reader
from harness.cassette.reader import read
from harness.cassette.writer import save
from harness.core.history import History
from harness.testing import Fault, Reply, call
from tests.scenes import UNLIMITED, echo, events, requests, results, scripted, turns


@pytest.fixture
def agent():
    child = scripted("Found.", name="child")
    first = Reply(call("echo", text="台北\u2028" * 30), call("child", task="t"), thinking="Hm.")
    return scripted(Fault(529), first, "Done.", tools=[echo, child.as_tool()], system="Be brief.")


@pytest.fixture
def run(agent):
    return agent.run("Go")


def test_every_event_and_request_comes_back_equal(agent, run):
    [stored] = read(run.cassette).runs
    assert stored.events == run.events
    assert [each.request.body() for each in stored.model_attempts if "." not in each.request.at] == requests(agent)


def test_size_grows_linearly_and_stays_under_twice_the_tools_output():
    def page(number: int) -> str:
        return f"{number:04}" + "x" * 2044

    agent = scripted(
        lambda body: call("page", number=turns(body)) if turns(body) < 300 else "Done.", tools=[page], limits=UNLIMITED
    )
    lines = agent.run("Go").cassette.read_bytes().splitlines()
    early, late = (sum(map(len, part)) for part in (lines[7:407], lines[-403:-3]))
    assert late < 1.02 * early
    assert sum(map(len, lines)) < 2 * 300 * 2048


def test_a_result_that_compaction_keeps_is_not_stored_again():
    def page(number: int) -> str:
        return f"page {number:04} " + "x" * 40

    moves = [call("page", number=number) for number in range(800)]
    run = scripted(*moves, "Summary.", "Done.", tools=[page], limits=UNLIMITED, context_window=45_000).run("Go")
    stored = run.cassette.read_text()
    assert events(run, "compacted")[0].keep > 128
    assert {stored.count(f'"{each.output}"') for each in results(run)} == {1}


def test_histories_that_branch_each_encode_their_own_messages():
    trunk = History.of([{"n": 1}, {"n": 2}])
    left, right = trunk.extend([{"n": 3}]), trunk.extend([{"n": 4}, {"n": 5}])
    for history in (trunk, left, right, left, left, trunk):
        assert list(map(json.loads, history.encoded())) == history.messages()


@pytest.mark.parametrize(
    "travel",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b"  \n\n"),
        lambda data: b"\n".join(json.dumps(json.loads(line), sort_keys=True).encode() for line in data.splitlines()),
    ],
    ids=["crlf", "bom", "no last newline", "blank lines", "reformatted"],
)
def test_a_cassette_that_passed_through_windows_git_or_an_editor_still_replays(agent, run, travel):
    run.cassette.write_bytes(travel(run.cassette.read_bytes()))
    assert agent.replay(run.cassette).output == "Done."


def test_a_torn_last_line_is_tolerated_and_a_resume_writes_over_it(agent, run):
    run.cassette.write_bytes(run.cassette.read_bytes()[:-30])
    assert harness.load(run.id).reason == "killed"
    assert agent.resume(run.id).output == harness.load(run.id).output == "Done."


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"type":"tool_started","call":', "damaged at line 4"),
        (b"<<<<<<< HEAD", "damaged at line 4"),
        (b'{"type":"tool_finished","id":3}', "damaged at line 4"),
        (b'{"type":"warned","kind":"k","message":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "line 4.*nested deeper"),
    ],
    ids=["torn", "conflict", "wrong type", "deep"],
)
def test_damage_elsewhere_names_the_line(run, line, message):
    lines = run.cassette.read_bytes().splitlines()
    run.cassette.write_bytes(b"\n".join([*lines[:3], line, *lines[3:]]))
    with pytest.raises(CassetteError, match=message):
        read(run.cassette)


def test_an_endless_line_is_refused_under_a_memory_cap(run):
    with run.cassette.open("ab") as file:
        file.truncate(8 * 2**30)
    refused = subprocess.run(
        [sys.executable, "-m", "harness", "show", run.cassette],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )
    run.cassette.unlink()
    assert (refused.returncode, f"limit of {reader.MAX_LINE_BYTES >> 20} MiB" in refused.stderr) == (2, True)


def test_a_newer_format_asks_for_an_upgrade(run):
    run.cassette.write_text(run.cassette.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(CassetteError, match="Upgrade"):
        read(run.cassette)


def test_unknown_events_are_kept_and_skipped(run, tmp_path):
    lines = run.cassette.read_text().split("\n")
    unknown = json.dumps({"type": "telepathy", "run_id": run.id, "at": "1"}, separators=(",", ":"))
    run.cassette.write_text("\n".join([*lines[:3], unknown, *lines[3:]]))
    assert replay_run(run.cassette).output == "Done."
    save(tmp_path / "copy.jsonl", read(run.cassette).runs[0].events)
    assert unknown in (tmp_path / "copy.jsonl").read_text()


def test_no_damaged_cassette_gives_anything_but_a_run_or_a_clear_error(run, tmp_path):
    from tests.formats.test_every_format import JUNK, places

    original, path = run.cassette.read_bytes().splitlines(), tmp_path / "fuzzed.jsonl"

    @settings(max_examples=800)
    @given(
        st.randoms(use_true_random=False),
        st.sampled_from(JUNK),
        st.sampled_from(["value", "value", "key", "line", "swap"]),
    )
    def check(random, junk, how):
        lines, at = list(original), random.randrange(len(original))
        parsed = json.loads(lines[at])
        holder, key = random.choice(list(places(parsed)))
        if how == "value":
            holder[key] = junk
        elif how == "key":
            del holder[key]
        lines[at] = json.dumps(parsed).encode()
        if how in ("line", "swap"):
            moved = lines.pop(at)
            lines[random.randrange(len(lines)) : 0] = [moved] * (how == "swap")
        path.write_bytes(b"\n".join(lines) + b"\n")
        try:
            assert harness.why(path).run_id == harness.diff(path, run).a.run_id == replay_run(path).id
        except HarnessError as error:
            assert "Traceback" not in str(error) or isinstance(error, Divergence)

    check()


def test_when_the_disk_fills_the_run_stops_before_its_next_effect(monkeypatch, caplog):
    ran, write = [], os.write

    def fill_the_disk() -> None:
        ran.append("fill")

        def full(descriptor, data):
            if data.startswith(b'{"type"'):
                raise OSError(28, os.strerror(28))
            return write(descriptor, data)

        monkeypatch.setattr(os, "write", full)

    agent = scripted(lambda body: "Done." if turns(body) else call("fill_the_disk"), tools=[fill_the_disk])
    run = agent.run("Go")
    assert (run.reason, "No space left" in run.detail, len(requests(agent))) == ("cassette_error", True, 1)
    assert len(events(harness.load(run.id), "tool_started")) == 1

    monkeypatch.setattr(os, "write", write)
    monkeypatch.setenv("HARNESS_UNRECORDED", "continue")
    assert (agent.run("Go").status, "goes on unrecorded" in caplog.text) == ("completed", True)


def test_a_home_that_cannot_be_written_is_refused_before_any_call(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path / "file" / "home"))  # not even root can write there
    agent = scripted("Done.")
    with pytest.raises(CassetteError, match="HARNESS_UNRECORDED=continue"):
        agent.run("Go")
    assert requests(agent) == []
    monkeypatch.setenv("HARNESS_UNRECORDED", "continue")
    assert agent.run("Go").output == "Done."


def test_a_run_is_found_by_id_part_trace_name_or_path(run, home):
    harness.keep(run, "kept/one")
    for reference in (run.id, run.id[-8:], run.trace_id, run.trace_id[:12], "last", "kept/one", run.cassette):
        assert harness.load(reference).id == run.id
    scripted("Done.").run("Go")
    for reference, message in [(run.id[:3], "several runs"), ("zzz", "No run"), ("no/such.jsonl", "no cassette")]:
        with pytest.raises(CassetteError, match=message):
            harness.load(reference)
