from tests.formats.reading import events


def call(call_id, arguments):
    return {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}


URL = "https://openrouter.ai/api/v1/chat/completions"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1hZ2U/"}}
SIGNED = {"reasoning_details": [{"type": "reasoning.encrypted", "data": "OPAQUE"}]}
REQUEST = {
    "model": "m",
    "stream": True,
    "max_completion_tokens": 50,
    "temperature": 0.5,
    "tools": [
        {
            "type": "function",
            "function": {"name": "weather", "description": "Look it up.", "parameters": {"type": "object"}},
        },
        {"type": "browser_search"},
    ],
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Where is this?"}, IMAGE]},
        {"role": "assistant", "reasoning": "A fjord.", "tool_calls": [call("a", '{"city": "Oslo"}')]} | SIGNED,
        {"role": "tool", "tool_call_id": "a", "content": "Cold."},
    ],
}

PAGE = {"url": "https://example.com/z", "title": "Zürich"}
CITED = [{"type": "url_citation", "url_citation": {"start_index": 0, "end_index": 15} | PAGE}]
SEARCHED = [
    {"name": "web_search", "arguments": '{"query": "zürich"}', "output": "", "search_results": {"results": [PAGE]}}
]
HEAD = {"id": "r1", "model": "m-1", "created": 1}
USAGE = {
    "prompt_tokens": 120,
    "completion_tokens": 30,
    "total_tokens": 150,
    "prompt_tokens_details": {"cached_tokens": 20},
    "completion_tokens_details": {"reasoning_tokens": 7},
}
MESSAGE = SIGNED | {
    "role": "assistant",
    "reasoning": "Search first.",
    "executed_tools": SEARCHED,
    "content": "Zürich is warm. Checking.",
    "annotations": CITED,
    "tool_calls": [call("b", '{"city": "Bern"}'), call("c", "")],
}
WHOLE = HEAD | {"choices": [{"index": 0, "message": MESSAGE, "finish_reason": "tool_calls"}], "usage": USAGE}


def chunk(reason=None, **delta):
    return HEAD | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


STREAM = b": a comment\n\n" + events(
    chunk(role="assistant", reasoning="Search "),
    chunk(reasoning="first.", executed_tools=SEARCHED, **SIGNED),
    chunk(content="Zürich "),
    chunk(content="is warm. Checking.", annotations=CITED),
    chunk(tool_calls=[call("b", '{"city": "Be') | {"index": 0}]),
    chunk(tool_calls=[call("c", "") | {"index": 1}]),
    chunk(tool_calls=[{"index": 0, "function": {"arguments": 'rn"}'}}]),
    chunk("tool_calls"),
    HEAD | {"choices": [], "usage": USAGE},
    "[DONE]",
)
CUT_OFF_CALL = events(chunk(tool_calls=[call("b", '{"city": "Be') | {"index": 0}]), chunk("length"), "[DONE]")
ERROR_IN_STREAM = events(chunk(content="Zür"), {"error": {"code": 502, "message": "Busy."}})
REFUSAL = HEAD | {"choices": [{"message": {"role": "assistant", "refusal": "No."}, "finish_reason": "stop"}]}
OVERFLOW = {"error": {"type": "invalid_request_error", "code": "context_length_exceeded", "message": "Too much."}}
