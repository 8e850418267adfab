"""Reading runs, dashboards and SQL in real Chromium."""

import json
import re
import shlex

from playwright.sync_api import expect
from yarl import URL

import harness.cost
from harness import Limits, Price
from harness.core.formatting import dollars
from harness.testing import Fault, Reply, call
from tests.analysis.cost.simulated import record
from tests.analysis.sample import AUSTIN, NOWHERE, TAIPEI, agent, billed, planner_run, reading_run, run
from tests.ui.conftest import expect_step

BY_AGENT = [r"Total.*\$0.0180", r"planner.*\$0.0090", r"scout.*\$0.0090"]
SOURCES = [("Forecast", "https://example.test/austin"), ("No web page", "javascript:void(0)")]
OWN_DASHBOARD = """-- panel: Mistake
SELECT nothing;
-- panel: Days
-- chart: line
SELECT DATE '2024-01-01' + range::INT AS day, range AS runs FROM range(1001);
-- panel: One minute
-- chart: bar
SELECT TIMESTAMP '2026-01-01' + to_seconds(range) AS time, range - 1 AS cost_usd, 5 AS input_tokens FROM range(2);
-- panel: Pivot
PIVOT (SELECT 1015441 * 6e4 AS longest_ms, 'a' AS agent, 2026 AS year) ON agent USING max(year);
"""
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_an_empty_home_says_how_to_begin_and_the_commands_run_as_pasted(page, cli):
    for path in ("/", "/dashboards"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text("No runs yet")
    assert cli(*shlex.split(page.locator(".command code").first.text_content())[1:]).exit_code == 0
    assert harness.why("last").findings == []
    page.goto("/runs/last")
    fork = page.locator("#inspector .command code", has_text="harness fork").text_content()
    assert cli(*shlex.split(fork)[1:]).exit_code == 0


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
        expect(page.locator(f'.span.model[data-step="{at}"]')).to_be_focused()
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    page.get_by_label("Next step").focus()
    for at in ("2", "2"):
        page.keyboard.press("Enter")
        expect_step(page, at)
        expect(page.get_by_label("Next step")).to_be_focused()
    page.keyboard.type("s7\n")
    expect(page.get_by_label("Go to step")).to_have_js_property("validationMessage", "This run has no such step.")
    page.keyboard.press("Backspace")
    page.keyboard.type("1.2.2\n2")
    expect(page.locator("#inspector")).to_contain_text("You scout.")
    page.keyboard.press("3")
    expect(page.locator("#inspector")).to_contain_text("Since step 1.2.1: 1 message kept, 0 removed and 2 added.")
    page.reload()
    expect_step(page, "1.2.2")
    expect(page.locator("#inspector .new")).to_contain_text("24 C, rain")


def test_a_failed_run_opens_where_it_went_wrong_with_commands_to_copy(page, home, cli):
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
    expect(page.locator("#inspector")).to_contain_text("AGENT is your agent")
    assert cli(*shlex.split(page.locator("#inspector .command code").last.text_content())[1:]).exit_code == 0


def test_the_transcript_renders_markdown_and_images(page):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    run(
        "# 1\n**Bold** 2*3*4\n\n| a | b |\n|--:|:-:|\n| 1 | 2 |",
        prompt=[image, {"type": "text", "text": "What is it?"}],
    )
    page.goto("/runs/last/transcript")
    expect(page.locator(".prose strong")).to_have_text("Bold")
    expect(page.locator(".prose td")).to_have_text(["1", "2"])
    expect(page.locator(".prose p")).to_have_text("Bold 2*3*4")
    assert page.locator(".prose h1").evaluate("heading => getComputedStyle(heading, '::before').content") == '"# "'
    page.get_by_text("Raw text").click()
    expect(page.get_by_text("**Bold** 2*3*4")).to_be_visible()
    expect(page.locator("img.attached")).to_have_js_property("naturalWidth", 1)


def searching(query):
    found = [{"type": "web_search_result", "title": title, "url": url} for title, url in SOURCES]
    cited = [{"type": "web_search_result_location", "title": title, "url": url} for title, url in SOURCES]
    return run(
        [
            {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": query}},
            {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found},
            {"type": "text", "text": "It is "},
            {"type": "text", "text": "sunny", "citations": [*cited, {"type": "char_location", "cited_text": "Dry"}]},
            {"type": "text", "text": " today."},
        ]
    )


def test_a_web_search_shows_its_query_its_sources_and_one_cited_answer(page):
    searched = searching("Austin weather")
    page.goto(f"/runs/{searched.id}")
    expect(page.locator(".message.tool .input")).to_have_text("Austin weather")
    expect(page.locator(".assistant .prose")).to_have_text("It is sunny[1][2][3] today.")
    expect(page.locator(".sources li")).to_contain_text([*("Forecast", "No web page") * 2, "Dry"])
    expect(page.locator(".sources a")).to_have_text(["Forecast", "Forecast"])
    page.goto("/dashboards/tools")
    expect(page.locator("tbody tr", has_text="web_search").first.locator("td").nth(1)).to_have_text("1")
    page.goto(f"/compare?run={searched.id}&run={searching('Oslo weather').id}")
    expect(page.locator("#parting .added")).to_contain_text(["Oslo weather"])


def test_an_old_function_call_is_a_tool_call(page, cli, tmp_path):
    asked = {"model": "gpt-4", "messages": [{"role": "user", "content": "Hi"}]}
    message = {"role": "assistant", "function_call": {"name": "get_weather", "arguments": '{"city": "Austin"}'}}
    reply = json.dumps({"choices": [{"message": message, "finish_reason": "function_call"}]})
    request = {"method": "POST", "uri": "https://example.test/v1/chat/completions", "body": json.dumps(asked)}
    response = {"status": {"code": 200, "message": "OK"}, "body": {"string": reply}}
    exchange = {"request": request | {"headers": {}}, "response": response | {"headers": {}}}
    (tmp_path / "old.yaml").write_text(json.dumps({"version": 1, "interactions": [exchange]}))
    assert cli("import", tmp_path / "old.yaml").exit_code == 0
    page.goto("/runs/last")
    expect(page.locator(".message.tool")).to_contain_text(re.compile("get_weather.*Austin", re.S))


def test_recorded_text_stays_text_and_loads_nothing(page, viewer):
    target = f"{viewer}/pointed-at"
    markup = f'"></textarea></pre><img class=planted src={target}><script class=planted>document.title=1</script>'
    text = f"{markup} ![picture]({target}) [link](javascript:void(0)) [local](/sql)"
    linked = {"type": "image", "source": {"type": "url", "url": target}}
    prompt = [linked, {"type": "text", "text": text}]
    loud = run(call(markup, text=text), text, prompt=prompt, system=text, name=markup, tags={markup: markup})
    harness.score(loud, markup, False, comment=text, who=markup)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    views = ("", "?step=2&view=sent", "?step=2&view=changes", "/transcript", "/cost")
    others = (
        "/",
        f"/conversations/{loud.id}",
        f"/compare?run={loud.id}&run={run('Hi').id}",
        "/quality",
        "/dashboards/spend",
        "/dashboards/tools",
        f"/sql?q=SELECT '{markup}'",
    )
    for path in (*(f"/runs/{loud.id}{view}" for view in views), *others):
        page.goto(path)
        assert "planted" in page.locator("main").text_content()
        assert page.locator(".planted, main img, main script, .prose a:not([href^=http])").count() == 0
    assert target not in asked


def test_a_run_of_hundreds_of_steps(page):
    reading_run(199)
    page.goto("/runs/last")
    expect(page.locator(".span")).to_have_count(400)
    page.keyboard.type("s199\nj")
    expect_step(page, "200")
    expect(page.locator(".span[aria-current]")).to_be_in_viewport()
    page.keyboard.press("2")
    expect(page.locator("#inspector .message")).to_have_count(399)
    page.get_by_role("link", name="Transcript").click()
    page.get_by_label("Go to step").fill("190")
    page.keyboard.press("Enter")
    expect(page.locator("#step-190")).to_be_in_viewport()
    expect(page.locator(".turn").last).to_contain_text("The end.")
    page.get_by_role("link", name="Cost", exact=True).click()
    expect(page.locator("svg.chart")).to_have_count(2)


def test_two_ticked_runs_are_compared_side_by_side(page):
    parent = run(AUSTIN, call("read_page", number=1, size=9000), "A hat.")
    agent("Boots.").fork(parent, 3, results={"2.1": "Snow"})
    page.goto("/?sort=oldest")
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("button", name="Compare two").click()
    expect(page.locator("h1")).to_have_text("The runs part at step 2.")
    expect(page.locator("#parting .added")).to_have_text("+Snow")
    assert page.locator("#parting pre").evaluate("diff => diff.scrollHeight == diff.clientHeight")
    expect(page.locator("header.pair h2")).to_have_text(["A original", "B fork at step 3"])


def test_a_difference_inside_a_sub_agent_is_the_one_that_is_open(page):
    def planned(city, answer):
        return run(call("scout", task="Look"), "Done.", tools=[agent(city, answer, name="scout").as_tool()]).id

    page.goto(f"/compare?run={planned(AUSTIN, 'Sun')}&run={planned(TAIPEI, 'Rain')}")
    expect(page.locator("h1")).to_have_text("The runs part at step 1.1.1.")
    expect(page.locator("#parting .added").first).to_be_visible()


def test_runs_are_found_by_what_went_wrong_on_the_way(page):
    def look_up() -> str:
        """Look."""
        return "Error: no such user"

    run(NOWHERE, AUSTIN, "A hat.", prompt="Recovered")
    run(call("look_up"), "Sorry.", prompt="In text", tools=[look_up])
    run(Fault(), "Fine.", prompt="Retried", tags={"customer": "acme"})
    rows = page.locator("[data-row]")
    page.goto("/")
    expect(page.locator("tr", has_text="1 tool error").locator("[data-row]")).to_have_text(["In text", "Recovered"])
    page.get_by_label("A tool failed").check()
    page.get_by_role("button", name="Filter").click()
    expect(rows).to_have_text(["In text", "Recovered"])
    page.wait_for_load_state()
    page.get_by_label("Finding").select_option("tool_error")
    page.get_by_role("button", name="Filter").click()
    expect(rows).to_have_text(["Recovered"])
    for words, prompt in (("acme", "Retried"), ("look_up", "In text"), (harness.load("last").id, "Retried")):
        page.goto(f"/?q={words}")
        expect(rows).to_have_text([prompt])


def test_spend_by_agent_is_that_of_the_command_and_a_bar_says_its_own_value(page, cli):
    planner_run()
    spend = json.loads(cli("cost", "--by", "agent", "--format", "json").stdout)
    assert [(row["key"], row["cost_usd"]) for row in spend["rows"]] == [("planner", 0.009), ("scout", 0.009)]
    page.goto("/dashboards")
    by_agent = page.locator(".panel", has=page.get_by_role("heading", name="By agent", exact=True))
    expect(by_agent.locator("tbody tr")).to_have_text([re.compile(text, re.S) for text in BY_AGENT])
    tips = page.locator(".panel", has_text="By model").locator("svg title")
    expect(tips).to_have_text(["scripted · cost: $0.0180"])


def test_a_failing_tool_and_a_runs_dearest_item_lead_to_their_calls(page):
    script = [AUSTIN], [call("read_page", number=1, size=9000)], [TAIPEI, NOWHERE], ["A hat."]
    failed = run(*(billed(*pieces) for pieces in script))
    page.goto("/dashboards/tools")
    page.locator(".panel", has_text="Every tool").get_by_role("link", name=failed.id).click()
    expect_step(page, "3")
    expect(page.locator(".message[aria-current]")).to_contain_text("Nowhere")
    page.get_by_role("link", name="Cost", exact=True).click()
    page.locator("tr", has_text="tool result read_page").get_by_role("link").click()
    expect_step(page, "2")
    expect(page.locator("#inspector")).to_contain_text("Page 1:")


def test_a_users_own_dashboard_is_drawn_truly_and_its_mistakes_are_named(page, home):
    home.dashboards.mkdir()
    (home.dashboards / "my own.sql").write_text(OWN_DASHBOARD)
    (home.dashboards / "empty.sql").write_text("")
    page.goto("/dashboards/empty")
    expect(page.get_by_role("alert")).to_contain_text("empty.sql holds no query")
    page.get_by_role("link", name="My own").click()
    mistake, days, minute, pivot = (page.locator(".panel").nth(number) for number in range(4))
    expect(mistake).to_contain_text("my own.sql, panel 'Mistake' at line 2: Binder Error")
    expect(days.locator("svg title").last).to_have_text("2026-09-27 · runs: 1000")
    expect(minute.locator("svg")).to_have_count(2)
    expect(minute.locator("svg title")).to_contain_text(["-$1.00", "$0.00", "5", "5"])
    expect(minute.locator("svg text", has_text="$").first).to_have_text("-$1")
    expect(pivot.locator("td")).to_have_text(["705 days 4 h", "2026"])


def test_the_consoles_address_holds_its_query_and_its_rows_link_to_calls(page):
    planner_run()
    queries = "SELECT run_id, path FROM tool_calls WHERE agent = 'scout'; -- note", "SELECT 2026 AS year"
    page.goto("/sql")
    expect(page.get_by_label("Schema")).to_contain_text("unpriced_calls")
    for query, last_cell in zip(queries, ("1.2.1.1", "2026"), strict=True):
        page.wait_for_load_state()
        page.get_by_label("Query").fill(query)
        page.keyboard.press("Control+Enter")
        expect(page.locator(".result td").last).to_have_text(last_cell)
        assert URL(page.url).query["q"] == query
    page.go_back()
    expect(page.get_by_label("Query")).to_have_value(queries[0])
    page.get_by_role("link", name="1.2.1.1").click()
    expect_step(page, "1.2.1")


def test_the_cost_page_knows_the_turns_before(page):
    price = Price(3, 15, cache_read=0.3)

    def cached(written):
        return Reply("Hi", usage={"input_tokens": 5, "output_tokens": 5, "cache_creation_input_tokens": written})

    first = run(cached(3000), system="Monday. " + "word " * 3000, cache=True, price=price)
    later = agent(cached(3010), system="Tuesday. " + "word " * 3000, cache=True, price=price).run(
        "And now?", after=first
    )
    [miss] = harness.cost.of_run(later.id).cache_misses
    page.goto(f"/runs/{later.id}/cost")
    expect(page.locator(".panel", has_text="Cache misses")).to_contain_text(miss.detail)


def test_the_cost_page_totals_its_cache_misses_and_its_items(page, home):
    costly = record(home, [40] * 30, change=lambda step: {"system": f"At {step}. " + "word " * 2000})
    cost = harness.cost.of_run(costly.id)
    missed = dollars(sum(miss.cost_usd for miss in cost.cache_misses))
    results = dollars(sum(item.cost_usd for item in cost.items if item.kind == "tool result"))
    page.goto(f"/runs/{costly.id}/cost")
    misses, kinds = (page.locator(".panel", has_text=title) for title in ("Cache misses", "Cost by kind"))
    expect(misses).to_contain_text(f"30 in all. Their extra cost is {missed}, of the run's {dollars(cost.cost_usd)}.")
    expect(misses.get_by_role("link")).to_have_text(["31"])
    expect(kinds.locator("tr", has_text="tool result lookup")).to_contain_text(results)


def test_pages_follow_the_colour_scheme_and_fit_the_window(page):
    long = "w" * 500
    wide = agent(billed(AUSTIN), billed(NOWHERE), long, long, name=long)
    last = wide.run(long, after=wide.run(long), tags={long: long, "eval.variant": long, "eval.case": long})
    harness.score(last, long[:200], False, comment=long)
    views = [f"/runs/{last.id}{view}" for view in ("", "/transcript", "/cost")]
    others = ["/", "/conversations/last", "/compare?run=last&run=last&whole=1", "/quality", "/sql", "/dashboards"]
    for path in views + others:
        page.goto(path)
        for scheme, width in (("light", 1280), ("dark", 400)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 700})
            red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
            assert (red > 128) == (scheme == "light")
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    total = page.locator("tr", has_text="Total").locator("td").nth(1).bounding_box()
    assert total["x"] + total["width"] < 400
