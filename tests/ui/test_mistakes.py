"""A typing mistake is named beside its field, and the rest of the page stays."""

from datetime import date

from playwright.sync_api import expect

from harness.testing import Fault
from tests.analysis.sample import AUSTIN, NOWHERE, planner_run, run
from tests.ui.conftest import expect_step


def test_a_wrong_date_keeps_the_search_and_one_day_is_a_period(page):
    run("Hi", prompt="Boots?")
    run("Hi", prompt="Hat?")
    page.goto("/?q=boots")
    page.get_by_label("Until").fill("2026-13-01")
    page.keyboard.press("Enter")
    expect(page.get_by_role("search").get_by_role("alert")).to_contain_text("'2026-13-01' is not a time")
    expect(page.locator("[aria-invalid]")).to_have_value("2026-13-01")
    expect(page.get_by_label("Search")).to_have_value("boots")
    for field in ("Since", "Until"):
        page.get_by_label(field).fill(str(date.today()))
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("[data-row]")).to_have_text(["Boots?"])


def test_a_wrong_date_keeps_the_patterns_page(page):
    run(NOWHERE, "No idea.")
    page.goto("/patterns?agent=stylist&since=yestrday")
    expect(page.get_by_role("alert")).to_contain_text("Since is ignored.")
    expect(page.get_by_label("Agent")).to_have_value("stylist")
    page.locator("[data-row]").first.click()
    expect(page.locator("[data-row]")).to_have_count(1)


def test_search_finds_errors_and_agents(page):
    planner_run()
    run(Fault(529, "The datacentre is flooded."), "Hi", prompt="Retried")
    for words, prompt in (("FLOODED", "Retried"), ("planner", "Where to?"), ("stylist", "Retried")):
        page.goto(f"/?q={words}")
        expect(page.locator("[data-row]")).to_have_text([prompt])


def test_a_wrong_run_or_step_keeps_its_page(page):
    run(AUSTIN, "A hat.")
    page.goto("/compare?run=last&run=lats")
    expect(page.get_by_label("Run A")).to_have_value("last")
    expect(page.locator("[aria-invalid]")).to_have_value("lats")
    expect(page.get_by_role("alert")).to_contain_text("lats")

    page.goto("/runs/last/transcript")
    page.keyboard.type("s9\n")
    expect(page.get_by_role("alert")).to_contain_text("It has 2 steps.")
    expect(page.get_by_label("Go to step")).to_have_value("9")
    expect(page.locator("#transcript")).to_contain_text("A hat.")

    page.goto("/runs/last?step=9")
    expect(page.get_by_role("alert")).to_contain_text("It has 2 steps.")
    page.keyboard.press("j")
    expect_step(page, "2")
    expect(page.get_by_role("alert")).to_have_count(0)
