from tests.formats.reading import events


def call(call_id, arguments, status="completed"):
    named = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": "weather"}
    return named | {"arguments": arguments, "status": status}


def reasoning(text):
    summary = [{"type": "summary_text", "text": text}]
    return {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "OPAQUE"}


def message(*content):
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": list(content)}


URL = "https://api.openai.com/v1/responses"
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,aW1hZ2U/"}
REQUEST = {
    "model": "m",
    "stream": True,
    "max_output_tokens": 50,
    "temperature": 0.5,
    "tools": [
        {"type": "function", "name": "weather", "description": "Look it up.", "parameters": {"type": "object"}},
        {"type": "web_search"},
    ],
    "input": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_text", "text": "Where is this?"}, IMAGE]},
        reasoning("A fjord."),
        call("a", '{"city": "Oslo"}'),
        {"type": "function_call_output", "call_id": "a", "output": "Cold."},
    ],
}

PAGE = {"url": "https://example.com/z", "title": "Zürich"}
CITED = [{"type": "url_citation", "start_index": 0, "end_index": 15} | PAGE]
HEAD = {"id": "r1", "object": "response", "model": "m-1", "created_at": 1.5, "error": None}
OUTPUT = [
    reasoning("Search first."),
    {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "zürich"}, "results": [PAGE]},
    message({"type": "output_text", "text": "Zürich is warm. Checking.", "annotations": CITED}),
    call("b", '{"city": "Bern"}'),
    call("c", "{}"),
]
USAGE = {
    "input_tokens": 120,
    "output_tokens": 30,
    "total_tokens": 150,
    "input_tokens_details": {"cached_tokens": 20},
    "output_tokens_details": {"reasoning_tokens": 7},
}
WHOLE = HEAD | {"status": "completed", "output": OUTPUT, "usage": USAGE}


def event(kind, **fields):
    return {"type": f"response.{kind}"} | fields


def item(index, empty, kind=None, *pieces):
    yield event("output_item.added", output_index=index, item=OUTPUT[index] | empty)
    yield from (event(f"{kind}.delta", output_index=index, delta=piece) for piece in pieces)
    yield event("output_item.done", output_index=index, item=OUTPUT[index])


START = event("created", response=HEAD | {"status": "in_progress", "output": []})
STREAM = events(
    START,
    *item(0, {"summary": []}, "reasoning_summary_text", "Search ", "first."),
    *item(1, {}),
    *item(2, {"content": []}, "output_text", "Zürich ", "is warm. Checking."),
    *item(3, {"arguments": ""}, "function_call_arguments", '{"city": "Be', 'rn"}'),
    *item(4, {}),
    event("completed", response=WHOLE | {"output": []}),  # as gateways send it; OpenAI repeats the items
    named=True,
)
CUT_OFF = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
CUT_OFF_CALL = events(
    START, event("incomplete", response=HEAD | CUT_OFF | {"output": [call("b", '{"city": "Be', "incomplete")]})
)
ERROR_IN_STREAM = events(
    START,
    *list(item(2, {"content": []}, "output_text", "Zür"))[:-1],
    event(
        "failed",
        response=HEAD | {"status": "failed", "output": [], "error": {"code": "server_error", "message": "Busy."}},
    ),
)
REFUSAL = HEAD | {"status": "completed", "output": [message({"type": "refusal", "refusal": "No."})]}
OVERFLOW = {
    "error": {"type": "invalid_request_error", "message": "Your input exceeds the context window of this model."}
}
