"""Playbacks that match a request by its place, so that the program may have changed what it asks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.home import Home
from harness.events import ModelRequested
from harness.traffic.exchanges import RecordedExchange
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.recorded_tools import NO_TOOLS, AllowedTools
from harness.traffic.requests import Request


class _ByPlace(ProxyPlayback):
    @cached_property
    def _by_id(self) -> dict[str, RecordedExchange]:
        return {call.event.id: call for call in self.calls}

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


class ProxyFork(_ByPlace):
    """Answers the calls that were sent before step `at` of `run`, even if the program has changed what it asks."""

    def __init__(
        self,
        run: Recording,
        at: str,
        masks: Sequence[Mask] = (),
        volatile: Sequence[Mask] = (),
        live_tools: AllowedTools = NO_TOOLS,
        *,
        unseal_in: Home | None = None,
    ) -> None:
        super().__init__(run, masks, volatile, live_tools, unseal_in=unseal_in)
        self.run, self.at = run, at
        steps = {each.request.at: each.request.sequence for each in reversed(run.model_attempts)}
        if at in steps:
            self.before = set(takewhile(lambda call: not _is_from(call, run, at, steps[at]), self.calls))
        elif at == str(run.steps + 1) and len(steps) == run.steps:
            last = run.model_attempts[-1].request.sequence if steps else 0
            self.before = {call for call in self.calls if call.event.sequence <= last}
        else:
            known = shorten(", ".join(run.attempts_by_step), 300)
            raise SetupError(f"Run {run.id} has no step {at!r}. Its steps are {known}.")
        self._has_gone_live = False

    @property
    def is_playing(self) -> bool:
        waiting = (call for call in self.unused if call in self.before and call.run.id not in self.tools.inner_runs)
        return not self._has_gone_live or any(waiting)

    def take(self, request: Request, after: ModelRequested | None = None) -> RecordedExchange | None:
        found = super().take(request, after)
        if found and found not in self.before:
            del self.served[found.reply_id]
            found = None
        self._has_gone_live |= not found
        return found

    def _is_new_code(self, name: str) -> bool:
        return not any(call.name == name for call in self.tools.unused.values())


class ProxyAccept(_ByPlace):
    """Answers every call, to take a changed prompt or description in. The tools' results must be as they were."""

    def _find(self, request: Request, after: ModelRequested | None) -> RecordedExchange | None:
        if found := super()._find(request, after):
            self._checks.same(found.event.at, "results", _results(found.request), _results(request))
        return found


def _results(request: Request) -> list[object]:
    return [part.result.output for part in request.parts_after_last_reply() if part.result]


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
