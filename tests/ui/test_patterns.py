"""The patterns page in real Chromium."""

from playwright.sync_api import expect

from harness.evals import Eval
from tests.evals import test_audit
from tests.reports.test_patterns import REFUND, REPLIES, refunds_fail, talk
from tests.ui.conftest import expect_step


def test_a_pattern_opens_its_conversations_where_it_happened(page):
    failing = refunds_fail()
    page.goto("/")
    page.get_by_role("link", name="Patterns").click()
    page.wait_for_load_state()  # the script that submits the form comes after the form
    page.get_by_label("Score").select_option("resolved")
    expect(page.locator("tbody tr")).to_contain_text(["tag desk=<b>"])
    page.get_by_role("link", name="called refund").click()
    expect(page.locator("tbody .score.failed")).to_have_count(7)
    page.locator("[data-row]").first.click()
    expect_step(page, "2")
    assert failing[-1][0].id in page.url


def test_errors_and_labels_need_no_score_and_keep_their_filters(page):
    page.goto("/patterns")
    expect(page.locator("main")).to_contain_text("No conversation matches.")
    for customer in ("acme", "globex"):
        REPLIES.append("Error: <img src=x> & 50% of #12?")
        talk([REFUND], customer=customer)
    page.get_by_label("Tag").fill("customer=acme")
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("link", name="Error: <img src=x> & #% of ##?").click()
    expect(page.locator("[data-row]")).to_have_count(1)
    page.get_by_role("link", name="All patterns").click()
    expect(page.get_by_label("Tag")).to_have_value("customer=acme")

    broken, last = test_audit.talk("refund")
    Eval("audit", [], [test_audit.policy()]).score([last])
    page.goto("/patterns")
    page.get_by_role("link", name="refund without look up").click()
    expect(page.locator("[data-row]")).to_have_attribute("href", f"/runs/{broken.id}?step=1")
    page.goto(f"/runs/{last.id}")
    page.get_by_role("link", name="at 1 of an earlier turn").click()
    expect_step(page, "1")
    assert broken.id in page.url
