"""Assertions about a run, which chain: `expect(run).completed().called("search", query="x").cost_under(0.05)`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from harness.cassette.recording import Recording
from harness.core import address
from harness.core.formatting import dollars, printable
from harness.core.jsonio import Json, dumps, to_json
from harness.core.values import Tokens, ToolCall, sum_known
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.runtime.recorded.difference import Difference, diff_lines, differences
from harness.runtime.run import Run, RunLike, recording_of

__tracebackhide__ = True  # pytest then points at the test's own line


def expect(run: RunLike) -> Expectation:
    return Expectation(recording_of(run))


class Expectation:
    """Tokens and cost are those of the whole transcript, with any steps that a fork took over."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._calls = recording, Run(recording).tool_calls

    def completed(self) -> Self:
        run = self._recording
        return self._that(run.status == "completed", f"Expected it to complete, but it is {run.status}: {run.detail}")

    def answered(self, expected: Any) -> Self:
        """With this answer. A typed one is compared as JSON, so a dict will do for it."""
        answer, expected = self.completed()._recording.output, to_json(expected)
        diff = "\n".join(diff_lines(expected, answer, 2))
        return self._that(answer == expected, f"Expected (-) another answer than it gave (+):\n{diff}")

    def called(self, tool: str, /, **arguments: Any) -> Self:
        """At least once, with these arguments among its input."""
        inputs = (call.input or {} for call in self._calls if call.name == tool)
        found = any(all(name in given and given[name] == arguments[name] for name in arguments) for given in inputs)
        return self._that(found, f"Expected a call to {_shown(ToolCall('', tool, arguments))}. {self._were()}")

    def never_called(self, tool: str) -> Self:
        offered = self._recording.tool_names
        self._that(all(call.name != tool for call in self._calls), f"Expected no call to {tool}. {self._were()}")
        return self._that(tool in offered, f"It has no tool {tool!r}, only: {', '.join(sorted(offered))}.")

    def called_in_order(self, *tools: str) -> Self:
        """Other calls may come between."""
        names = (call.name for call in self._calls)
        return self._that(all(tool in names for tool in tools), f"Expected {', then '.join(tools)}. {self._were()}")

    def called_exactly(self, *tools: str) -> Self:
        same = [call.name for call in self._calls] == list(tools)
        return self._that(same, f"Expected exactly: {', '.join(tools) or 'no calls'}. {self._were()}")

    def steps_at_most(self, steps: int) -> Self:
        took = self._recording.steps
        return self._that(took <= steps, f"Expected at most {steps} steps, but it took {took}. {self._were()}")

    def tokens_under(self, tokens: int) -> Self:
        replies = [attempt for attempt in self._recording.model_attempts if attempt.reply]
        self._that(all(each.tokens.output is not None for each in replies), "A reply did not say what it used.")
        used = Tokens.sum(attempt.tokens for attempt in self._recording.model_attempts).total
        return self._that(used < tokens, f"Expected under {tokens:,} tokens, but it used {used:,}.")

    def cost_under(self, usd: float) -> Self:
        attempts = self._recording.model_attempts
        self._that(all(each.cost_usd is not None for each in attempts if each.reply), "A reply has no known price.")
        cost = sum_known(attempt.cost_usd for attempt in attempts) or 0.0
        return self._that(cost < usd, f"Expected it to cost under {dollars(usd)}, but it cost {dollars(cost)}.")

    def prefix_is_stable(self) -> Self:
        """Each request of an agent starts with the whole of the one before, so a prompt cache can serve it."""
        last: dict[str, ModelRequested] = {}
        for request in (each for each in self._recording.all(ModelRequested) if each.purpose == "turn"):
            before = last.get(address.parent(request.at), request)
            last[address.parent(request.at)] = request
            for field, was, now in _prefix_changes(before, request):
                diff = "\n".join(diff_lines(was, now, 2))
                self._that(False, f"The cacheable prefix changed at step {request.at}, in {field}:\n{diff}")
        return self

    def _were(self) -> str:
        return "The calls were:" + ("".join(f"\n  {_shown(call)}" for call in self._calls) or " none")

    def _that(self, holds: bool, otherwise: str) -> Self:
        if not holds:
            raise AssertionError(printable(f"Run {self._recording.id}: {otherwise}"))
        return self


def _prefix_changes(before: ModelRequested, now: ModelRequested) -> Iterator[Difference]:
    if before.params != now.params:
        yield from differences("", _cached_settings(before), _cached_settings(now))
    grown_from = next(iter(now.history.nodes(skip=before.history.length - 1)), now.history)
    if grown_from != before.history:
        yield from differences("messages", before.history.messages(), grown_from.messages())


def _cached_settings(request: ModelRequested) -> Json:
    settings = FORMATS[request.api].settings(request.params.value)
    tools = [tool.definition for tool in settings.tools]
    return {"model": settings.model, "tools": tools, "system": settings.system_text} | settings.in_cache_key


def _shown(call: ToolCall) -> str:
    arguments = (f"{name}={dumps(value, default=repr)}" for name, value in (call.input or {}).items())
    return f"{call.name}({', '.join(arguments)})"
