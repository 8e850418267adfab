"""A provider with a prefix cache, which knows the true size of every block, and a way to record runs against it."""

import json
from datetime import UTC, datetime

from harness import events as ev
from harness.cassette.reader import read
from harness.core.history import EMPTY, Shared
from harness.core.ids import new_id
from harness.core.values import ToolCall, ToolResult
from harness.formats import FORMATS
from harness.providers.prices import Prices
from harness.runtime.recorder import new_cassette

MODEL = "claude-sonnet-5"  # $2 in, $10 out, $0.20 to read the cache, and $2.50 or $4 to write it
NOON = datetime(2026, 9, 14, 12, tzinfo=UTC).timestamp()
CACHED, HOURLY = {"cache_control": {"type": "ephemeral"}}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def words(tokens, word="tok"):
    """Text of exactly that many tokens."""
    return f"{word} " * tokens


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def size(block):
    if block.get("type") == "tool_result":
        return sum(map(size, blocks(block["content"])))
    if block.get("type") == "tool_use":
        return 20 + len(block["input"].get("note", "").split())
    return len((block.get("text") or block["description"]).split())


class Provider:
    """It follows Anthropic's documented rules, with a token for each word."""

    def __init__(self):
        self.expiry = {}

    def usage(self, body, now):
        sent = [*body.get("tools", []), *blocks(body.get("system", []))]
        sent += [block for message in body["messages"] for block in blocks(message["content"])]
        prefix, total, prefixes, marker, marked = body["model"], 0, [], None, 0
        for block in sent:
            prefix = hash((prefix, json.dumps({k: v for k, v in block.items() if k != "cache_control"})))
            total += size(block)
            prefixes.append((prefix, total))
            if asked := block.get("cache_control") or (block is sent[-1] and body.get("cache_control")):
                marker, marked = asked, len(prefixes)
        cached = prefixes[marked - 1][1] if marked and prefixes[marked - 1][1] >= 1024 else 0
        hits = [(key, tokens) for key, tokens in prefixes[:marked] if self.expiry.get(key, 0) >= now]
        hit = hits[-1][1] if hits else 0
        hourly = bool(marker) and marker.get("ttl") == "1h"
        if cached:
            self.expiry[prefixes[marked - 1][0]] = now + (3600 if hourly else 300)
        return {
            "input_tokens": total - cached,
            "cache_read_input_tokens": hit,
            "cache_creation_input_tokens": cached - hit,
            "cache_creation": {"ephemeral_1h_input_tokens": (cached - hit) * hourly},
        }

    def response(self, body, content, now):
        usage = self.usage(body, now) | {"output_tokens": sum(map(size, content))}
        stop = "tool_use" if content[-1]["type"] == "tool_use" else "end_turn"
        return {"model": body["model"], "role": "assistant", "content": content, "stop_reason": stop, "usage": usage}


def record(
    home, results=(), *, system=2000, params=CACHED, change=None, wait=1, time=NOON, provider="anthropic", **started
):
    """A run that calls `lookup` once for each size in `results`, then answers in 50 tokens.

    The prompt is 100 tokens and each tool call 20. `change(step)` gives parameters to override at that step.
    """
    server, wire, run_id = Provider(), FORMATS["anthropic"], new_id()
    events = [ev.RunStarted(**{"agent": "clerk", "prompt": words(100), "time": time} | started)]
    history = EMPTY.extend([wire.user(words(100))])
    usual = Shared({"model": MODEL, "system": words(system, "sys")} | params)
    for step, tokens in enumerate([*results, None], 1):
        sent = Shared(usual.value | change(step)) if change else usual
        request = ev.ModelRequested(new_id(), "anthropic", provider, sent, history, at=str(step), time=time)
        call = ToolCall(f"call_{step}", "lookup", {"page": step})
        reply = wire.assistant(words(50), []) if tokens is None else wire.assistant("", [call])
        message, envelope = wire.split(server.response(request.body(), reply["content"], time))
        replied = ev.ModelReplied(
            envelope["stop_reason"], id=request.id, message=message, envelope=envelope,
            charges=wire.charges(message, envelope),
            model=request.model, at=str(step), time=time + 0.5,
        )  # fmt: skip
        events += [request, Prices().bill(request, replied)]
        if tokens is not None:
            result, at = ToolResult(words(tokens)), f"{step}.1"
            events.append(ev.ToolStarted(call, at, at=at, time=time + 0.5))
            events.append(ev.ToolFinished(result, at, at=at, time=time + 0.75))
            history = history.extend([reply, *wire.results([(call, result)])])
        time += wait
    events.append(ev.RunEnded("completed", "end_turn", time=time))
    writer = new_cassette(home, run_id)
    for event in events:
        event.run_id = run_id
        writer.write(event)
    writer.close()
    return read(writer.path).runs[0]
