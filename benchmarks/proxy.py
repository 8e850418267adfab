"""What `harness proxy` adds to an SDK call, and whether it holds many streams at once.

The upstream is a stand-in on loopback that answers at once and parses nothing, so a direct call's time is the SDK's
own. Direct and proxied calls alternate. The target holds for a step of a conversation that the proxy is following;
the dearer first sight of a long history is reported beside it. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import asyncio
import multiprocessing
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import anthropic
from aiohttp import web

from harness.cassette.reader import read
from harness.formats import FORMATS

TARGET = 1.5
MODEL = "claude-sonnet-4-5"
PIECES = 40


def reply(text: str) -> dict[str, Any]:
    usage = {"input_tokens": 1000, "output_tokens": 20}
    content = [{"type": "text", "text": text}]
    return {
        "id": "m",
        "role": "assistant",
        "model": MODEL,
        "content": content,
        "stop_reason": "end_turn",
        "usage": usage,
    }


def long_answer(number: int) -> str:
    return f"<{number:06}>" * 8 * PIECES


def upstream(listener: socket.socket, streams: int) -> None:
    all_open = asyncio.Barrier(streams)

    async def answer(request: web.Request) -> web.StreamResponse:
        body = await request.read()
        if not re.search(rb'"stream": ?true', body):
            return web.json_response(reply("Go on."))
        numbered = re.search(rb"stream number (\d+)", body)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        frames = FORMATS["anthropic"].frames(reply(long_answer(int(numbered[1])) if numbered else "Go on."))
        for position, frame in enumerate(frames):
            await response.write(frame)
            if numbered:
                await (asyncio.sleep(0.01) if position else all_open.wait())
        return response

    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/messages", answer)
    web.run_app(app, sock=listener, backlog=1024, print=None)


@contextmanager
def proxy(upstream_url: str, home: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "harness", "proxy", "--upstream", upstream_url, "--port", "0", "--home", str(home)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def history(conversation: int, rounds: int) -> list[Any]:
    messages: list[Any] = [{"role": "user", "content": f"Task {conversation}"}]
    for number in range(rounds):
        use = {"type": "tool_use", "id": f"t{conversation}_{number}", "name": "lookup", "input": {"key": number}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": f"{number} " + "lorem ipsum " * 170}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return messages


def timed_call(client: anthropic.Anthropic, messages: list[Any], stream: bool) -> float:
    began = time.perf_counter()
    list(client.messages.create(model=MODEL, max_tokens=100, messages=messages, stream=stream))
    return (time.perf_counter() - began) * 1e3


def overhead(urls: tuple[str, str], calls: int) -> bool:
    """Each conversation starts with 99 messages that the proxy has never seen, and then grows to 101."""
    clients = [anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) for url in urls]
    print(f"{'Median ms of one call':<44}{'direct':>8}{'proxied':>9}{'added / direct':>16}")
    ratios: list[float] = []
    for stream in (False, True):
        first, following = [], []
        for conversation in range(calls):
            messages = history(conversation * 2 + stream, 49)
            first.append([timed_call(client, messages, stream) for client in clients])
            messages += [{"role": "assistant", "content": "Go on."}, {"role": "user", "content": "lorem ipsum " * 170}]
            following.append([timed_call(client, messages, stream) for client in clients])
        for times, label in ((following, "next step, 101 messages"), (first, "new run, 99 unseen messages")):
            direct, proxied = map(median, zip(*times, strict=True))
            ratio = (proxied - direct) / direct
            ratios += [ratio] if times is following else []
            print(f"{label + (', streamed' if stream else ''):<44}{direct:>8.2f}{proxied:>9.2f}{ratio:>16.2f}")
    return max(ratios) < TARGET


async def intact_streams(url: str, streams: int) -> int:
    """No stream goes past its first event until all are open."""
    client = anthropic.AsyncAnthropic(base_url=url, api_key="none", max_retries=0, timeout=120)

    async def is_intact(number: int) -> bool:
        messages: Any = [{"role": "user", "content": f"stream number {number}"}]
        async with client.messages.stream(model=MODEL, max_tokens=100, messages=messages) as stream:
            return await stream.get_final_text() == long_answer(number)

    return sum(await asyncio.gather(*map(is_intact, range(streams))))


def intact_recordings(home: Path, streams: int) -> int:
    runs = [run for path in home.glob("cassettes/runs/*.jsonl") for run in read(path).runs]
    recorded = [(run.started.prompt, run.output) for run in runs]
    return sum(recorded.count((f"stream number {number}", long_answer(number))) == 1 for number in range(streams))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--streams", type=int, default=200)
    options = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    direct = f"http://127.0.0.1:{listener.getsockname()[1]}"
    multiprocessing.Process(target=upstream, args=(listener, options.streams), daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        with proxy(direct, Path(home)) as proxied:
            is_quick = overhead((direct, proxied), options.calls)
            delivered = asyncio.run(intact_streams(proxied, options.streams))
        recorded = intact_recordings(Path(home), options.streams)
    print(f"Of {options.streams} streams at once, {delivered} arrived intact and {recorded} were recorded intact.")
    sys.exit(0 if is_quick and delivered == recorded == options.streams else 1)


if __name__ == "__main__":
    main()
