"""One contender of `loop.py`, in a process of its own, since some of them patch libraries for good.

It reads a number of steps from each line of stdin, makes one such run, and prints what `peers.measure` found.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

PEERS_FOLDER = Path(__file__).parents[2] / "shared" / "bench"
sys.path.insert(0, str(PEERS_FOLDER))

import peers  # noqa: E402

MODELS = {
    "anthropic": peers.MODEL,
    "openai": "openai:gpt-5",
    "openai-responses": "openai-responses:gpt-5",
    "gemini": "gemini:gemini-2.5-pro",
}


def agent(model: str = peers.MODEL, **params: Any) -> Any:
    from harness import Agent, Limits

    params["max_tokens"] = peers.MAX_TOKENS
    return Agent(model, tools=[peers.lookup], limits=Limits(steps=None), params=params)


def live(bench: Any, **params: Any) -> Callable[[str], str]:
    """Priced, with its cassette, logs and ledger, and its spans batched into memory as the peers' are."""
    from opentelemetry import trace

    trace.set_tracer_provider(bench.tracing())
    subject = agent(**params)

    def run(prompt: str) -> str:
        done = subject.run(prompt)
        bench.extras["cassette_bytes"] = done.cassette.stat().st_size
        done.cassette.rename(bench.cassettes / f"{prompt}.jsonl")
        return str(done.output)

    return run


def replayed(bench: Any) -> Callable[[str], str]:
    """From the file, against today's agent. It runs no tool, unlike the peers, so it reports the recorded calls."""
    subject = agent()

    def run(prompt: str) -> str:
        done = subject.replay(bench.cassettes / f"{prompt}.jsonl")
        peers.calls.extend(call.input["key"] for call in done.tool_calls)
        return str(done.output)

    return run


def main(name: str, url: str, folder: str) -> None:
    os.environ |= peers.NO_UPLOADS | {"HARNESS_HOME": folder}
    os.environ |= {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1", "GOOGLE_GEMINI_BASE_URL": url}
    bench = peers.Bench(url, Path(folder))
    ours = {"harness": live, "harness-unstreamed": partial(live, stream=False), "harness-replay": replayed}
    ours |= {api: partial(live, model=model) for api, model in MODELS.items()}
    run = (peers.PEERS | ours)[name](bench)
    for line in sys.stdin:
        print(json.dumps(peers.measure(bench, run, int(line))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
