"""Stand-ins for a provider, each in a process of its own so that its CPU is not counted.

Both play the model's side of one task. To the prompt `steps=N` they call the tool `lookup` with the keys k0, k1 and so
on, until the history has N results, and then they answer `done N`.
"""

from __future__ import annotations

import asyncio
import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Literal

CHARS_A_DELTA = 4


@contextmanager
def serving(kind: Literal["anthropic", "every-format"] = "anthropic") -> Iterator[str]:
    """Starts a stand-in, and gives its URL."""
    with subprocess.Popen([sys.executable, __file__, kind], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def serve_every_format() -> None:
    from harness.testing import ScriptedModel, call

    def move(body: object) -> object:
        model.requests.clear()
        text = str(body)
        steps, done = int(re.findall(r"steps=(\d+)", text)[0]), len(re.findall(r"""['"]k\d+['"]""", text))
        return call("lookup", key=f"k{done}") if done < steps else f"done {done}"

    model = ScriptedModel(move)
    with model.serve() as url:
        print(url, flush=True)
        threading.Event().wait()


async def serve_anthropic() -> None:
    """Messages alone, and quick on long histories, since it searches a request's bytes and does not parse them."""
    server = await asyncio.start_server(answer_requests, "127.0.0.1", backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


async def answer_requests(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """A response leaves in one write, so that a client's number of reads does not depend on the scheduler."""
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            request = await reader.readexactly(int(first(rb"content-length: *(\d+)", head.lower())))
            as_http = streamed if re.search(rb'"stream": ?true', request) else whole
            writer.write(as_http(reply_to(request)).encode())


def first(pattern: bytes, data: bytes) -> str:
    found = re.search(pattern, data)
    assert found, f"The request lacks {pattern!r}."
    return found[1].decode()


def reply_to(request: bytes) -> dict[str, Any]:
    done = request.count(b'"tool_use_id"')
    if done < int(first(rb"steps=(\d+)", request)):
        call = {"id": f"toolu_{done:024}", "name": "lookup", "input": {"key": f"k{done}"}}
        turn = {"content": [{"type": "tool_use", **call}], "stop_reason": "tool_use"}
    else:
        turn = {"content": [{"type": "text", "text": f"done {done}"}], "stop_reason": "end_turn"}
    usage = {"input_tokens": len(request) // 4, "output_tokens": 20}
    usage |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    about = {"type": "message", "id": f"msg_{done:024}", "model": first(rb'"model": ?"(.+?)"', request)}
    return {**about, "role": "assistant", **turn, "stop_sequence": None, "usage": usage}


def whole(reply: dict[str, Any]) -> str:
    body = json.dumps(reply)
    return f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"


def streamed(reply: dict[str, Any]) -> str:
    """Each event is an HTTP chunk of its own. harness's encoder is not used, so a change to it moves no figure."""
    block, usage = reply["content"][0], reply["usage"]
    if block["type"] == "text":
        opening = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    else:
        opening = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(block["input"]))]
    chunks = [
        event("message_start", message=reply | {"content": [], "stop_reason": None}),
        event("content_block_start", index=0, content_block=opening),
        event("ping"),
        *(event("content_block_delta", index=0, delta=delta) for delta in deltas),
        event("content_block_stop", index=0),
        event("message_delta", delta={"stop_reason": reply["stop_reason"], "stop_sequence": None}, usage=usage),
        event("message_stop"),
        "",  # an empty chunk ends the body
    ]
    body = "".join(f"{len(chunk):x}\r\n{chunk}\r\n" for chunk in chunks)
    return f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n{body}"


def pieces(text: str) -> list[str]:
    return [text[start : start + CHARS_A_DELTA] for start in range(0, len(text), CHARS_A_DELTA)]


def event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


if __name__ == "__main__":
    if sys.argv[1] == "anthropic":
        asyncio.run(serve_anthropic())
    else:
        serve_every_format()
