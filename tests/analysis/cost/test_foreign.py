"""Other programs' traffic: made up to have one habit at a time, and real."""

import json
from email.utils import formatdate

import pytest
from pytest import approx

import harness
from harness import cost
from harness.analysis.loading import load_run
from harness.analysis.transcript import steps
from harness.cassette.reader import read
from harness.cli.views import run_view, step_view
from harness.traffic.importing import Importer, files_under
from tests.analysis.cost.simulated import CACHED, MODEL, NOON, Provider, words


def imported(home, exchanges, url="https://api.anthropic.com/v1/messages"):
    """Exchanges are (request, response, time). Returns the cost of the last run."""
    interactions = [
        {
            "request": {"method": "POST", "uri": url, "headers": {}, "body": json.dumps(request)},
            "response": {
                "status": {"code": 200, "message": "OK"},
                "headers": {"content-type": ["application/json"], "date": [formatdate(time, usegmt=True)]},
                "body": {"string": json.dumps(response)},
            },
        }
        for request, response, time in exchanges
    ]
    path = home.root / "traffic.json"
    path.write_text(json.dumps({"version": 1, "interactions": interactions}))
    run = cost.of_run(read(home.cassette(Importer(home).add(path).run_ids[0])).runs[-1].id)
    assert sum(item.cost_usd for item in run.items) == approx(run.cost_usd)
    return run


def conversation(server, name, sizes, edit=lambda step, messages: messages):
    """A program that moves its cache marker to the last block of each request."""
    messages = [{"role": "user", "content": [{"type": "text", "text": words(1500, name)}]}]
    for step, tokens in enumerate(sizes, 1):
        *older, last = edit(step, messages)
        marked = last | {"content": [last["content"][0] | CACHED]}
        body = {"model": MODEL, "system": "Be brief.", "messages": [*older, marked]}
        use = {"type": "tool_use", "id": f"{name}_{step}", "name": name, "input": {}}
        yield body, server.response(body, [use], NOON + step), NOON + step
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": words(tokens)}
        messages = [*messages, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]


def test_interleaved_conversations_with_moving_markers_are_followed_apart(home):
    server = Provider()
    pairs = zip(conversation(server, "maps", [700, 30, 1]), conversation(server, "news", [90, 4000, 1]), strict=True)
    run = imported(home, [exchange for pair in pairs for exchange in pair])
    results = {(i.name, i.step): (i.tokens, i.calls, i.estimated) for i in run.items if i.kind == "tool result"}
    assert results == {
        ("news", 1): (90, 2, False),
        ("news", 2): (4000, 1, False),
    }
    assert run.cache_misses == []


def test_an_edited_message_is_named_and_a_cleared_result_stops_costing(home):
    def clear_first_result(step, messages):
        cleared = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "maps_1", "content": "gone"}]}
        return [*messages[:2], cleared, *messages[3:]] if step >= 4 else messages

    run = imported(home, conversation(Provider(), "maps", [5000, 800, 800, 800, 1], clear_first_result))
    assert [(miss.step, miss.cause, miss.field) for miss in run.cache_misses] == [(4, "changed", "messages[2]")]
    [first] = [item for item in run.items if item.call_id == "maps_1"]
    assert (first.tokens, first.cost_usd) == (5000, approx(5000 * (2.5 + 0.2) / 1e6, rel=0.01))


def test_separate_questions_under_one_long_system_prompt_could_have_shared_it(home):
    server = Provider()
    bodies = [
        {"model": MODEL, "system": words(5000), "messages": [{"role": "user", "content": question}]}
        for question in ("Why?", "How?")
    ]
    run = imported(home, [(b, server.response(b, [{"type": "text", "text": "So."}], NOON), NOON) for b in bodies])
    assert [(miss.cause, miss.tokens) for miss in run.cache_misses] == [("off", approx(5000, abs=20))]
    assert [group.cause for group in cost.cache_misses()] == ["off"]


@pytest.mark.parametrize(
    ("system", "cached", "wait", "expected"),
    [("a", 2944, 1, []), ("b", 0, 1, [("changed", "system")]), ("a", 0, 900, [("expired", None)])],
)
def test_an_automatic_cache(home, system, cached, wait, expected):
    reply = {"role": "assistant", "content": "Which one?"}

    def exchange(system, messages, tokens, cached, time):
        body = {"model": "gpt-4o", "messages": [{"role": "system", "content": words(2900, system)}, *messages]}
        usage = {"prompt_tokens": tokens, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": cached}}
        return body, {"choices": [{"message": reply, "finish_reason": "stop"}], "usage": usage}, time

    asked = [{"role": "user", "content": "Book it."}]
    first = exchange("a", asked, 3000, 0, NOON)
    second = exchange(system, [*asked, reply, {"role": "user", "content": "The red."}], 3020, cached, NOON + wait)
    run = imported(home, [first, second], "https://api.openai.com/v1/chat/completions")
    assert [(miss.cause, miss.field) for miss in run.cache_misses] == expected


# Millionths of a dollar for each call: the tokens in the file, times the list price on the day of the call.
WORKED_OUT = {
    "dd-trace-py/anthropic_completion_cache_write_1h_ttl": [17 * 3 + 2056 * 6 + 100 * 15],
    "dd-trace-py/anthropic_completion_stream_cache_read": [11 * 3 + 1031 * 0.3 + 100 * 15],
    "openllmetry/test_anthropic_prompt_caching_legacy": [4 * 3 + 1163 * 3.75 + 187 * 15, 4 * 3 + 1163 * 0.3 + 202 * 15],
    "llm-anthropic/test_web_search": [10_423 * 15 + 341 * 75 + 10_000],
    "pydantic-ai/test_anthropic_advisor_tool": [2390 * 2 + 121 * 10 + 2518 * 5 + 22 * 25],
    "pydantic-ai/test_anthropic_advisor_tool_redacted": [2482 * 2 + 166 * 10 + 2564 * 10 + 99 * 50],
    "pydantic-ai/test_anthropic_compaction_usage_with_cache": [(100 + 229) * 3 + 55_096 * 3.75 + (131 + 5) * 15],
    "pydantic-ai/test_deepseek_model_thinking_part": [12 * 0.55 + 789 * 2.19],
    "dd-trace-py/deepseek_streamed_reasoning_content": [17 * 0.435 + 47 * 0.87],
    # OpenRouter's own `usage.cost` for these three.
    "pydantic-ai/test_openrouter_cache_all_settings_real_api": [10_587.75, 2569.95, 3414.75],
}


@pytest.mark.parametrize("name", WORKED_OUT)
def test_real_calls_cost_what_was_worked_out(home, traffic, name):
    [run_id] = Importer(home).add(traffic / "cassettes" / f"{name}.yaml").run_ids
    costs = [attempt.cost_usd for run in read(home.cassette(run_id)).runs for attempt in run.model_attempts]
    assert costs == approx([millionths / 1e6 for millionths in WORKED_OUT[name]])


def test_a_search_is_charged_for_its_fee_and_for_what_it_fetched(home, traffic):
    run = cost.of_run(Importer(home).add(traffic / "cassettes/llm-anthropic/test_web_search.yaml").run_ids[0])
    assert (run.items[0].kind, run.items[0].name, run.items[0].estimated) == ("tool result", "web_search", True)
    assert [(item.name, item.cost_usd) for item in run.items if item.kind == "fee"] == [("web_search", 0.01)]


@pytest.mark.parametrize(
    ("usage", "kinds"), [({"prompt_tokens": 90, "completion_tokens": 10}, {"prompt", "output"}), ({}, {"fee"})]
)
def test_a_gateways_own_figure_is_shared_out_among_the_items(home, usage, kinds):
    reply = {"choices": [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]}
    body = {"model": "acme/unlisted", "messages": [{"role": "user", "content": "Hello"}]}
    url = "https://openrouter.ai/api/v1/chat/completions"
    run = imported(home, [(body, reply | {"usage": usage | {"cost": 0.0135}}, NOON)], url)
    assert (run.cost_usd, run.calls[0].stated) == (0.0135, True)
    assert {item.kind for item in run.items if item.cost_usd} == kinds


@pytest.mark.parametrize(("name", "files"), [("traffic", 85), ("traffic-2", 73)])
def test_real_traffic_in_every_format_is_priced_item_by_item_explained_and_compared(home, traffic, name, files):
    importer, folder = Importer(home), traffic.with_name(name) / "cassettes"
    ids = [run_id for path in files_under([folder]) for run_id in importer.add(path).run_ids]
    assert len(ids) == files
    for run_id, other in zip(ids, ids[1:] + ids[:1], strict=True):
        run, known = cost.of_run(run_id), steps(load_run(run_id, home))
        assert sum(item.cost_usd or 0 for item in run.items) == approx(run.cost_usd or 0)
        made = {(use.id, at) for at, step in known.items() for use in (*step.calls, *step.server_tools)}
        # A program may also write calls into its history that no step made.
        results = {(item.call_id, item.at) for item in run.items if item.call_id in dict(made) and item.at}
        assert results <= made
        diagnosis = harness.why(run_id)
        assert not {"malformed_history", "other"} & {each.cause for each in diagnosis.findings}
        assert diagnosis.status == "completed" or diagnosis.findings[0].severity == "error"
        assert harness.diff(run_id, run_id).same
        assert run_id in run_view(load_run(run_id, home)).plain
        assert step_view(known["1"]).plain.startswith("Step 1")
        assert harness.diff(run_id, other).b.run_id == other
