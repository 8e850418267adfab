"""Pages that are open in Chromium while their runs go on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import harness
from harness import Agent, Limits, tool
from harness.testing import ScriptedModel, call
from harness.ui.guard import AccessTokens
from harness.ui.server import serving
from tests.analysis.sample import AUSTIN, NOWHERE, PRICE, agent, billed, get_weather, read_page, run
from tests.ui.conftest import TOKENS, expect_step, on_a_thread

PAGES = [call("read_page", number=number, size=4000) for number in (1, 2)]
PLACE = "[String(getSelection()), document.activeElement.className, document.querySelector('.inspected').scrollTop]"


@tool(approval=True)
def refund(amount: int) -> str:
    """Pay back."""
    return "Paid."


class Gate:
    """Holds a run up on another thread until the test opens it."""

    def __init__(self, pool):
        self.pool, self._reached, self._opened = pool, threading.Event(), threading.Event()
        self.start, self.open = pool.submit, self._opened.set

    def hold(self, then):
        self._reached.set()
        self._opened.wait(60)
        return then

    def wait_until_reached(self):
        assert self._reached.wait(30)


@pytest.fixture
def gate():
    with ThreadPoolExecutor() as pool:
        gate = Gate(pool)
        yield gate
        gate.open()


@pytest.fixture(autouse=True)
def quick_polls(page):
    page.add_init_script("{ const later = setTimeout; window.setTimeout = (then, ms) => later(then, ms / 5) }")


def test_news_arrives_and_the_readers_place_stays(page, gate):
    def wait() -> str:
        """Wait."""
        return gate.hold("The wait is over.")

    gate.start(run, PAGES, call("wait"), *[NOWHERE] * 3, tools=[get_weather, read_page, wait])
    gate.wait_until_reached()
    page.goto("/runs/last")
    expect(page.locator(".status")).to_have_text("running")
    page.locator(".inspected").focus()
    page.locator(".inspected .input").last.select_text()
    page.locator(".inspected").evaluate("pane => pane.scrollTop = 60")
    place = page.evaluate(PLACE)
    assert all(place)
    gate.open()
    expect(page.locator(".status")).to_contain_text("stopped")  # with a finding that blames step 3
    expect_step(page, "1")
    assert page.evaluate(PLACE) == place
    page.keyboard.press("j")
    expect(page.locator("#inspector")).to_contain_text("The wait is over.")


def test_a_click_lands_though_news_comes_while_the_button_is_down(page):
    finished = run(AUSTIN, "A hat.")
    page.goto(f"/runs/{finished.id}")
    page.locator('.span.model[data-step="2"]').hover()
    page.mouse.down()
    with page.expect_request_finished(lambda request: request.url.endswith("?step=1")):
        harness.score(finished, "helpful", False)  # whose finding pushes the rows down
    with page.expect_request("**/version"):
        page.wait_for_load_state()
    page.mouse.up()
    expect_step(page, "2")
    expect(page.get_by_label("Scores")).to_contain_text("helpful")


def test_a_call_in_flight_is_not_called_unpriced_and_its_return_moves_nothing(page, gate):
    def wait() -> str:
        """Wait."""
        return in_tool.hold("Done.")

    in_tool = Gate(gate.pool)
    script = iter([lambda: gate.hold(billed(call("wait"))), lambda: billed("A hat.")])
    gate.start(Agent(ScriptedModel(lambda _: next(script)()), tools=[wait], price=PRICE).run, "Hi")
    gate.wait_until_reached()
    for path in ("/", "/runs/last"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text("in flight")
        expect(page.locator("main")).not_to_contain_text("price")
    place = page.locator(".panes").bounding_box()
    gate.open()
    expect(page.locator(".summary")).to_contain_text("$0.0045")
    later = page.locator(".panes").bounding_box()
    in_tool.open()
    assert later == place


def test_a_run_that_is_asking_for_approval_says_for_which_call(page, gate):
    gate.start(agent(call("refund", amount=5), "Done.", tools=[refund]).run, "Hi", approve=lambda _: gate.hold(True))
    gate.wait_until_reached()
    page.goto("/?status=waiting")
    expect(page.locator("tbody tr")).to_contain_text("It waits for approval of refund.")
    page.locator("[data-row]").click()
    expect(page.locator(".status")).to_contain_text("waiting")
    expect(page.get_by_role("status")).to_contain_text('call 1.1: refund { "amount": 5 }')
    gate.open()
    expect(page.locator(".status")).to_have_text("completed")
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_run_whose_call_was_settled_in_a_fork_no_longer_waits(page, cli):
    clerk = agent(call("refund", amount=5), "Done.", call("refund", amount=7), tools=[refund])
    settled = clerk.run("First")
    clerk.resume(clerk.fork(settled, 2), approve={"1.1": True})
    clerk.run("Second")
    page.goto("/?status=waiting")
    expect(page.locator("[data-row]")).to_have_text(["Second"])
    assert settled.id not in cli("runs", "--status", "waiting", "--format", "csv").stdout
    page.goto("/")
    expect(page.locator("tbody .status")).to_have_text(["waiting · approval", "completed", "settled"])
    page.goto(f"/runs/{settled.id}")
    expect(page.get_by_label("Findings")).to_contain_text("no longer waits")
    expect(page.get_by_label("Findings")).not_to_contain_text("--approve")


def test_a_page_follows_a_resume_and_shows_the_approval_once(page):
    clerk = agent(call("refund", amount=5), "Done.", tools=[refund])
    waiting = clerk.run("Hi")
    page.goto(f"/runs/{waiting.id}")
    expect(page.locator("#inspector")).to_contain_text("waits for approval")
    clerk.resume(clerk.resume(waiting), approve={"1.1": True}, who="ops")
    expect(page.locator(".status")).to_have_text("completed")
    expect(page.locator("#inspector .remark")).to_have_text(
        ["Approval asked for refund.", "Approved call 1.1, by ops."]
    )


def test_new_runs_appear_in_an_empty_list_and_are_offered_to_a_reader_who_is_in_it(page):
    rows = page.locator("[data-row]")
    page.goto("/")
    run("Hi", prompt="First")
    expect(rows).to_have_text(["First"])
    page.keyboard.press("j")
    run("Hi", prompt="Second")
    expect(page.get_by_role("button", name="Show 1 new")).to_be_visible()
    expect(rows).to_be_focused()
    page.get_by_role("button", name="Show 1 new").click()
    expect(rows).to_have_text(["Second", "First"])


@pytest.mark.parametrize(
    ("path", "places"),
    [
        ("/", ["td.duration"]),
        ("/?whole=1", ["td.duration"]),
        ("/runs/last", [".summary dd >> nth=-1", ".span.model .number >> nth=0", "#inspector > header .faint"]),
        ("/conversations/last", [".summary dd >> nth=-1", ".turn > header .faint"]),
    ],
)
def test_time_goes_on_while_a_call_hangs(page, gate, path, places):
    gate.start(Agent(ScriptedModel(lambda _: gate.hold("A hat."))).run, "Hi")
    gate.wait_until_reached()
    page.goto(path)
    for place in map(page.locator, places):
        expect(place).not_to_have_text(place.text_content())


def test_a_page_says_when_its_run_is_gone(page, gate):
    gate.start(Agent(ScriptedModel(lambda _: gate.hold("A hat."))).run, "Hi")
    gate.wait_until_reached()
    page.goto("/runs/last")
    cassette = harness.load("last").cassette
    elsewhere = cassette.rename(cassette.with_suffix(".moved"))
    expect(page.get_by_role("alert")).to_contain_text("no longer in the home folder")
    expect(page.locator(".status")).to_have_text("was running")
    expect(page.locator(".span.model")).to_contain_text("was in flight")
    elsewhere.rename(cassette)
    expect(page.locator(".status")).to_have_text("running")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_page_says_when_its_viewer_is_gone(browser, home, gate):
    gate.start(Agent(ScriptedModel(lambda _: gate.hold("A hat."))).run, "Hi")
    gate.wait_until_reached()
    with browser.new_page() as page:
        with on_a_thread(serving(home, TOKENS)) as url:
            page.goto(f"{url}/?token={TOKENS.lasting}")
        expect(page.get_by_role("alert")).to_contain_text("The viewer does not answer")
        expect(page.locator(".status")).to_have_text("was running")
        with on_a_thread(serving(home, AccessTokens(), int(url.rpartition(":")[2]))):
            expect(page.get_by_role("alert")).to_contain_text("Open the link that it printed")


def test_the_transcript_keeps_the_readers_step_when_earlier_ones_push_it_past_a_page(page, gate):
    def wait() -> str:
        """Wait."""
        return gate.hold("Done.")

    def reader(name, *first, pages):
        script = [*first, *(call("read_page", number=number) for number in range(pages)), "Read."]
        return agent(*script, name=name, tools=[wait, read_page], limits=Limits(steps=None)).as_tool()

    readers = [reader("slow", call("wait"), pages=55), reader("quick", pages=12)]
    both = [call("slow", task="Read"), call("quick", task="Read")]
    running = gate.start(run, both, "Done.", tools=readers, limits=Limits(steps=None))
    gate.wait_until_reached()
    page.goto("/runs/last/transcript")
    expect(page.locator(".turn")).to_have_count(15)
    read = page.locator('[id="step-1.2.5"]')
    read.evaluate("step => step.scrollIntoView()")
    place = read.bounding_box()["y"]
    gate.open()
    running.result(30)
    expect(page.locator(".status")).to_have_text("completed")
    expect(page.get_by_label("Pages")).to_contain_text("1\N{EN DASH}71 of 72 steps")
    assert read.bounding_box()["y"] == pytest.approx(place, abs=2)
    page.get_by_role("link", name="Next", exact=True).click()
    expect(page.locator(".turn").last).to_have_id("step-2")


@pytest.mark.parametrize("path", ["/", "/dashboards", "/quality"])
def test_an_empty_pages_commands_name_the_home_folder(page, home, path):
    page.goto(path)
    commands = [each for each in page.locator(".command code").all_text_contents() if "--help" not in each]
    assert {f"--home {home.root}" in command.partition(" -- ")[0] for command in commands} == {True}
