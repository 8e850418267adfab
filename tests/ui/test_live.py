"""Pages that are open in Chromium while their runs go on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import harness
from harness import Agent, tool
from harness.testing import ScriptedModel, call
from tests.analysis.sample import AUSTIN, NOWHERE, PRICE, agent, billed, get_weather, read_page, run
from tests.ui.conftest import expect_step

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
    page.goto("/")
    expect(page.locator("tbody tr")).to_contain_text("It waits for approval of refund.")
    page.locator("[data-row]").click()
    expect(page.locator(".status")).to_contain_text("waiting")
    expect(page.get_by_role("status")).to_contain_text('call 1.1: refund { "amount": 5 }')
    gate.open()
    expect(page.locator(".status")).to_have_text("completed")
    expect(page.get_by_role("status")).to_have_count(0)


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
