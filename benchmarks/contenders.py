"""harness and its peers, each set up for the task that `servers.py` plays.

A contender is a function from a prompt to the final answer. Each imports its own libraries, so that the garbage
collector of its process walks no other's.
"""

from __future__ import annotations

import os
import random
import string
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

MODEL = "claude-sonnet-4-6"
MAX_TOKENS = 1024
TOOL_OUTPUT_BYTES = 2048
MODEL_BY_FORMAT = {
    "anthropic": MODEL,
    "openai": "openai:gpt-5",
    "openai-responses": "openai-responses:gpt-5",
    "gemini": "gemini:gemini-2.5-pro",
}

Contender = Callable[[str], str]

looked_up: list[str] = []  # shows that a contender did the whole task


def lookup(key: str) -> str:
    """Fetch the document that has this key."""
    looked_up.append(key)
    return document(key)


@cache
def document(key: str) -> str:
    return "".join(random.Random(key).choices(string.ascii_lowercase + " " * 5, k=TOOL_OUTPUT_BYTES))


def environment(url: str, home: Path | str) -> dict[str, str]:
    """The variables that send every contender to a stand-in, and its files to `home`."""
    return {
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        "GOOGLE_GEMINI_BASE_URL": url,
        "no_proxy": "127.0.0.1",
        "HARNESS_HOME": str(home),
        "PYDANTIC_AI_NO_BANNER": "1",
    }


def cassette(prompt: str, suffix: str) -> Path:
    """Where a contender that records leaves its last run of a prompt, for the one that replays."""
    return Path(os.environ["HARNESS_HOME"], prompt + suffix)


class Spans:
    """Batches this process's spans into memory, so that no contender pays for encoding or sending them."""

    def __init__(self) -> None:
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        self._provider, self._exporter = TracerProvider(), InMemorySpanExporter()
        self._provider.add_span_processor(export.BatchSpanProcessor(self._exporter))
        trace.set_tracer_provider(self._provider)

    def drain(self) -> int:
        """Finishes the exporter's work, and returns how many spans came since the last time."""
        self._provider.force_flush()
        count = len(self._exporter.get_finished_spans())
        self._exporter.clear()
        return count


# harness


def agent(model: str = MODEL, **params: Any) -> Any:
    from harness import Agent, Limits

    return Agent(model, tools=[lookup], limits=Limits(steps=None), params={"max_tokens": MAX_TOKENS, **params})


def harness_live(model: str = MODEL, **params: Any) -> Contender:
    """Priced, with its cassette, logs, ledger and spans."""
    subject = agent(model, **params)

    def run(prompt: str) -> str:
        done = subject.run(prompt)
        done.cassette.rename(cassette(prompt, ".jsonl"))
        return str(done.output)

    return run


def harness_replay() -> Contender:
    """From the file, against today's agent. It runs no tool, unlike the peers, so it reports the recorded calls."""
    subject = agent()

    def run(prompt: str) -> str:
        done = subject.replay(cassette(prompt, ".jsonl"))
        looked_up.extend(call.input["key"] for call in done.tool_calls)
        return str(done.output)

    return run


# Its peers

SDK_OPTIONS: dict[str, Any] = {"api_key": "made-up", "max_retries": 0, "open_telemetry": False}
SDK_REQUEST: dict[str, Any] = {
    "model": MODEL,
    "max_tokens": MAX_TOKENS,
    "tools": [
        {
            "name": lookup.__name__,
            "description": lookup.__doc__,
            "input_schema": {"type": "object", "required": ["key"], "properties": {"key": {"type": "string"}}},
        }
    ],
}


def tool_results(reply: Any) -> dict[str, Any]:
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": lookup(**use.input)} for use in reply.content]
    return {"role": "user", "content": results}


def sdk_loop() -> Contender:
    """The loop that people write by hand. It neither streams nor records."""
    from anthropic import Anthropic

    client = Anthropic(**SDK_OPTIONS)

    def run(prompt: str) -> str:
        messages: list[Any] = [{"role": "user", "content": prompt}]
        while (reply := client.messages.create(messages=messages, **SDK_REQUEST)).stop_reason == "tool_use":
            messages.append({"role": "assistant", "content": reply.content})
            messages.append(tool_results(reply))
        return str(reply.content[0].text)

    return run


def sdk_with_vcrpy(record_mode: str, *, compare_bodies: bool = False) -> Contender:
    """That loop, traced by OpenLLMetry and recorded or replayed by vcrpy, which by default compares no bodies."""
    import vcr
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

    AnthropicInstrumentor().instrument()
    loop, recorder = sdk_loop(), vcr.VCR(record_mode=record_mode, filter_headers=["authorization", "x-api-key"])
    if compare_bodies:
        recorder.match_on += ("body",)

    def run(prompt: str) -> str:
        path = cassette(prompt, ".yaml")
        if record_mode == "once":
            path.unlink(missing_ok=True)
        with recorder.use_cassette(str(path)):
            return loop(prompt)

    return run


def pydantic_ai_traced() -> Contender:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    Agent.instrument_all()
    model = AnthropicModel(MODEL, provider=AnthropicProvider(api_key="made-up"), settings={"max_tokens": MAX_TOKENS})
    peer, unlimited = Agent(model, tools=[lookup]), UsageLimits(request_limit=None)
    return lambda prompt: peer.run_sync(prompt, usage_limits=unlimited).output


CONTENDERS: dict[str, Callable[[], Contender]] = {
    "harness": harness_live,
    "harness-unstreamed": partial(harness_live, stream=False),
    "harness-replay": harness_replay,
    **{name: partial(harness_live, model) for name, model in MODEL_BY_FORMAT.items()},
    "sdk-loop": sdk_loop,
    "sdk-vcr-otel": partial(sdk_with_vcrpy, "once"),
    "sdk-vcr-otel-replay": partial(sdk_with_vcrpy, "none"),
    "sdk-vcr-otel-replay-strict": partial(sdk_with_vcrpy, "none", compare_bodies=True),
    "pydantic-ai": pydantic_ai_traced,
}
UNTRACED = {"sdk-loop", "harness-replay"}
