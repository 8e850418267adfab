"""Answer requests from a recording. They match by content, and equal ones in the order they were recorded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import Any

from harness.cassette.locate import captured_with
from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence
from harness.core.formatting import count, shorten
from harness.core.home import Home
from harness.core.jsonio import Json, dumps
from harness.core.values import Api, ToolCall
from harness.events import FunctionCalled, ModelRequested, ValueRecorded
from harness.formats import FORMATS
from harness.providers.table import PROVIDERS, Provider, default_provider
from harness.runtime.protection import hides_users_text, require_originals, with_originals
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.difference import resembles
from harness.traffic.exchanges import RecordedExchange, recorded_exchanges
from harness.traffic.proxy.lookups import RecordedLookups
from harness.traffic.proxy.recorded_tools import NO_TOOLS, AllowedTools, RecordedTools
from harness.traffic.requests import Request


class ProxyPlayback:
    def __init__(
        self,
        run: Recording,
        masks: Sequence[Mask] = (),
        volatile: Sequence[Mask] = (),
        live_tools: AllowedTools = NO_TOOLS,
        *,
        goes_live: bool = False,
        unseal_in: Home | None = None,
    ) -> None:
        """Plays back all the runs that were captured with `run`. With `goes_live`, a tool call that they lack runs."""
        self.runs, self.masker = self._runs_with(run), Masker(masks)
        self._whole = whole = Recording(run.started, [event for each in self.runs for event in each.events])
        if unseal_in:
            self.runs = [with_originals(each, (), masks, unseal_in) for each in self.runs]
        self._volatile, self._live_tools, self._goes_live = volatile, live_tools, goes_live
        self._checks = Checks(self.masker, whole, volatile)
        self.calls = recorded_exchanges(self.runs)
        self.before = set(self.calls)  # those that it plays back
        self.lookups = RecordedLookups(whole.all(ValueRecorded))
        self.served: dict[str, RecordedExchange] = {}  # by the id of their reply, which a poll names
        self.unused = dict.fromkeys(self.calls)  # as an ordered set
        self._by_history: dict[bytes, list[RecordedExchange]] = {}
        for call in self.calls:
            self._by_history.setdefault(call.request.history.digest, []).append(call)

    @property
    def providers(self) -> set[Provider]:
        """The providers whose SDKs the program may use, and so may want a key for."""
        ids = {call.event.provider for call in self.calls}
        return {each for each in PROVIDERS if each.id in ids} | {default_provider(c.event.api) for c in self.calls}

    @cached_property
    def tools(self) -> RecordedTools:
        return RecordedTools(self.runs, self.calls, self.before, self._live_tools, self.masker, self._volatile)

    @property
    def is_playing(self) -> bool:
        """Whether a reported call that no model asked for is to be looked up."""
        return True

    @property
    def hides_users_text(self) -> bool:
        return hides_users_text(self._whole, self._given_to_the_program())

    def require_originals(self, home: Home) -> None:
        require_originals(self._whole, self._given_to_the_program(), home)

    def tool_call(
        self, name: str, given: object, inside: str, call_id: str | None, asked: ToolCall | None
    ) -> FunctionCalled | None:
        """The recorded call that answers a reported one, or None if that may run. Raises Divergence if neither."""
        recorded = self.tools.take(name, given, inside, call_id)
        if self.tools.may_run(name, recorded) or (asked and asked.name in self._live_tools):
            return None
        if recorded or self._goes_live or (not asked and self._is_new_code(name)):
            return recorded
        for nearest in (call for call in self.tools.unused.values() if (call.name, call.inside) == (name, inside)):
            self._checks.same(address.step_of(nearest.at) or "1", f"input of {name}", nearest.input, given)
        shown = self.masker.value(given, free_form=True)
        said = f"The program called {name} with {shorten(dumps(shown), 300)}, which the recording lacks."
        raise self.unexpected(shown, f"{said} If it may run:\n  {self._live_tools.naming([name])}")

    def take(self, request: Request, after: ModelRequested | None = None) -> RecordedExchange | None:
        """The call that answers a request, once. `after` is the call whose reply the request follows, if known."""
        if found := self._find(request, after):
            del self.unused[found]
            self.served[found.reply_id] = found
        return found

    def divergence(self, request: Request) -> Divergence:
        """How a request that has no answer differs from the recorded one that is most like it."""
        body = self.masker.value(request.body())  # the report may end up in a log
        if not self.unused:
            last = shorten(str(self.masker.value(request.history.messages()[-1:])), 300)
            said = (
                f"The recording holds {count(len(self.calls), 'call')}, and the program made another, ending in {last}"
            )
            return self.unexpected(body, said)
        nearest = max(self.unused, key=lambda call: _likeness(call.request, request))
        try:
            self._checks.same(nearest.event.at, "api", nearest.request.api, request.api)
            self._checks.same(nearest.event.at, "", *self._bodies(nearest, request))
            raise Divergence(nearest.event.at, "request", nearest.request.body(), body, "They are spelled differently.")
        except Divergence as divergence:
            return self._in_run(divergence, nearest.run)

    def unexpected(self, request: object, explanation: str) -> Divergence:
        last = self.calls[-1].run if self.calls else self.runs[-1]
        run, step = next(((call.run, call.event.at) for call in self.unused), (last, str(last.steps + 1)))
        return self._in_run(Divergence(step, "request", None, request, explanation), run)

    def missed(self) -> list[RecordedExchange]:
        """The unused calls, but for those of tools that were played back."""
        inner = self.tools.inner_runs - {call.run.id for call in self.calls if call not in self.unused}
        return [call for call in self.unused if call.run.id not in inner]

    def require_all_used(self) -> None:
        missed = self.missed()
        for call in missed:
            said = f"The program ended without making {len(missed):,} of {count(len(self.calls), 'recorded call')}."
            raise self._in_run(Divergence(call.event.at, "request", call.request.body(), None, said), call.run)
        if tool := self.tools.not_made(call for call in self.calls if call not in self.unused):
            said = f"The program did not call {tool.name} through its wrapper. If it ran another way, it really ran."
            raise Divergence(address.step_of(tool.at), "calls", tool.name, None, said)

    def _runs_with(self, run: Recording) -> list[Recording]:
        return captured_with(run)

    def _is_new_code(self, name: str) -> bool:
        """Whether a function that the recording lacks may run, as one that was added for a fork may."""
        return False

    def _given_to_the_program(self) -> list[object]:
        replies = (call.result.message for call in self.before)
        return [*replies, *(call.value.get("output", call.value.get("error")) for call in self.tools.unused.values())]

    def _in_run(self, divergence: Divergence, run: Recording) -> Divergence:
        if len(self.runs) > 1:
            divergence.explanation += f"\nThe step is in run {run.id}, of the program's {len(self.runs):,} runs."
        return divergence

    def _find(self, request: Request, after: ModelRequested | None) -> RecordedExchange | None:
        settings = request.api, request.params, request.cache_marks, request.thread
        equal = (
            call
            for call in self._with_history(request)
            if (call.request.api, call.request.params, call.request.cache_marks, call.request.thread) == settings
        )
        return next(equal, None) or self._first_alike(request)

    def _first_alike(self, request: Request) -> RecordedExchange | None:
        """The first unused call that is equal but for masked text, and for ids that the program makes up."""
        shape = request.api, request.history.length
        alike = (call for call in self.unused if (call.request.api, call.request.history.length) == shape)
        return next((call for call in alike if self._checks.matches(*self._bodies(call, request))), None)

    def _bodies(self, recorded: RecordedExchange, request: Request) -> tuple[Json, Json]:
        return recorded.request.body(), _with_recorded_ids(request, recorded.request, self._ids_from_the_model)

    @cached_property
    def _ids_from_the_model(self) -> set[str]:
        return {each for call in self.calls for each in _call_ids(call.event.api, [call.result.message])}

    def _with_history(self, request: Request) -> list[RecordedExchange]:
        return [call for call in self._by_history.get(request.history.digest, ()) if call in self.unused]


def _likeness(recorded: Request, actual: Request) -> tuple[bool, bool, int, bool]:
    pairs = zip(recorded.history.nodes(), actual.history.nodes(), strict=False)
    shared = sum(old == new or resembles(old.message, new.message) for old, new in pairs)
    is_as_long = recorded.history.length == actual.history.length
    return (
        recorded.api == actual.api,
        recorded.thread == actual.thread,
        shared + is_as_long,
        recorded.params == actual.params,
    )


def _with_recorded_ids(actual: Request, recorded: Request, from_the_model: Set[str]) -> Any:
    """Today's body, with each id that the program made up replaced by the one that it made up in the recording.

    Where a model gives its tool calls no ids, as Gemini may, frameworks make up random ones. Those are no divergence.
    """
    now, before = (_call_ids(each.api, each.history.messages()) for each in (actual, recorded))
    names = {new: old for new, old in zip(now, before, strict=False) if new not in before and old not in from_the_model}
    return renamed(actual.body(), names) if names else actual.body()


def _call_ids(api: Api, messages: Iterable[Json]) -> list[str]:
    parts = (part for message in messages for part in FORMATS[api].parts(message))
    return list(dict.fromkeys(part.call.id for part in parts if part.call and part.call.id))


def renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
