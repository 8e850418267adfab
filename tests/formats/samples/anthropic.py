from tests.formats.reading import events

URL = "https://api.anthropic.com/v1/messages?beta=true"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aW1hZ2U/"}}
REQUEST = {
    "model": "m",
    "stream": True,
    "max_tokens": 50,
    "temperature": 0.5,
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [
        {"name": "weather", "description": "Look it up.", "input_schema": {"type": "object"}},
        {"type": "web_search_20250305", "name": "web_search"},
    ],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Where is this?"}, IMAGE]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "A fjord.", "signature": "OPAQUE"},
                {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Cold."}]},
    ],
}

PAGE = {"url": "https://example.com/z", "title": "Zürich"}
CITATION = {"type": "web_search_result_location", "cited_text": "Warm", "encrypted_index": "OPAQUE"} | PAGE
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"type": "web_search_result"} | PAGE]}
CALL = {"type": "tool_use", "name": "weather"}
HEAD = {"id": "r1", "type": "message", "role": "assistant", "model": "m-1"}
INPUT = {"input_tokens": 100, "cache_read_input_tokens": 20}
OUTPUT = {
    "output_tokens": 30,
    "output_tokens_details": {"thinking_tokens": 7},
    "server_tool_use": {"web_search_requests": 1},
}
WHOLE = HEAD | {
    "content": [
        {"type": "thinking", "thinking": "Search first.", "signature": "OPAQUE"},
        SEARCH | {"input": {"query": "zürich"}},
        FOUND,
        {"type": "text", "text": "Zürich is warm.", "citations": [CITATION]},
        {"type": "text", "text": " Checking."},
        CALL | {"id": "b", "input": {"city": "Bern"}},
        CALL | {"id": "c", "input": {}},
    ],
    "stop_reason": "tool_use",
    "usage": INPUT | OUTPUT,
}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def deltas(kind, field, *pieces):
    return [{"type": f"{kind}_delta", field: piece} for piece in pieces]


def ending(reason, usage):
    return [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"}]


START = {"type": "message_start", "message": HEAD | {"content": [], "usage": INPUT | {"output_tokens": 1}}}
TEXT = {"type": "text", "text": ""}
STREAM = events(
    START,
    {"type": "ping"},
    *block(
        0,
        {"type": "thinking", "thinking": ""},
        *deltas("thinking", "thinking", "Search ", "first."),
        *deltas("signature", "signature", "OPAQUE"),
    ),
    *block(1, SEARCH, *deltas("input_json", "partial_json", '{"query":', ' "zürich"}')),
    *block(2, FOUND),
    *block(3, TEXT, *deltas("citations", "citation", CITATION), *deltas("text", "text", "Zürich ", "is warm.")),
    *block(4, TEXT, *deltas("text", "text", " Checking.")),
    *block(5, CALL | {"id": "b", "input": {}}, *deltas("input_json", "partial_json", '{"city": "Be', 'rn"}')),
    *block(6, CALL | {"id": "c", "input": {}}, *deltas("input_json", "partial_json", "")),
    *ending("tool_use", OUTPUT),
    named=True,
)
CUT_OFF_CALL = events(
    START,
    *block(0, CALL | {"id": "b"}, *deltas("input_json", "partial_json", '{"city": "Be')),
    *ending("max_tokens", {}),
    named=True,
)
ERROR_IN_STREAM = events(
    START,
    *block(0, TEXT, *deltas("text", "text", "Zür")),
    {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}},
    named=True,
)
REFUSAL = HEAD | {"content": [], "stop_reason": "refusal"}
OVERFLOW = {
    "type": "error",
    "error": {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8 maximum"},
}
