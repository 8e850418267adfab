import asyncio
import json
import os
import threading
from contextlib import contextmanager

import pytest
from aiohttp import web

from harness.cassette.locate import locate
from harness.cassette.reader import read
from harness.events import RunStarted
from harness.formats import FORMATS
from harness.traffic.proxy.capture import Capture, StandingCapture
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.upstreams import Upstreams
from tests.traffic.proxy import stand_ins


class Upstream:
    """A provider on loopback. Unless `handler` is set, it asks for the weather once and then reports it."""

    def __init__(self):
        self.handler = None
        self.seen = []  # (request, body)
        self._responses = stand_ins.Responses()
        self._loop = asyncio.new_event_loop()
        self._runner = self._loop.run_until_complete(self._start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def stop(self):
        if self._loop.is_running():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _start(self):
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=512).start()
        return runner

    async def _handle(self, request):
        raw = await request.content.read()
        body = json.loads(raw) if raw.startswith(b"{") else raw
        self.seen.append((request, body))
        return await (self.handler or self.weather)(request, body)

    async def weather(self, request, body):
        if "/responses" in request.path or "/conversations" in request.path:
            return self._responses.answer(request, body)
        if "enerateContent" in request.path:
            return stand_ins.gemini(request, body)
        city, answer = stand_ins.next_move(body["messages"][-1])
        if "chat/completions" in request.path:
            action = {"action": "get_weather", "args": {"city": city}}
            text = json.dumps({"action": "final_answer", "answer": answer} if answer else action)
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
            usage = {"prompt_tokens": 100, "completion_tokens": 10}
            return self.respond("openai", body, {"id": "c", "model": "gpt-4o", "choices": [choice], "usage": usage})
        # Every conversation gets the same id, as from many local servers.
        use = {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"city": city}}
        return self.respond("anthropic", body, self.message(answer or use))

    def message(self, block):
        return {
            "id": f"msg_{len(self.seen)}",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "content": [{"type": "text", "text": block} if isinstance(block, str) else block],
            "stop_reason": "end_turn" if isinstance(block, str) else "tool_use",
            "stop_sequence": None,
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }

    def respond(self, api, body, reply):
        if body.get("stream"):
            return web.Response(body=b"".join(FORMATS[api].frames(reply)), content_type="text/event-stream")
        return web.json_response(reply)


@pytest.fixture(autouse=True)
def upstream(monkeypatch, home):
    """The variables always point here, so that no test can reach a hosted API."""
    server = Upstream()
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    for provider in ("ANTHROPIC", "DEEPSEEK", "GOOGLE_GEMINI", "GOOGLE_VERTEX"):
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
    for provider in ("ANTHROPIC", "OPENAI", "GOOGLE"):
        monkeypatch.setenv(f"{provider}_API_KEY", "a-key-for-the-tests-only")
    yield server
    server.stop()


@pytest.fixture
def last_run(home):
    return lambda: locate("last", home)


@pytest.fixture
def all_runs(home):
    return lambda: [run for path in sorted(home.runs.glob("*.jsonl")) for run in read(path).runs]


@pytest.fixture
def recording(home):
    """A proxy that records one run, or with `idle` a run for each conversation. It yields its URL."""

    @contextmanager
    def serving(idle=None, *, home=home, playback=None, masks=()):
        started = RunStarted("program", "", origin="proxy")
        capture = Capture(home, started, id, masks) if idle is None else StandingCapture(home, started, id, idle)
        with Proxy(playback, Upstreams.from_environment(), capture).serving() as url:
            yield url
        capture.close()

    return serving
