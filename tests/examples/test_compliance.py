import json
import socket
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

import harness
from harness.examples.compliance.reviewer import agent, search_code
from harness.testing import Reply, call
from tests.scenes import outcome
from tests.ui.conftest import browser as browser

MARKUP = "<img src=x onerror=alert(1)>'); DROP TABLE findings;\n\ndata: 1"
REVIEW = "/review?report=Mill+Lane+offices"


@pytest.fixture
def serve():
    """Starts the app as a user would, and gives its URL."""
    processes = []

    def start(*options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-u", "-m", "harness.examples.compliance", "--port", str(port), *options]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        assert "Running on" in processes[-1].stdout.readline()
        return f"http://127.0.0.1:{port}"

    yield start
    for process in processes:
        process.terminate()
        assert process.communicate(timeout=30)[1] == ""


def post(url, **headers):
    return urlopen(Request(url, method="POST", headers=headers), timeout=60)


def messages(response):
    return (json.loads(line.removeprefix(b"data: ")) for line in response if line.strip())


def test_the_code_is_searched_by_any_word():
    assert list(search_code("Footings and guards")) == ["6.1", "7.1"]
    assert search_code("a lift") == "No section mentions those words."


def test_with_no_key_the_page_is_told_and_the_test_model_works(serve):
    with post(serve() + REVIEW) as response:
        assert "ANTHROPIC_API_KEY is not set" in list(messages(response))[-1]["step"]
    with post(serve("--model", "test") + REVIEW) as response:
        last = list(messages(response))[-1]
    assert last["findings"] == [["Mill Lane offices", "3.1", "passes", "test", harness.load("last").id]]


def test_other_sites_and_unknown_reports_start_no_run(serve, home):
    url = serve("--model", "test")
    for path, headers, status in [
        (REVIEW, {"Origin": "https://example.invalid"}, 403),
        (REVIEW, {"Host": "example.invalid"}, 403),
        ("/review?report=x", {}, 404),
    ]:
        with pytest.raises(HTTPError, match=str(status)):
            post(url + path, **headers)
    assert not home.runs.exists()


def test_a_client_that_leaves_interrupts_the_run_and_its_cassette_replays(moves, serve):
    moves += [call("read_report"), Reply("Too late.", delay=20)]
    with post(serve() + REVIEW) as response:
        next(message for message in messages(response) if message["step"].startswith("← Mill Lane"))
    deadline = time.monotonic() + 15
    while harness.load("last").status == "running" and time.monotonic() < deadline:
        time.sleep(0.05)

    assert outcome(harness.load("last")) == outcome(agent.replay("last")) == ("interrupted", "cancelled")


def test_in_a_browser_steps_stream_in_and_text_stays_text(moves, serve, browser):
    from playwright.sync_api import expect

    findings = [call("write_finding", section=section, verdict="fails", note=MARKUP) for section in ("9.9", "3.1")]
    moves += [call("read_report"), call("search_code", keywords="office"), findings, Reply(MARKUP, delay=2)]
    with browser.new_page() as page:
        page.goto(serve())
        button = page.get_by_role("button", name="Run auto-review").first
        button.click()

        expect(page.locator("tbody td").nth(3)).to_have_text(MARKUP)
        expect(button).to_be_disabled()
        expect(page.locator("li").last).to_have_text(f"completed: {MARKUP}")
        expect(page.locator("ol").first).to_contain_text("There is no section '9.9'")
        expect(button).to_be_enabled()
        assert page.locator("img").count() == 0
        page.reload()
        expect(page.locator("tbody td")).to_have_text(
            ["Mill Lane offices", "3.1", "fails", MARKUP, harness.load("last").id]
        )
        assert page.locator("img").count() == 0
