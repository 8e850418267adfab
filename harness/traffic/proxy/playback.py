"""Answer requests from a recording. They match by content, and equal ones in the order they were recorded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import takewhile
from typing import Any

from harness.cassette.locate import captured_with
from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence, SetupError
from harness.core.formatting import count, shorten
from harness.core.jsonio import Json
from harness.core.values import Api
from harness.events import ModelRequested, ValueRecorded
from harness.formats import FORMATS
from harness.providers.table import PROVIDERS, Provider, default_provider
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.difference import resembles
from harness.traffic.exchanges import RecordedExchange, recorded_exchanges
from harness.traffic.proxy.lookups import RecordedLookups
from harness.traffic.requests import Request


class ProxyPlayback:
    def __init__(self, run: Recording, masks: Sequence[Mask] = (), volatile: Sequence[Mask] = ()) -> None:
        """Plays back all the runs that were captured with `run`."""
        self.runs, self.masker = captured_with(run), Masker(masks)
        whole = Recording(run.started, [event for each in self.runs for event in each.events])
        self._checks = Checks(self.masker, whole, volatile)
        self.calls = recorded_exchanges(self.runs)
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

    def require_all_used(self) -> None:
        for call in self.unused:
            said = (
                f"The program ended without making {len(self.unused):,} of {count(len(self.calls), 'recorded call')}."
            )
            raise self._in_run(Divergence(call.event.at, "request", call.request.body(), None, said), call.run)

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


class ProxyFork(ProxyPlayback):
    """Answers the calls that were sent before step `at` of `run`, even if the program has changed what it asks."""

    def __init__(self, run: Recording, at: str) -> None:
        super().__init__(run)
        steps = {each.request.at: each.request.sequence for each in reversed(run.model_attempts)}
        if at in steps:
            self.before = set(takewhile(lambda call: not _is_from(call, run, at, steps[at]), self.calls))
        elif at == str(run.steps + 1) and len(steps) == run.steps:
            last = run.model_attempts[-1].request.sequence if steps else 0
            self.before = {call for call in self.calls if call.event.sequence <= last}
        else:
            known = shorten(", ".join(run.attempts_by_step), 300)
            raise SetupError(f"Run {run.id} has no step {at!r}. Its steps are {known}.")
        self._by_id = {call.event.id: call for call in self.calls}

    def take(self, request: Request, after: ModelRequested | None = None) -> RecordedExchange | None:
        found = super().take(request, after)
        if found and found not in self.before:
            del self.served[found.reply_id]
            return None
        return found

    def _find(self, request: Request, after: ModelRequested | None) -> RecordedExchange | None:
        if found := super()._find(request, after):
            return found
        if after is None:
            candidates = self._with_history(request) or [call for call in self.unused if _follows(call, None)]
            candidates = [call for call in candidates if _has_like_tools(call.request, request)]
        elif previous := self._by_id.get(after.id):
            candidates = [call for call in self.unused if _follows(call, previous)]
        else:
            return None  # this conversation is live already
        return next((call for call in candidates if call.request.api == request.api), None)


def _is_from(call: RecordedExchange, run: Recording, at: str, sequence: int) -> bool:
    """Whether a call is that of a step, or was sent after it. A release's recording has no sequence numbers."""
    return (call.run.id, call.event.at) == (run.id, at) or call.event.sequence > sequence


def _follows(call: RecordedExchange, previous: RecordedExchange | None) -> bool:
    """Whether a call is the next of the same conversation, or without `previous`, the first of one."""
    if address.step_number(call.event.at) > 1:
        return bool(previous and call.run is previous.run and call.event.at == address.next_step(previous.event.at))
    if previous is None:
        return not call.run.started.after_run_id
    return call.run.started.after_run_id == previous.run.id and previous.event.at == str(previous.run.steps)


def _has_like_tools(recorded: Request, actual: Request) -> bool:
    """Shared tools tell a conversation that was changed from one that was added to the program."""
    before, now = ({tool.name for tool in each.settings.tools} for each in (recorded, actual))
    return before == now or bool(before & now)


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
    return _renamed(actual.body(), names) if names else actual.body()


def _call_ids(api: Api, messages: Iterable[Json]) -> list[str]:
    parts = (part for message in messages for part in FORMATS[api].parts(message))
    return list(dict.fromkeys(part.call.id for part in parts if part.call and part.call.id))


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
