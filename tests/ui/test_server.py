import fcntl
import http.client
import json
import re
import signal
import subprocess
import sys
from urllib.parse import quote, urlencode

import pytest

from harness import Limits, tool
from harness.analysis.loading import load_run
from harness.formats import FORMATS
from harness.reports.dashboards.panels import find_dashboards
from harness.testing import Fault
from harness.traffic.importing import Importer, files_under
from harness.ui import listing
from tests.analysis.sample import AUSTIN, agent, billed, get_weather, kill_after, run
from tests.ui.conftest import TOKENS


def fetch(viewer, path, form=None, **headers):
    connection = http.client.HTTPConnection(viewer.removeprefix("http://"))
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    port = headers.get("Host", viewer).partition("]")[2 if "]" in headers.get("Host", "") else 0].split(":")[-1]
    headers.setdefault("Cookie", f"harness-{port if port.isdigit() else 80}={TOKENS.lasting}")
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
    with connection.getresponse() as response:
        response.text = response.read().decode()
    connection.close()
    return fetch(viewer, response.headers["Location"]) if response.status == 302 else response


def listed(viewer, query):
    return re.findall(r"data-row>(.*?)</a>", fetch(viewer, f"/?{query}").text)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 200),
        ({"Host": "example.test"}, 403),
        ({"Host": "localhost.example.test"}, 403),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "image"}, 403),
    ],
)
def test_it_answers_only_its_own_pages_and_plain_links(viewer, headers, status):
    response = fetch(viewer, "/sql", **headers)
    assert response.status == status
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_another_site_cannot_run_a_query(viewer):
    assert fetch(viewer, "/sql", {"q": "SELECT 6 * 7"}, Origin="http://example.test").status == 403
    link = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
    assert ">42<" not in fetch(viewer, "/sql?q=SELECT+6*7", **link).text
    assert ">42<" in fetch(viewer, "/sql", {"q": "SELECT 6 * 7"}, Origin=viewer).text


def test_a_run_is_never_named_by_a_path(viewer):
    path = quote(str(run("Hi").cassette), safe="")
    for address in (f"/runs/{path}", f"/compare?run={path}&run=last"):
        response = fetch(viewer, address)
        assert (response.status, "is no run id" in response.text) == (404, True)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/nothing", 404, "no such page"),
        ("/runs/zzz", 404, "No run in"),
        ("/runs/last?step=9", 400, "It has 1 step."),
        ("/dashboards/nothing", 404, "There is no dashboard"),
        ("/?since=soon", 400, "is not a time"),
        ("/?tag=acme", 400, "NAME=VALUE"),
        ("/?page=-1", 400, "must be a number"),
        ("/?page=99&sort=x", 200, "data-row"),
        ("/?q=%27%25%00(", 200, "No run matches"),
        ("/compare?run=last", 200, "Compare two runs"),
    ],
)
def test_a_wrong_address_gets_a_clear_page(viewer, path, status, message):
    run("Hi")
    response = fetch(viewer, path)
    assert (response.status, message in response.text) == (status, True)


def test_runs_are_filtered_sorted_and_paged(viewer, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    run(billed(AUSTIN), billed("A hat."), prompt="dear", name="other")
    run(billed("Boots."), prompt="cheap")
    run(billed(AUSTIN), billed("A cap."), prompt="free", price=None)
    assert (listed(viewer, "sort=cost"), listed(viewer, "sort=cost&page=2")) == (["dear", "cheap"], ["free"])
    assert (listed(viewer, "agent=other"), listed(viewer, "q=boots&model=scr&since=1h")) == (["dear"], ["cheap"])
    assert listed(viewer, "model=gpt") == listed(viewer, "until=1h") == []


def test_the_request_is_served_as_it_was_sent(viewer):
    stylist = agent(AUSTIN, "A hat.")
    stylist.run("Hi \u202e")
    assert json.loads(fetch(viewer, "/runs/last/request.json?step=2").text) == stylist.model.requests[1]


def test_a_run_that_died_before_its_first_step(viewer):
    killed = kill_after(run("Hi"), "run_started")
    for view in ("", "/transcript", "/cost"):
        assert "The process died" in fetch(viewer, f"/runs/{killed}{view}").text


def test_a_run_that_died_while_it_asked_for_approval_is_not_called_waiting(viewer):
    killed = kill_after(run(AUSTIN, "A hat.", tools=[tool(get_weather, approval=True)]), "approval_asked")
    assert ">interrupted · killed<" in fetch(viewer, f"/runs/{killed}").text


def test_a_step_that_a_limit_prevented_opens_the_one_before(viewer):
    run(AUSTIN, AUSTIN, limits=Limits(steps=2))
    assert 'data-at="2"' in fetch(viewer, "/runs/last?step=3").text


def test_the_turns_of_a_kept_conversation_link_to_each_other(viewer, home):
    stylist = agent("Hello.", "A hat.")
    stylist.run("And now?", after=stylist.run("Hi")).cassette.rename(home.kept / "chat.jsonl")
    assert 'href="/runs/chat%231"' in fetch(viewer, "/runs/chat").text
    assert 'href="/conversations/chat%231?turn=1"' in fetch(viewer, "/runs/chat%231").text
    assert "A hat." in fetch(viewer, "/conversations/chat%231").text


def test_a_conversation_links_to_a_branch_in_another_cassette(viewer):
    stylist = agent("Hello.", "A hat.")
    first = stylist.run("Hi")
    with first.cassette.open() as busy:
        fcntl.flock(busy, fcntl.LOCK_EX)
        branch = stylist.run("And now?", after=first)
    assert f'href="/conversations/{branch.id}">And now?' in fetch(viewer, f"/conversations/{first.id}").text
    assert "Hello." in fetch(viewer, f"/conversations/{branch.id}").text


def test_a_total_says_that_a_cut_stream_cost_more(viewer):
    run(Fault("early_end"), billed("A hat."))
    assert "+ 1 call unpriced or incomplete" in fetch(viewer, "/runs/last").text


def test_a_damaged_cassette_is_named_and_spoils_no_other(viewer, home):
    run("Hi", prompt="sound")
    home.cassette("damaged").write_text("nonsense\n")
    assert listed(viewer, "") == ["sound"]
    assert "1 cassette could not be read" in fetch(viewer, "/").text


def test_every_page_renders_real_traffic_in_every_format(viewer, home, traffic):
    importer, files = Importer(home), files_under([traffic / "cassettes", traffic.with_name("traffic-2") / "cassettes"])
    ids = [run_id for path in files for run_id in importer.add(path).run_ids]
    paths = [f"/runs/{run_id}{view}" for run_id in ids for view in ("?view=sent", "/transcript")]
    paths += [f"/runs/{run_id}/cost" for run_id in ids[::8]] + [f"/dashboards/{name}" for name in find_dashboards(home)]
    pages = {path: fetch(viewer, path) for path in paths}
    assert [path for path, page in pages.items() if page.status != 200] == []

    transcripts = {run_id: pages[f"/runs/{run_id}/transcript"].text for run_id in ids}
    cited = {load_run(run_id, home).spent[0].request.api for run_id, text in transcripts.items() if "<sup>[1]" in text}
    assert cited == set(FORMATS)
    assert not any("<summary>None<" in text for text in transcripts.values())  # Gemini's parts have no `type`


def test_the_command_serves_until_ctrl_c_and_names_a_taken_port():
    command = [sys.executable, "-m", "harness", "ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, _, query = process.stdout.readline().strip().partition("/?")
            assert [fetch(url, path).status for path in ("/sql", "/sql?token=", "/sql?token=%C3%BC")] == [403] * 3
            let_in = fetch(url, f"/sql?q=1&{query}")
            assert (let_in.status, let_in.headers["Location"]) == (307, "/sql?q=1")
            assert fetch(url, "/sql", Cookie=let_in.headers["Set-Cookie"].partition(";")[0]).status == 200
            second = subprocess.run([*command[:-1], url.rpartition(":")[2]], capture_output=True, text=True, timeout=60)
            assert (second.returncode, "Pass another --port" in second.stderr) == (2, True)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
