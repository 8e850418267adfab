"""A scripted move as the HTTP response that a provider would send."""

from __future__ import annotations

from dataclasses import dataclass, field

from msgspec import structs

from harness.core.jsonio import Json, encode
from harness.core.values import Api, ToolCall
from harness.formats import FORMATS
from harness.formats.anthropic.stream import CUT_OFF
from harness.formats.base import as_blocks
from harness.testing import rules
from harness.testing.script import Fault, Reply

BYTES_PER_TOKEN = 4

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


@dataclass
class Rendered:
    status: int | None  # None for a dropped connection
    headers: dict[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    delay: float = 0.0


def render(move: Reply | Fault, request: Json, size: int, api: Api) -> Rendered:
    """`size` is the request's, in bytes."""
    if isinstance(move, Fault):
        return _fault(move, request, size, api)
    body = _body(move, request, size, api)
    if request.get("stream"):
        return Rendered(200, {"content-type": "text/event-stream"}, list(FORMATS[api].frames(body)), move.delay)
    body.pop(CUT_OFF, None)
    return Rendered(200, {"content-type": "application/json"}, [encode(body)], move.delay)


def _fault(fault: Fault, request: Json, size: int, api: Api) -> Rendered:
    if fault.what == "drop":
        return Rendered(None)
    status = fault.what if isinstance(fault.what, int) else 529
    error = {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": fault.message}}
    headers = {} if fault.retry_after is None else {"retry-after": f"{fault.retry_after:g}"}
    if isinstance(fault.what, int) or not request.get("stream"):
        return Rendered(status, headers | {"content-type": "application/json"}, [encode(error)])
    partial = _body(Reply("This reply breaks o"), request, size, api)
    frames = FORMATS[api].frames(partial, complete=False, error=error if fault.what == "stream_error" else None)
    return Rendered(200, headers | {"content-type": "text/event-stream"}, list(frames))


def _body(reply: Reply, request: Json, size: int, api: Api) -> Json:
    # Ids follow from the request alone, so that a script gives the same run in any process.
    turn = f"{len(request['messages'])}_{size}"
    pieces = [
        structs.replace(piece, id=piece.id or f"call_{turn}_{position}") if isinstance(piece, ToolCall) else piece
        for position, piece in enumerate(reply.pieces, 1)
    ]
    calls = [piece for piece in pieces if isinstance(piece, ToolCall)]
    stop = reply.stop or ("tool_use" if calls else "end_turn")
    usage = {"input_tokens": size // BYTES_PER_TOKEN, "output_tokens": 1 + len(encode(pieces)) // BYTES_PER_TOKEN}
    usage = usage if reply.usage is None else reply.usage
    head = {"id": f"msg_{turn}", "model": request.get("model")}
    if api == "openai":
        text = "".join(piece for piece in pieces if isinstance(piece, str))
        return head | _completion(reply, text, calls, stop, usage)
    blocks = [block for piece in pieces for block in _blocks(piece)]
    if reply.thinking is not None:
        signed = rules.signature(request, reply.thinking)
        blocks.insert(0, {"type": "thinking", "thinking": reply.thinking, "signature": signed})
    cut_off = {str(len(blocks) - 1): calls[-1].raw_input} if calls and calls[-1].raw_input is not None else {}
    message = {"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop, "stop_sequence": None}
    return head | message | ({"usage": usage} if usage else {}) | ({CUT_OFF: cut_off} if cut_off else {})


def _blocks(piece: str | ToolCall | Json) -> list[Json]:
    if isinstance(piece, ToolCall):
        return as_blocks(FORMATS["anthropic"].assistant("", [piece])["content"])
    return as_blocks(piece) if isinstance(piece, str) else [piece]


def _completion(reply: Reply, text: str, calls: list[ToolCall], stop: str, usage: Json) -> Json:
    message: Json = FORMATS["openai"].assistant(text, calls) | (
        {"reasoning_content": reply.thinking} if reply.thinking else {}
    )
    for given, written in zip(calls, message.get("tool_calls", ()), strict=True):
        written["function"]["arguments"] = given.raw_input or written["function"]["arguments"]
    cached, output = usage.get("cache_read_input_tokens", 0), usage.get("output_tokens", 0)
    prompt = usage.get("input_tokens", 0) + cached
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    choice = {"index": 0, "message": message, "finish_reason": _FINISH_REASONS.get(stop, stop)}
    completion = {"object": "chat.completion", "created": 0, "choices": [choice]}
    return completion | ({"usage": counts | {"prompt_tokens_details": {"cached_tokens": cached}}} if usage else {})
