import json
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace
from functools import partial
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from aiohttp.test_utils import TestServer as Server
from playwright.sync_api import expect

import harness
from harness.examples.compliance import findings
from harness.examples.compliance.app import make_app
from harness.examples.compliance.reviewer import agent, search_code
from harness.testing import Fault, Reply, call
from tests.scenes import outcome
from tests.ui.conftest import browser as browser
from tests.ui.conftest import on_a_thread

COMMAND = [sys.executable, "-u", "-m", "harness.examples.compliance"]
MARKUP = "<img src=x onerror=alert(1)>'); DROP TABLE findings;\n\ndata: 1"
REVIEW = "/review?report=Mill+Lane+offices"


@pytest.fixture
def serve():
    """Starts the app in this process, and gives its URL."""

    @asynccontextmanager
    async def serving(database=":memory:", **options):
        async with Server(make_app(replace(agent, **options), findings.open_database(database))) as server:
            yield f"http://127.0.0.1:{server.port}"

    with ExitStack() as servers:
        yield lambda **options: servers.enter_context(on_a_thread(serving(**options)))


def finding(note, section="3.1"):
    return call("write_finding", section=section, verdict="fails", note=note)


def post(url, **headers):
    return urlopen(Request(url, method="POST", headers=headers), timeout=60)


def messages(response):
    return (json.loads(line.removeprefix(b"data: ")) for line in response if line.strip())


def test_the_code_is_searched_by_any_word():
    assert list(search_code("Footings and guards")) == ["6.1", "7.1"]
    assert search_code("a lift") == "No section mentions those words."


def test_with_no_key_the_page_is_told(serve):
    with post(serve() + REVIEW) as response:
        assert "ANTHROPIC_API_KEY is not set" in list(messages(response))[-1]["step"]


def test_the_command_names_a_port_in_use_and_reviews_with_the_test_model():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        refused = subprocess.run([*COMMAND, "--port", port], capture_output=True, text=True, timeout=60)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "Pass another --port" in refused.stderr
    with subprocess.Popen([*COMMAND, "--port", port, "--model", "test"], stdout=subprocess.PIPE, text=True) as app:
        try:
            assert "Running on" in app.stdout.readline()
            with post(f"http://127.0.0.1:{port}{REVIEW}") as response:
                last = list(messages(response))[-1]
        finally:
            app.terminate()
    assert last["findings"] == [["Mill Lane offices", "3.1", "passes", "test", harness.load("last").id]]


def test_only_a_completed_review_counts_and_it_replaces_the_one_before(moves, serve, tmp_path):
    url = serve(database=tmp_path / "db")

    def notes_after(*script):
        moves.extend(script)
        with post(url + REVIEW) as response:
            response.read()
        return [row[3] for row in findings.rows(sqlite3.connect(tmp_path / "db"))]

    assert notes_after([finding("first"), finding("cover", "5.1")], "Done.") == ["first", "cover"]
    assert notes_after(finding("cut short"), Fault(400)) == ["first", "cover"]
    assert notes_after(finding("slip"), finding("second"), "Done.") == ["second"]
    assert notes_after("I cannot review this.") == ["second"]


def test_a_locked_database_is_named_as_the_cause(moves, serve, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    moves += [finding("Too weak."), "Done."]
    url = serve(database=tmp_path / "db")
    with closing(sqlite3.connect(tmp_path / "db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with post(url + REVIEW) as response:
            last = list(messages(response))[-1]["step"]
        with pytest.raises(HTTPError) as refused:
            urlopen(url)
        assert "database is locked" in refused.value.read().decode()
    assert "database is locked" in last
    assert f"harness show {harness.load('last').id}" in last


def test_a_review_that_is_under_way_has_written_nothing_that_a_crash_could_leave(moves, serve, tmp_path):
    moves += [finding("A draft."), Reply("Too late.", delay=20)]
    with post(serve(database=tmp_path / "db") + REVIEW) as response:
        next(message for message in messages(response) if message["step"] == "← Recorded.")
        assert sqlite3.connect(tmp_path / "db").execute("SELECT * FROM findings").fetchall() == []


def test_other_sites_and_unknown_reports_start_no_run(serve, home):
    url = serve(model="test")
    for path, headers, status in [
        (REVIEW, {"Origin": "https://example.invalid"}, 403),
        (REVIEW, {"Host": "example.invalid"}, 403),
        ("/review?report=x", {}, 404),
    ]:
        with pytest.raises(HTTPError, match=str(status)):
            post(url + path, **headers)
    assert not home.runs.exists()


def test_a_retry_shows_and_stop_interrupts_the_run_whose_cassette_replays(moves, serve, browser):
    moves += [Fault(529, "Overloaded"), finding("A draft."), Reply("Too late.", delay=20)]
    with browser.new_page() as page:
        page.goto(serve())
        page.get_by_role("button", name="Run auto-review").first.click()
        expect(page.locator("li").last).to_have_text("← Recorded.")
        expect(page.locator("li").nth(1)).to_contain_text("The model call failed (Overloaded). Trying again")
        page.get_by_role("button", name="Stop").first.click()
        expect(page.locator("li").last).to_contain_text("Stopped.")
        deadline = time.monotonic() + 15
        while harness.load("last").status == "running" and time.monotonic() < deadline:
            time.sleep(0.05)
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(0)
    assert outcome(harness.load("last")) == outcome(agent.replay("last")) == ("interrupted", "cancelled")


def test_in_a_browser_steps_stream_in_and_text_stays_text(moves, serve, browser):
    written = [finding(MARKUP, "9.9"), finding(MARKUP)]
    moves += [call("read_report"), call("search_code", keywords="office"), written, Reply(MARKUP, delay=1)]
    with browser.new_page() as page:
        page.goto(serve())
        button = page.get_by_role("button", name="Run auto-review").first
        button.click()

        expect(button).to_be_disabled()
        expect(page.locator("tbody td").nth(3)).to_have_text(MARKUP)
        expect(page.locator("li").last).to_have_text(f"completed: {MARKUP}")
        expect(page.locator("ol").first).to_contain_text("There is no section '9.9'")
        expect(button).to_be_enabled()
        assert page.locator("img").count() == 0
        page.reload()
        expect(page.locator("tbody td")).to_have_text(
            ["Mill Lane offices", "3.1", "fails", MARKUP, harness.load("last").id]
        )
        assert page.locator("img").count() == 0
