"""The viewer on real recordings, and on the few shapes that they lack."""

import base64
import html
import re

import pytest
from playwright.sync_api import expect

import harness
from harness.cassette.reader import read
from harness.formats import FORMATS
from harness.traffic.importing import Importer
from tests.analysis.sample import AUSTIN, NOWHERE, agent, run
from tests.ui.test_server import fetch

PROMPT_BLOCKED = "google__google_model_armor_prompt_template_text_gets_blocked"
REPLY_BLOCKED = "google__google_model_armor_response_template_real_block"
UNSAFE = "google__google_model_safety_settings"


@pytest.fixture
def recorded(traffic, home):
    """Imports the recording of that name, and gives its runs."""

    def runs(name):
        [path] = traffic.parent.glob(f"traffic*/cassettes/**/{name}.yaml")
        return read(home.cassette(Importer(home).add(path).run_ids[0])).runs

    return runs


def words(viewer, path):
    response = fetch(viewer, path)
    assert response.status == 200
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


@pytest.mark.parametrize(
    ("name", "card"),
    [
        (PROMPT_BLOCKED, "MODEL_ARMOR The reply is empty. The prompt violated Prompt Injection and Jailbreak filters."),
        (REPLY_BLOCKED, "MODEL_ARMOR The reply is empty. The response violated Responsible AI Safety settings"),
        (UNSAFE, "SAFETY The reply is empty. Blocked for HARM_CATEGORY_HATE_SPEECH (LOW)."),
        ("test_chat_content_filtering", "content_filter The reply is empty. Blocked for hate (high)."),
        ("google__google_model_max_tokens_thinking_model_empty_response", "MAX_TOKENS The reply is empty."),
        ("test_anthropic_text_editor_code_execution_tool", "create file_text: Hello, world! path: /tmp/hello.txt"),
    ],
)
def test_every_page_of_a_run_draws_its_reply(viewer, recorded, name, card):
    first = recorded(name)[0].id
    for path in (f"/runs/{first}", f"/runs/{first}/transcript", f"/conversations/{first}"):
        assert card in words(viewer, path)


@pytest.mark.parametrize(
    ("api", "envelope", "detail"),
    [
        ("anthropic", {"stop_details": {"category": "cyber", "explanation": "Malware."}}, "cyber: Malware."),
        ("openai", {"choices": [{"finish_reason": "content_filter", "native_finish_reason": "SPII"}]}, "SPII"),
        ("openai", {"choices": [{"finish_reason": "stop", "native_finish_reason": "STOP"}]}, ""),
        (
            "openai-responses",
            {"content_filters": [{"content_filter_results": {"jailbreak": {"filtered": True}, "hate": None}}]},
            "Blocked for jailbreak.",
        ),
    ],
)
def test_the_reasons_that_no_recording_has(api, envelope, detail):
    assert FORMATS[api].stop_detail(envelope) == detail


def test_compare_tells_two_blocks_apart(viewer, recorded):
    prompt, reply = (recorded(name)[0].id for name in (PROMPT_BLOCKED, REPLY_BLOCKED))
    shown = words(viewer, f"/compare?run={prompt}&run={reply}")
    assert shown.count("says nothing, stops with MODEL_ARMOR") == 2
    assert re.search("They part here, in blocked by.*The prompt violated.*The response violated", shown)


def test_sent_says_when_the_provider_held_more_than_was_recorded(viewer, recorded):
    def sent(name):
        return words(viewer, f"/runs/{recorded(f'openai_responses__openai_{name}')[-1].id}?view=sent")

    assert "All that the model had before it: 3 messages" in sent("previous_response_id")
    for name, held in [
        ("previous_response_id_auto_mode", "resp_"),
        ("conversation_id_tool_call_continuation", "conv_"),
    ]:
        assert re.search(rf"{held}\w+ .*The model also had .* What was recorded: \d+ message", sent(name))


def test_sent_says_that_gemini_held_cached_content(viewer, home, traffic, tmp_path):
    [path] = traffic.parent.glob(f"traffic*/cassettes/**/{UNSAFE}.yaml")
    cached = tmp_path / "cached.yaml"
    cached.write_text(re.sub(r"(?m)^( +)contents:", r"\1cachedContent: cachedContents/c1\n\g<0>", path.read_text()))
    Importer(home).add(cached)
    assert re.search(
        "cachedContents/c1 .*The model also had .* What was recorded", words(viewer, "/runs/last?view=sent")
    )


def test_an_imported_run_has_its_messages(recorded):
    imported = harness.load(recorded("test_url_prompt")[0].id)
    assert [message["role"] for message in imported.messages] == ["user", "assistant"]


def test_oldest_is_the_reverse_of_newest_when_runs_began_together(viewer, recorded):
    recorded("test_tool_search_eval-anthropic")
    newest, oldest = (
        re.findall(r'<tr data-id="(\w+)', fetch(viewer, f"/?sort={by}").text) for by in ("newest", "oldest")
    )
    assert oldest == newest[::-1]


def test_changes_at_a_turns_first_step_are_since_the_turn_before(viewer):
    second = agent("Bye.").run("Thanks", after=run(AUSTIN, "A hat."))
    shown = words(viewer, f"/runs/{second.id}?step=1&view=changes")
    assert "Since step 2 of the turn before: 3 messages kept, 0 removed and 2 added." in shown


def test_an_imports_separate_conversations_are_listed_apart(viewer, recorded):
    recorded("test_tool_search_eval-anthropic")
    assert sorted(re.findall(r'"number steps">(\d+)', fetch(viewer, "/?whole=1").text)) == ["2", "2", "3", "4"]


def test_conversations_that_an_earlier_release_stored_in_one_run_are_told_apart(viewer):
    cassette = run(AUSTIN, "A hat.").cassette
    cassette.write_text(cassette.read_text().replace('"at":"2"', '"at":"0.2.1"'))
    assert re.search("Austin.* A separate conversation .*A hat", words(viewer, "/conversations/last"))


def test_an_image_by_url_is_a_link_and_a_pdf_a_download(page, recorded):
    page.goto(f"/runs/{recorded('test_url_prompt')[0].id}")
    link = page.locator(".message.user a")
    expect(link).to_have_attribute("href", "https://static.simonwillison.net/static/2024/pelican.jpg")

    page.goto(f"/runs/{recorded('test_document_as_binary_content_input_with_tool')[0].id}")
    assert base64.b64encode(b"%PDF-1").decode() not in page.locator("main").text_content()
    with page.expect_download() as download:
        page.get_by_role("link", name="application/pdf").click()
    assert download.value.path().read_bytes().startswith(b"%PDF-1")


def test_sent_jumps_to_the_newest_message(page):
    run(*[AUSTIN, NOWHERE] * 2, "A hat.")
    page.goto("/runs/last?step=1")
    page.keyboard.press("j")
    page.keyboard.press("j")
    page.keyboard.press("j")
    page.keyboard.press("2")
    newest = page.locator(".inspected .message").nth(6)
    expect(newest).to_be_attached()
    expect(newest).not_to_be_in_viewport()
    page.get_by_role("link", name="Go to the newest").click()
    expect(newest).to_be_in_viewport()


def test_a_failed_conversation_says_so_at_its_top_and_links_to_the_comparison(page):
    case = {"eval.case": "hat"}
    passing, failing = (agent(ask, "A hat.").run("Hi", tags=case) for ask in (AUSTIN, NOWHERE))
    harness.score(passing, "right", True)
    harness.score(failing, "right", False)

    def colour_of_status(of):
        page.goto(f"/conversations/{of.id}")
        return page.locator(".summary .status").evaluate("status => getComputedStyle(status).color")

    assert colour_of_status(passing) != colour_of_status(failing)
    expect(page.locator(".summary .failure")).to_have_text("✗ right")
    page.get_by_role("link", name="Compare with a passing trial").click()
    expect(page.locator(".compared h2 .id")).to_have_text([failing.id, passing.id])


def test_turns_that_began_together_keep_their_order(viewer, recorded):
    first, second = recorded("test_anthropic_mcp_servers")
    assert re.findall(r"Turn (\d) of 2", words(viewer, "/?sort=oldest")) == ["1", "2"]
    listed = fetch(viewer, "/?whole=1").text
    assert f'name="run" value="{second.id}"' in listed
    assert first.started.prompt[:30] in listed
    assert " 0 ms" not in words(viewer, f"/runs/{first.id}")


def test_a_trace_without_messages_is_timed_and_is_no_empty_answer(viewer, traffic, home):
    Importer(home).add(traffic.parent / "frameworks" / "otlp" / "openai-otel-no-content-5.jsonl.gz")
    shown = words(viewer, "/runs/last")
    assert "source left out the messages" in shown
    assert not re.search("empty|harness fork", shown + words(viewer, "/"))
    assert "gpt-4o" in words(viewer, "/dashboards/latency")


def test_a_transcript_offers_one_fork_and_blames_no_price_for_its_unknown_cost(viewer, home, tmp_path):
    path = tmp_path / "chat.jsonl"
    path.write_text('{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]}')
    Importer(home).add(path)
    assert words(viewer, "/runs/last").count("harness fork") == 1
    shown = words(viewer, "/runs/last/cost")
    assert "gives no token counts" in shown
    assert "prices.toml" not in shown
