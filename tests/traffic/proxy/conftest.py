import asyncio
import json
import threading

import pytest
from aiohttp import web

from harness.cassette.locate import locate
from harness.formats import FORMATS


class Upstream:
    """A provider on loopback. Unless `handler` is set, it asks for the weather once and then reports it."""

    def __init__(self):
        self.handler = None
        self.seen = []  # (request, body)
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
        last = json.dumps(body["messages"][-1])
        city = last.partition(" in ")[2].partition('"')[0].strip("?")
        answer = f"It is sunny in {city}." if "Sunny" in last else None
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
    """Both variables always point here, so that no test can reach a hosted API."""
    server = Upstream()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-for-the-tests-only")
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-the-tests-only")
    yield server
    server.stop()


@pytest.fixture
def last_run(home):
    return lambda: locate("last", home)
