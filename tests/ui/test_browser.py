"""The pages in real Chromium."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness import Limits
from harness.testing import call
from tests.analysis.sample import AUSTIN, NOWHERE, TAIPEI, agent, billed, planner_run, reading_run, run

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def expect_step(page, at):
    expect(page.locator("#inspector [data-at]")).to_have_attribute("data-at", at)
    expect(page.locator(".span.model[aria-current]")).to_have_attribute("data-step", at)


def test_an_empty_home_says_how_to_begin(page):
    for path in ("/", "/dashboards"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text("harness run weather")


def test_runs_are_searched_filtered_and_opened_by_keyboard(page):
    run(AUSTIN, "A hat.", prompt="First", tags={"customer": "acme"})
    rainy = run(TAIPEI, "Boots.", prompt="Second")
    run(AUSTIN, prompt="Third", limits=Limits(steps=1))
    rows = page.locator("[data-row]")
    page.goto("/")
    expect(rows).to_have_text(["Third", "Second", "First"])
    page.get_by_role("link", name="customer=acme").click()
    expect(rows).to_have_text(["First"])
    page.goto("/")
    page.get_by_label("Status").select_option("stopped")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_contain_text(["The run reached its limit on steps."])
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type("c, RAIN\n")
    expect(rows).to_have_text(["Second"])
    page.wait_for_load_state()
    page.keyboard.type("j\n")
    expect(page).to_have_url(f"/runs/{rainy.id}")


def test_keys_step_through_sub_agents_and_every_step_has_a_link(page):
    page.goto(f"/runs/{planner_run().id}")
    expect_step(page, "1")
    for key, at in (("j", "1.2.1"), ("ArrowRight", "1.2.2"), ("j", "2"), ("j", "2"), ("k", "1.2.2")):
        page.keyboard.press(key)
        expect_step(page, at)
    page.keyboard.press("2")
    expect(page.locator("#inspector")).to_contain_text("You scout.")
    page.keyboard.press("3")
    expect(page.locator("#inspector")).to_contain_text("Since step 1.2.1: 1 message kept, 0 removed and 2 added.")
    page.reload()
    expect_step(page, "1.2.2")
    expect(page.locator("#inspector .new")).to_contain_text("24 C, rain")


def test_a_failed_run_opens_where_it_went_wrong_with_commands_to_copy(page, home):
    failed = run(AUSTIN, NOWHERE, NOWHERE, NOWHERE)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/runs/last")
    expect(page).to_have_url(f"/runs/{failed.id}")
    expect_step(page, "2")
    page.locator(".finding.error summary").first.click()
    expect(page.locator(".finding pre", has_text="Traceback")).to_be_visible()
    page.locator('.span.model[data-step="3"]').click()
    expect_step(page, "3")
    page.locator("#inspector").get_by_label("Copy the command").first.click()
    expect(page.get_by_text("Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"harness fork {failed.id} --home {home.root} --at 3 --agent AGENT"


def test_the_transcript_renders_markdown_and_images(page):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    run("**Bold**\n\n| a | b |\n|--:|:-:|\n| 1 | 2 |", prompt=[image, {"type": "text", "text": "What is it?"}])
    page.goto("/runs/last/transcript")
    expect(page.locator(".prose strong")).to_have_text("Bold")
    expect(page.locator(".prose td")).to_have_text(["1", "2"])
    expect(page.locator("img.attached")).to_have_js_property("naturalWidth", 1)


def test_recorded_text_stays_text_and_loads_nothing(page, viewer):
    target = f"{viewer}/pointed-at"
    markup = f'"></textarea></pre><img class=planted src={target}><script class=planted>document.title=1</script>'
    text = f"{markup} ![picture]({target}) [link](javascript:void(0)) [local](/sql)"
    linked = {"type": "image", "source": {"type": "url", "url": target}}
    prompt = [linked, {"type": "text", "text": text}]
    loud = run(call(markup, text=text), text, prompt=prompt, system=text, name=markup, tags={markup: markup})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    views = ("", "?step=2&view=sent", "?step=2&view=changes", "/transcript", "/cost")
    others = (
        "/",
        f"/compare?run={loud.id}&run={run('Hi').id}",
        "/dashboards/spend",
        "/dashboards/tools",
        f"/sql?q={markup}",
    )
    for path in (*(f"/runs/{loud.id}{view}" for view in views), *others):
        page.goto(path)
        assert "planted" in page.locator("main").text_content()
        assert page.locator(".planted, main img, main script, .prose a:not([href^=http])").count() == 0
    assert target not in asked


def test_a_run_in_progress_updates_by_itself(page):
    entered, release = threading.Event(), threading.Event()

    def wait() -> str:
        """Wait."""
        entered.set()
        release.wait(60)
        return "The wait is over."

    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(run, call("wait"), "A hat.", tools=[wait])
            assert entered.wait(30)
            page.goto("/runs/last")
            expect(page.locator(".status")).to_have_text("running")
            page.evaluate("window.unreloaded = true")
        finally:
            release.set()
    expect(page.locator(".status")).to_have_text("completed")
    expect(page.locator("#inspector")).to_contain_text("The wait is over.")
    page.keyboard.press("j")
    expect_step(page, "2")
    assert page.evaluate("window.unreloaded")


def test_a_run_of_a_thousand_steps(page):
    reading_run(999)
    page.goto("/runs/last?step=999")
    expect(page.locator(".span")).to_have_count(2000)
    page.keyboard.press("j")
    expect_step(page, "1000")
    expect(page.locator(".span[aria-current]")).to_be_in_viewport()
    page.keyboard.press("2")
    expect(page.locator("#inspector .message")).to_have_count(1999)
    page.get_by_role("link", name="Transcript").click()
    page.get_by_role("link", name="Last").click()
    expect(page.locator(".turn").last).to_contain_text("The end.")
    page.get_by_role("link", name="Cost", exact=True).click()
    expect(page.locator("svg.chart")).to_have_count(2)


def test_two_ticked_runs_are_compared_side_by_side(page):
    parent = run(AUSTIN, TAIPEI, "A hat.")
    agent("Boots.").fork(parent, 3, results={"2.1": "Snow"})
    page.goto("/?sort=oldest")
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("button", name="Compare two").click()
    expect(page.locator("h1")).to_have_text("The runs part at step 2.")
    expect(page.locator("#parting .added")).to_have_text("+Snow")


def test_a_dashboards_rows_link_to_their_runs(page):
    spent = run(billed(AUSTIN), billed("A hat."))
    page.goto("/dashboards")
    expect(page.locator(".figures dd").first).to_have_text("$0.0090")
    page.get_by_role("link", name=spent.id).first.click()
    expect(page.locator("h1")).to_have_text("What should I wear?")


def test_the_console_runs_a_query_and_links_to_the_step(page):
    planned = planner_run()
    page.goto("/sql")
    expect(page.get_by_label("Schema")).to_contain_text("unpriced_calls")
    page.get_by_label("Query").fill("SELECT run_id, path FROM model_calls WHERE agent = 'scout' AND step = 2")
    page.keyboard.press("Control+Enter")
    page.get_by_role("link", name=planned.id).click()
    expect_step(page, "1.2.2")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 900)])
def test_pages_follow_the_colour_scheme_and_fit_the_window(page, scheme, width):
    run(AUSTIN, NOWHERE, "w" * 500, prompt="w" * 500)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 700})
    for path in ("/", "/runs/last", "/runs/last/transcript", "/runs/last/cost", "/compare?run=last&run=last", "/sql"):
        page.goto(path)
        red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red > 128) == (scheme == "light")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
