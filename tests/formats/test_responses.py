import json

import pytest

from harness.core.values import AgentSpec
from harness.formats import FORMATS
from harness.formats.request import ThreadLink, parse_raw
from harness.formats.responses.reader import polled_reply
from harness.providers.response import Response
from tests.formats.reading import events, read, turn_of
from tests.formats.samples.responses import CUT_OFF, HEAD, URL, WHOLE, call, event, message, reasoning

API = "openai-responses"
FORMAT = FORMATS[API]


def test_our_own_requests_ask_for_nothing_to_be_stored():
    params = FORMAT.params(AgentSpec("m", API, params={"include": ["file_search_call.results"]}), 9)
    assert (params["store"], params["include"]) == (False, ["file_search_call.results", "reasoning.encrypted_content"])


@pytest.mark.parametrize(
    ("held", "link"),
    [
        ({"previous_response_id": "r0"}, ThreadLink("r0")),
        ({"conversation": "c"}, ThreadLink(None, "c")),
        ({"conversation": {"id": "c"}}, ThreadLink(None, "c")),
    ],
)
def test_a_request_may_be_bare_text_after_a_history_on_the_server(held, link):
    body = {"model": "m", "input": "Hi."} | held
    request = FORMAT.split_request(json.dumps(body).encode(), URL)
    messages = [parse_raw(each) for each in request.messages]
    assert (messages, FORMAT.thread_link(request.thread)) == ([FORMAT.user("Hi.")], link)
    assert FORMAT.body(request.params, messages) | FORMAT.thread_params(request.thread) == body


def test_a_background_response_is_pending_until_a_poll_or_a_resumed_stream_ends_it():
    queued = read(API, HEAD | {"status": "queued", "background": True, "output": []})
    resumed = read(
        API, events(event("output_text.delta", output_index=2, delta="."), event("completed", response=WHOLE))
    )
    assert (queued.stop_reason, queued.charges, FORMAT.receipt(queued.envelope).pending) == ("queued", [], True)
    assert (resumed.message, FORMAT.receipt(resumed.envelope).pending) == (read(API, WHOLE).message, False)
    asked = [("GET", "/r1?stream=true"), ("POST", "/r1/cancel"), ("DELETE", "/r1"), ("GET", "/r1/input_items")]
    assert [polled_reply(method, URL + path) for method, path in asked] == ["r1", "r1", None, None]


def test_what_a_response_repeats_of_its_request_can_be_left_out():
    echoing = WHOLE | {"instructions": "Be brief.", "tools": []}
    response = Response(FORMAT, keep_echo=False)
    response.begin(200, {})
    response.feed(json.dumps(echoing).encode())
    assert response.result("id").envelope == read(API, WHOLE).envelope != read(API, echoing).envelope


def test_reasoning_that_nothing_follows_is_not_sent_back():
    asked = call("a", "{}")
    assert FORMAT.unfold([turn_of(API, read(API, HEAD | CUT_OFF | {"output": [asked, reasoning("Hm")]})).message]) == [
        asked
    ]
    assert turn_of(API, read(API, HEAD | CUT_OFF | {"output": [reasoning("Hm")]})).message is None


def test_built_in_tools_are_counted_for_their_fees():
    searches = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")]
    others = [{"type": f"{name}_call"} for name in ("file_search", "image_generation", "code_interpreter")]
    [charge] = read(API, WHOLE | {"output": searches + others}).charges
    assert (charge.searches, charge.tool_uses) == (2, {"file_search": 1, "image_generation": 1, "container": 1})
    assert read(API, WHOLE | {"tool_usage": {"web_search": {"num_requests": 3}}}).charges[0].searches == 3


@pytest.mark.parametrize(
    ("where", "kinds"), [("local", [["call"], ["result"], ["text"]]), ("container_reference", [["other", "text"]])]
)
def test_a_shell_is_the_clients_tool_or_the_servers_by_where_it_runs(where, kinds):
    items = [
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}, "environment": {"type": where}},
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "notes"}]},
        message({"type": "output_text", "text": "One file."}),
    ]
    assert [[part.kind for part in FORMAT.readable_parts(each)] for each in FORMAT.fold(items)] == kinds
