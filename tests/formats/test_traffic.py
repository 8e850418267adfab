"""Other projects' recordings of real providers."""

import hashlib
import json
from collections import defaultdict

import pytest

from harness import Agent, Limits, ToolError, replay_run, tool
from harness.formats import FORMATS, format_of_call
from harness.formats.base import as_blocks
from harness.formats.request import parse_raw
from harness.providers.response import Response
from harness.testing.server import Rendered, serve


@pytest.fixture(scope="module")
def rows(traffic):
    return [json.loads(line) for line in (traffic / "calls.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def all_rows(traffic, rows):
    if not (more := traffic.with_name("traffic-2") / "calls.jsonl").exists():
        pytest.skip("../shared/traffic-2 is absent")
    return rows + [json.loads(line) for line in more.read_text().splitlines()]


def headers_of(row):
    return {"content-type": "text/event-stream" if row["streamed"] else "application/json"}


def wire_of(row):
    if "path" in row:
        return format_of_call("POST", row["path"])
    return FORMATS["anthropic" if row["api"].startswith("anthropic") else "openai"]


def decode(row, chunks):
    response = Response(wire_of(row))
    response.begin(row["status"], headers_of(row))
    for chunk in chunks:
        response.feed(chunk)
    return response.result("id")


def test_every_call_decodes_to_its_expected_values(all_rows):
    assert len(all_rows) == 200 + 128
    for row in all_rows:
        body, expected = row["body"].encode(), row["expected"]
        result = decode(row, [body[start : start + 997] for start in range(0, len(body), 997)])
        turn, tokens = wire_of(row).turn(result.message, result.envelope), result.tokens
        found = {
            "model": result.model or None,
            "stop_reason": wire_of(row).receipt(result.envelope).stop_reason,
            "tool_calls": [{"name": call.name, "input": call.input} for call in turn.calls],
            "text_sha256": hashlib.sha256(turn.text.encode()).hexdigest() if row["status"] == 200 else None,
            "input_tokens": tokens.input,
            "cache_read_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
            "output_tokens": tokens.output,
        }
        wanted = expected | {
            "tool_calls": [{"name": c["name"], "input": c["input"]} for c in expected["tool_calls"] or ()]
        }
        if result.message.get("function_call"):  # which `expected` leaves out
            older = result.message["function_call"]
            wanted["tool_calls"] = [{"name": older["name"], "input": json.loads(older["arguments"])}]
        assert found == {name: wanted[name] for name in found}, row["file"]


def test_a_stream_that_is_served_again_decodes_to_the_same(all_rows):
    for row in (row for row in all_rows if row["streamed"] and row["status"] == 200):
        first, wire = decode(row, [row["body"].encode()]), wire_of(row)
        if first.type == "model_replied":
            again = decode(row, wire.frames(wire.join(first.message, first.envelope)))
            assert (again.message, again.charges, again.stop_reason) == (
                first.message,
                first.charges,
                first.stop_reason,
            )


def test_every_request_is_split_and_joined_again(all_rows):
    for row in (row for row in all_rows if row["request"]):
        wire = wire_of(row)
        request = wire.split_request(json.dumps(row["request"]).encode(), row.get("path", ""))
        body = wire.body(request.params, [parse_raw(message) for message in request.messages])
        assert body | (wire.thread_params(request.thread) if request.thread else {}) == row["request"], row["file"]


ADDS_TOOLS = "The client adds a tool in mid-run, and announces it with messages of its own."
NOT_A_PLAIN_LOOP = {
    "anthropic-sdk-python/f59a9391-643b-422c-96dc-1f28bc7ea4d7.json": "The client drops the assistant's turn.",
    "pydantic-ai/test_anthropic_deferred_capability_without_tool_search_across_models-claude-opus-5.yaml": ADDS_TOOLS,
    "pydantic-ai/test_anthropic_fable_5_lazy_advertisement_live.yaml": ADDS_TOOLS,
    "pydantic-ai/test_anthropic_lazy_advertisement_live.yaml": ADDS_TOOLS,
    "pydantic-ai/test_anthropic_to_google_deferred_capability_history_replay.yaml": "The client makes up a turn.",
    "pydantic-ai/test_live_tool_search_handoff_anthropic_openai_anthropic.yaml": "The client starts a second run.",
    "pydantic-ai/test_text_plain_document_anthropic.yaml": "The prompt differs between the two requests.",
    "pydantic-ai/test_tool_search_eval-anthropic.yaml": "The client adds tools in mid-run, and runs several tasks.",
}


def tool_loops(rows):
    by_file = defaultdict(list)
    for row in rows:
        by_file[row["file"]].append(row)
    return {
        file: calls
        for file, calls in by_file.items()
        if calls[0]["api"].startswith("anthropic") and any(call["answers_tool_calls"] for call in calls)
    }


def plain(messages):
    """Clients differ in how they spell the same message."""

    def block(given):
        dropped = ("cache_control", "caller", "parsed_output")
        kept = {key: value for key, value in given.items() if value not in (None, False) and key not in dropped}
        return kept | ({"content": as_blocks(given.get("content"))} if given["type"] == "tool_result" else {})

    return [(message["role"], [block(each) for each in as_blocks(message["content"])]) for message in messages]


def drive(calls):
    """Serve the recorded replies to the real loop, whose tools return the recorded results."""
    first, sent = calls[0]["request"], []
    blocks = [block for call in calls for m in call["request"]["messages"] for block in as_blocks(m["content"])]
    outputs = {block["tool_use_id"]: block for block in blocks if block["type"] == "tool_result"}
    uses = {block["id"]: block for block in blocks if block["type"] == "tool_use" and block["id"] in outputs}
    earlier = str(first["messages"])

    def stand_in(definition):
        def answer(**given):
            wanted = (definition["name"], given)
            found = next(
                (id for id, use in uses.items() if (use["name"], use["input"]) == wanted and id not in earlier), None
            )
            output = outputs[uses.pop(found)["id"]] if found else {"content": "The recording ends here."}
            if output.get("is_error"):
                raise ToolError(as_blocks(output["content"])[0]["text"])
            return output["content"]

        return tool(answer, name=definition["name"], schema={"type": "object"}, parallel=False)

    def respond(body, api):
        sent.append(body)
        call = calls[len(sent) - 1]
        return Rendered(call["status"], headers_of(call), [call["body"].encode()])

    tools = [stand_in(each) if "input_schema" in each else each for each in first.get("tools", ())]
    with serve(respond) as url:
        agent = Agent(
            first["model"], base_url=url, system=first.get("system"), tools=tools, limits=Limits(steps=len(calls))
        )
        *history, prompt = first["messages"]
        return agent, agent.run(prompt["content"], history=history), sent


def test_recorded_tool_loops_drive_the_real_loop_to_their_end_and_then_replay(rows):
    loops, parted = tool_loops(rows), set()
    assert len(loops) == 23
    for file, calls in loops.items():
        agent, run, sent = drive(calls)
        assert agent.replay(run.id).output == replay_run(run.id).output == run.output
        if [plain(body["messages"]) for body in sent] != [plain(call["request"]["messages"]) for call in calls]:
            parted.add(file)
            continue
        assert run.reason == ("steps" if calls[-1]["expected"]["tool_calls"] else "answered")
        assert [body.get("container") for body in sent[1:]] == [call["request"].get("container") for call in calls[1:]]
    assert parted == NOT_A_PLAIN_LOOP.keys()


def test_a_real_paused_turn_is_sent_back_and_continued(rows):
    calls = [row for row in rows if row["file"].endswith("test_pause_turn_web_search_vcr.yaml")]
    _, run, sent = drive(calls)
    assert (run.status, len(sent)) == ("completed", len(calls))
    assert sent[1]["messages"][-1]["content"] == json.loads(calls[0]["body"])["content"]


def test_real_arguments_that_max_tokens_cut_off_do_not_run(rows):
    [row] = [row for row in rows if row["file"].endswith("incomplete_partial_json_response.txt")]
    ran = []
    write = tool(
        lambda **given: ran.append(given), name=row["expected"]["tool_calls"][0]["name"], schema={"type": "object"}
    )
    with serve(lambda body, api: Rendered(200, headers_of(row), [row["body"].encode()])) as url:
        run = Agent(base_url=url, tools=[write], limits=Limits(steps=1)).run("Go")
    assert (ran, run.messages[-1]["content"][0]["is_error"]) == ([], True)
