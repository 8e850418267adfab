"""Conversations, scores and quality in real Chromium."""

from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from playwright.sync_api import expect

import harness
from harness import tool
from harness.cassette.scores_file import scores_of, scores_path
from harness.runtime.run import recording_of
from harness.testing import call
from harness.ui.server import serving
from tests.analysis.sample import AUSTIN, NOWHERE, agent, billed, run
from tests.ui.conftest import TOKENS, expect_step, on_a_thread


def chat(stylist, *prompts, tags=None):
    turns = []
    for prompt in prompts:
        turns.append(stylist.run(prompt, after=turns[-1] if turns else None, tags=tags))
    return turns


def test_a_conversation_is_one_page_and_each_turn_links_to_it_and_to_its_neighbours(page):
    stylist = agent(*map(billed, ("Hello.", AUSTIN, "A hat.", NOWHERE, "No idea.", "A scarf.")))
    first, second, third = chat(stylist, "Hi", "And in Austin?", "And nowhere?")
    harness.score(third, "helpful", False, comment="It gave up.")
    page.goto(f"/runs/{first.id}")
    for key, turn in (("]", second), ("]", third), ("[", second)):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page).to_have_url(f"/runs/{turn.id}")
    page.get_by_role("link", name="Turn 2 of 3").click()
    expect(page).to_have_url(f"/conversations/{first.id}?turn=2")
    expect(page.locator(".prose")).to_have_text(
        ["Hi", "Hello.", "And in Austin?", "A hat.", "And nowhere?", "No idea."]
    )
    expect(page.locator(".summary")).to_contain_text("$0.0225")
    expect(page.locator("#turn-3")).to_contain_text("Tool error")
    expect(page.locator("#turn-3").get_by_label("Scores")).to_contain_text("✗ helpful It gave up.")
    expect(page.get_by_text("31 C, sunny", exact=True)).to_be_hidden()
    page.get_by_text('get_weather(city="Austin")').click()
    expect(page.get_by_text("31 C, sunny", exact=True)).to_be_visible()

    stylist.run("And in Oslo?", after=first)
    expect(page.locator("#turn-4")).to_contain_text("Goes on from turn 1")
    page.goto("/?q=nowhere")
    page.get_by_role("link", name="Conversations").click()
    expect(page.locator("[data-row]")).to_have_text(["Hi"])


def test_runs_are_judged_one_after_another_by_keyboard(page):
    oldest, _, scored, middle, newest = (
        run("Hi", prompt=f"Run {number}", name="other" if number == 1 else "stylist") for number in range(5)
    )
    harness.score(scored, "resolved", True)
    page.goto("/?agent=stylist")
    for keys, then in (("j\n", "Run 4"), ("n", "Run 3"), ("bToo short, <b>\n", "Run 0"), ("g\n", "Run 4")):
        page.keyboard.type(keys)
        expect(page.locator("h1")).to_have_text(then)
        page.wait_for_load_state()
    page.keyboard.type("g\n")
    expect(page.locator("h1")).to_have_text("Nothing is left to score")
    assert [harness.load(each.id).scores["review"] for each in (oldest, middle, newest)] == [1, 0, 1]

    page.get_by_role("link", name="Back to the list").click()
    expect(page.locator(".score")).to_have_text(["✓ review", "✗ review", "✓ resolved", "✓ review"])
    page.wait_for_load_state()
    page.get_by_label("Score").select_option(label="review failed")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("[data-row]")).to_have_text(["Run 3"])
    page.locator("[data-row]").click()
    expect(page.get_by_label("Scores")).to_contain_text("Too short, <b>")

    page.goto("/?score=%3Dtrue")  # here every run has a score, and it is the reader's own that is missing
    page.get_by_role("link", name="Run 4").click()
    expect(page.locator(".queue")).to_have_text("in score: =true")
    page.keyboard.press("n")
    expect(page.locator("h1")).to_have_text("Run 2")
    page.goto(f"/runs/{newest.id}")  # not from that list, so it no longer counts
    expect(page.locator(".queue")).to_have_text("of all runs")
    page.keyboard.press("n")
    expect(page.locator("h1")).to_have_text("Run 1")


def review_of(judged):
    score = scores_of(recording_of(judged.id)).get("review")
    return score and (score.passed, score.comment)


def test_keys_that_are_typed_ahead_go_to_the_next_run_and_a_slip_of_the_verdict_is_no_comment(page):
    runs = [run("Hi", prompt=f"Run {number}") for number in range(5)]
    page.goto(f"/runs/{runs[-1].id}")
    page.keyboard.type("gb")
    expect(page.get_by_label("Review")).to_contain_text("This is still good.")
    page.keyboard.press("Escape")
    page.keyboard.type("bwrong sum\n" + "bgave up\n" + "n" + "bg\n" + "ggood, no jokes\n" + "bLast\n")
    expect(page.locator("h1")).to_have_text("Nothing is left to score")
    assert [review_of(each) for each in reversed(runs)] == [
        (False, "wrong sum"), (False, "gave up"), (False, "Last"), (True, ""), (True, "good, no jokes")
    ]  # fmt: skip
    page.go_back()
    expect(page.get_by_label("Scores")).to_contain_text("Last")


def test_the_other_key_before_a_comment_corrects_the_verdict(page):
    runs = [run("Hi") for _ in range(4)]
    page.goto(f"/runs/{runs[-1].id}")
    page.keyboard.type("gbwrong sum\n" + "gbIt lied\n" + "bggood\n" + "bgpt-4 lied\n")
    expect(page.locator("h1")).to_have_text("Nothing is left to score")
    assert [review_of(each) for each in reversed(runs)] == [
        (False, "wrong sum"), (False, "It lied"), (True, "good"), (False, "gpt-4 lied")
    ]  # fmt: skip


def test_a_word_never_changes_the_verdict_however_slowly_it_is_typed(page):
    runs = [run("Hi") for _ in range(3)]
    page.goto(f"/runs/{runs[-1].id}")
    page.keyboard.type("gb", delay=600)
    page.keyboard.type("ad date\n" + "bgRPC failed\n" + "gb is right\n")
    expect(page.locator("h1")).to_have_text("Nothing is left to score")
    assert [review_of(each) for each in runs] == [(True, "b is right"), (False, "gRPC failed"), (True, "bad date")]


def test_a_verdict_is_changed_without_losing_its_comment_and_is_taken_back(page):
    judged = run(AUSTIN, "A hat.")
    harness.score(judged, "polite", True)
    page.goto(f"/runs/{judged.id}/transcript")
    for keys, chip in (("bToo short.", "✗ review"), ("g", "✓ review")):
        page.keyboard.type(keys)
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator(".score").last).to_have_text(chip)
        expect(page.locator("main")).not_to_contain_text("--against")
    assert review_of(judged) == (True, "Too short.")
    expect(page).to_have_url(f"/runs/{judged.id}/transcript")
    page.keyboard.press("u")
    expect(page.locator(".score")).to_have_text(["✓ polite"])
    assert harness.load(judged.id).scores == {"polite": 1}
    page.goto("/?score=review%3Dnone")
    expect(page.locator(".score")).to_have_text(["✓ polite"])


def test_a_draft_outlasts_leaving_the_page_and_a_failed_save(page):
    judged = run("Hi")
    page.goto(f"/runs/{judged.id}")
    page.keyboard.type("bToo short.")
    page.get_by_role("link", name="SQL").click()
    page.go_back()
    expect(page.get_by_label("Comment")).to_have_value("Too short.")
    in_the_way = scores_path(judged.cassette)
    in_the_way.symlink_to("nowhere/scores")
    page.get_by_label("Comment").press("Enter")
    expect(page.get_by_label("Review").get_by_role("alert")).to_contain_text("Cannot write")
    in_the_way.unlink()
    page.reload()
    page.get_by_label("Comment").press("Enter")
    expect(page.locator("h1")).to_have_text("Nothing is left to score")
    assert review_of(judged) == (False, "Too short.")


def test_a_queue_of_unscored_conversations_shrinks(page):
    for prompt in ("Older", "Newer"):
        chat(agent("Hello.", "Bye."), prompt, "Thanks")
    page.goto("/?whole=1&score=%3Dnone")
    page.get_by_role("link", name="Newer").click()
    page.wait_for_load_state()
    page.keyboard.type("g\n")
    expect(page.locator("h1")).to_have_text("Older")
    page.locator(".queue").click()
    expect(page.locator("[data-row]")).to_have_text(["Older"])


def test_a_conversation_opens_at_the_turn_that_was_named_and_j_goes_on_from_a_click(page):
    chat(agent(*["Line.\n\n" * 8] * 10), *(f"Question {number}" for number in range(1, 11)))
    page.goto("/")
    page.get_by_role("link", name="Turn 8 of 10").click()
    expect(page.locator("#turn-8")).to_be_in_viewport()
    moves = ((None, "j", 9), ("#turn-5 .prose >> nth=0", "j", 6), (".outline a >> nth=2", "k", 2))
    for clicked, key, turn in moves:
        if clicked:
            page.locator(clicked).click()
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.get_by_role("link", name=f"Turn {turn}", exact=True)).to_be_focused()


def test_a_run_opens_at_its_finding(page):
    judged = run(AUSTIN, ["Let me see. " * 600, NOWHERE], AUSTIN, "A hat.")
    harness.score(judged, "right", False, at="3.1")
    for query, step in (("", "3"), ("finding=tool_error", "2")):
        page.goto(f"/?{query}")
        page.locator("[data-row]").click()
        expect_step(page, step)
    expect(page.locator(".message.failed")).to_be_in_viewport()


def test_only_the_viewers_own_pages_can_score_and_only_if_it_is_not_read_only(browser, viewer, home):
    judged = run("Hi")
    form = f'<form method="post" action="{viewer}/runs/{judged.id}/scores"><button name="verdict" value="bad">'

    @asynccontextmanager
    async def another_site():
        async def front_page(_):
            return web.Response(text=form, content_type="text/html")

        app = web.Application()
        app.router.add_get("/", front_page)
        async with Server(app) as server:
            yield str(server.make_url("/"))

    with on_a_thread(another_site()) as site, on_a_thread(serving(home, TOKENS, read_only=True)) as read_only:
        page = browser.new_page()
        page.goto(f"{read_only}/?token={TOKENS.lasting}")
        page.goto(site)
        page.get_by_role("button").click()
        expect(page.locator("body")).to_have_text("The viewer answers only to its own pages.")
        page.goto(f"{read_only}/runs/{judged.id}")
        expect(page.get_by_label("Review")).to_have_count(0)
        for url, headers in ((read_only, {"Origin": read_only}), (viewer, {})):
            sent = page.request.post(f"{url}/runs/{judged.id}/scores", form={"verdict": "bad"}, headers=headers)
            assert sent.status == 403
        page.close()
    assert harness.load(judged.id).scores == {}


def test_a_case_that_got_worse_opens_a_failing_trial_beside_a_passing_one_at_the_call(page):
    def refund(amount: int) -> str:
        """Pay back."""
        return "Paid."

    @tool(read_only=True)
    def look_up(words: str) -> str:
        """Search."""
        return "An order."

    for variant, amounts in {"main": (40, 40, 40), "cheap": (40, 400, 40)}.items():
        for case, amount in zip(("gift", "late", "late"), amounts, strict=True):
            script = call("look_up", words=variant), "Which?", call("refund", amount=amount), "Done."
            clerk = agent(*map(billed, script), tools=[refund, look_up])
            turns = chat(
                clerk, "Hi", "Refund it.", tags={"eval.suite": "shop", "eval.variant": variant, "eval.case": case}
            )
            harness.score(turns[-1], "resolved", amount == 40)
    for reviewed in (turns[-1], run("Hi")):  # a reader's later verdicts do not take the eval's place
        harness.score(reviewed, "review", True)
    page.goto("/quality")
    expect(page.get_by_label("Verdicts")).to_contain_text("Cannot tell whether cheap differs from main")
    expect(page.locator(".intervals .number")).to_have_text(["100.0% 34.2% to 100.0%", "75.0% 19.8% to 97.3%"])
    expect(page.locator("svg.chart title").last).to_have_text("cheap · mean: 75.0%, cost of a trial: $0.0180")
    expect(page.locator(".cases td")).to_have_text(["late", "2 of 2", "1 of 2, worse", "gift", "1 of 1", "1 of 1"])
    page.get_by_role("link", name="worse").click()
    expect(page.locator("h1")).to_have_text("They part at refund, in amount.")
    expect(page.locator(".calls > div > h3")).to_have_text(["A main, which passed", "B cheap, which failed"])
    expect(page.locator(".calls .input")).to_have_text(['{"amount": 40}', '{"amount": 400}'])
    expect(page.locator("#parting")).to_be_in_viewport()
