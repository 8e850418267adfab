"""Made-up runs in bulk, for benchmarks/scale.py. No model wrote them."""

from __future__ import annotations

import random
import string
import time

import msgspec

from harness import events as ev
from harness.cassette import scores_file
from harness.cassette.codec import HEADER, Codec
from harness.cassette.scores import ScoreRecord
from harness.core.history import EMPTY, Shared
from harness.core.home import Home
from harness.core.values import AgentSpec, Charge, Price, ToolCall, ToolResult, ToolSpec
from harness.formats import FORMATS
from harness.providers.prices import cost_of

DAYS = 30
PRICES = {"claude-sonnet-4-6": Price(3, 15, 0.3, 3.75, 6), "claude-haiku-4-5": Price(1, 5, 0.1, 1.25, 2)}
TOOLS = ["lookup", "search", "fetch", "calculate"]

# A few templates are encoded, and each run is one of them with these marks replaced.
_RUN, _UNIQUE, _TIME = "R" * 22, "@" * 12, 1_700_000_000
_TEMPLATES = 100


def fill(home: Home, runs: int, steps: int, result_chars: int, scores_per_run: float = 0) -> int:
    """Runs spread over the last 30 days, one in ten of them failed. Returns how many spans they have."""
    chance = random.Random(runs)
    templates = [_template(chance, steps, result_chars, failed=n % 10 == 9) for n in range(min(runs, _TEMPLATES))]
    home.prepare(home.runs)
    first = time.time() - DAYS * 86_400
    for number in range(runs):
        began = int(first + (DAYS * 86_400 - 200) * number / runs)
        run_id = f"{began * 10**6:013x}{chance.getrandbits(36):09x}"
        cassette = templates[number % len(templates)].replace(_RUN.encode(), run_id.encode())
        cassette = cassette.replace(_UNIQUE.encode(), b"%012x" % chance.getrandbits(48))
        home.cassette(run_id).write_bytes(cassette.replace(b":%d" % (_TIME // 100), b":%d" % (began // 100)))
        scores = range(int(scores_per_run) + (chance.random() < scores_per_run % 1))
        scores_file.merge(home.cassette(run_id), [_score(chance, run_id, f"user{n}", began + 100 + n) for n in scores])
    return runs * 2 * steps


def _score(chance: random.Random, run_id: str, who: str, when: float) -> ScoreRecord:
    passed = chance.random() < 0.9
    return ScoreRecord(run_id=run_id, name="resolved", value=float(passed), passed=passed, who=who, time=when)


def _template(chance: random.Random, steps: int, result_chars: int, *, failed: bool) -> bytes:
    def text(chars: int) -> str:
        return f"{_UNIQUE} {' '.join(chance.choices(words, k=chars // 4))}"[:chars]

    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(500)]
    anthropic, model, prompt = FORMATS["anthropic"], chance.choice(list(PRICES)), text(120)
    schema = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    spec = AgentSpec(
        model, "anthropic", system="Be brief. " * 40, tools=[ToolSpec(t, f"Use {t}.", schema) for t in TOOLS]
    )
    params, history = Shared(anthropic.params(spec, 1024)), EMPTY.extend([anthropic.user(prompt)])
    about = {"tags": {"customer": f"c{chance.randrange(20)}"}, "trace_id": _UNIQUE + "0" * 20, "release": "1.0"}
    events: list[ev.Event] = [
        ev.RunStarted(f"agent{chance.randrange(5)}", prompt, f"{_UNIQUE}0000", **about),
        ev.AgentConfigured(Shared(msgspec.to_builtins(spec))),
    ]
    cached, added = 0, 1500
    for step in range(1, steps + 1):
        attempt, tool = f"{_UNIQUE}a{step:03x}", f"{_UNIQUE}b{step:03x}"
        calls = [ToolCall(f"toolu_{tool}", chance.choice(TOOLS), {"key": text(20)})] if step < steps else []
        message, stop = anthropic.assistant(text(100), calls), "tool_use" if calls else "end_turn"
        charges = [Charge(3, cached, added, 60, price=PRICES[model])]
        usage = {"input_tokens": 3, "cache_read_input_tokens": cached, "cache_creation_input_tokens": added}
        envelope = {"id": f"msg_{attempt}", "model": model, "stop_reason": stop, "usage": usage | {"output_tokens": 60}}
        reply = {"message": message, "envelope": envelope, "model": model, "charges": charges, "ttft_ms": 100.0}
        events += [
            ev.ModelRequested(attempt, "anthropic", "anthropic", params, history, span_id=attempt, at=str(step)),
            ev.ModelReplied(stop, id=attempt, cost_usd=cost_of(charges), at=str(step), **reply),
        ]
        history, cached, added = history.extend([message]), cached + added, 60 + result_chars // 4
        for call in calls:
            result = ToolResult(text(result_chars), "timeout" if failed and step > steps - 3 else None)
            events += [
                ev.ToolStarted(call, tool, span_id=tool, at=f"{step}.1"),
                ev.ToolFinished(result, tool, at=f"{step}.1"),
            ]
            history = history.extend(anthropic.results([(call, result)]))
    ending = ("stopped", "tool_errors") if failed else ("completed", "end_turn")
    events.append(ev.RunEnded(*ending, output=text(200), history=history))
    codec, now = Codec(), float(_TIME)
    for event in events:
        event.run_id, event.time = _RUN, round(now := now + chance.uniform(0, 0.4), 6)
    return HEADER + b"".join(map(codec.encode, events))
