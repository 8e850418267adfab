"""Answer a program's tool calls from a recording, and know beforehand which of them it would really run."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from harness.agent.dialects import dialect_of
from harness.cassette.mask.masker import MASKED, Mask, Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.core.values import ToolCall
from harness.events import FunctionCalled, ModelReplied, ValueRecorded
from harness.runtime.recorded.recorded_results import ResultsByCall
from harness.traffic.exchanges import RecordedExchange

SKIPPED = "skipped call"  # the name of a recorded value: a call for which its framework ran no code
# Marks a framework's wrapper that is in the very process that called the model. With it, the name is still one
# that masks leave alone.
IN_THE_CALLER = ":caller"


class StopProgram(SetupError):
    """The program must not go on, since it would run a tool that was not named, or overspend."""


@dataclass(frozen=True)
class AllowedTools:
    """The tools that may really run in the part of a program that is played back."""

    names: Collection[str] | bool = False  # True for all
    how_to_name: Callable[[list[str]], str] = lambda names: f"--live-tools {','.join(names)}"
    all_unwrapped: bool = False  # as in a test, whose own code runs anyway

    def __contains__(self, name: object) -> bool:
        return self.names if isinstance(self.names, bool) else name in self.names

    def naming(self, more: Iterable[str]) -> str:
        """What the user would write to let these run too."""
        return self.how_to_name([*(() if isinstance(self.names, bool) else self.names), *more])


NO_TOOLS = AllowedTools()


def in_the_marker(names: list[str]) -> str:
    return f"@pytest.mark.cassette(live_tools={names!r})"


def live_tools_option(words: Sequence[str], command: Sequence[str]) -> Callable[[list[str]], str]:
    """A `how_to_name` that gives a whole harness command."""
    return lambda names: shlex.join(["harness", *words, "--live-tools", ",".join(names), "--", *command])


@dataclass(frozen=True)
class _Need:
    """What must hold for a call not to run: its wrapper is confirmed, unless `why_it_runs` says that nothing helps."""

    name: str
    input: object
    wrapper: str = ""
    why_it_runs: str = ""
    reported: Sequence[FunctionCalled] = field(default=())


class RecordedTools:
    def __init__(
        self,
        runs: Sequence[Recording],
        exchanges: Sequence[RecordedExchange],
        played: Collection[RecordedExchange],
        live: AllowedTools,
        masker: Masker,
        volatile: Sequence[Mask] = (),
    ) -> None:
        """`played` are those of the exchanges that are played back, which in a fork are the ones before its step."""
        self._live = live
        self._reported = sorted((each for run in runs for each in run.all(FunctionCalled)), key=lambda e: e.started)
        self._by_place: dict[tuple[str, str], list[FunctionCalled]] = defaultdict(list)
        for call in self._reported:
            self._by_place[call.run_id, call.at].append(call)
        skipped = (each.value for run in runs for each in run.all(ValueRecorded) if each.name == SKIPPED)
        self._skipped = {(each["name"], each["call_id"]): each["wrapper"] for each in skipped}
        self._first_live = next((each for each in exchanges if each not in played), None)
        self._needs = {exchange: list(self._needs_of(exchange)) for exchange in played}
        self._asked = {id(call): need for needs in self._needs.values() for need in needs for call in need.reported}
        self.unused = {id(each): each for each in self._reported if id(each) in self._asked or self._is_played(each)}
        self.inner_runs = {run.id for run in runs if any(self._stands_for(each, run) for each in self.unused.values())}
        self._results = ResultsByCall[FunctionCalled](masker, volatile)
        self._unasked_after: dict[int, list[_Need]] = defaultdict(list)  # by the sequence of the model call before
        for call in self.unused.values():
            self._results.add(f"{call.inside}/{call.name}", call.input, call)
            if not (call.asked or call.inside) and call.wrapper.endswith(IN_THE_CALLER):
                self._unasked_after[call.sequence - 1].append(self._need_of(call.name, call.input, [call]))

    def require_named(self) -> None:
        """Before the program starts: refuse if it would really run a tool that the user did not name."""
        self._refuse(self._outer_needs())

    def unwrapped(self) -> list[str]:
        return list(dict.fromkeys(need.name for need in self._outer_needs() if need.why_it_runs))

    def require_wrapped(self, exchange: RecordedExchange, confirmed: Collection[str]) -> None:
        """Before a reply is served: refuse if the program would really run one of its calls, or a tool after it."""
        lacking = "its wrapper, {}, is not in place. It may be an unknown version, or Python may run with -I, -E or -S"
        self._refuse(
            need
            if need.why_it_runs or need.wrapper in confirmed
            else _Need(need.name, need.input, why_it_runs=lacking.format(need.wrapper.removesuffix(IN_THE_CALLER)))
            for need in [*self._needs[exchange], *self._unasked_after[exchange.event.sequence]]
        )

    def take(self, name: str, given: object, inside: str, call_id: str | None) -> FunctionCalled | None:
        found = self._results.take(f"{inside}/{name}", given, prefer=lambda call: call.call_id == call_id)
        return self.unused.pop(id(found)) if found else None

    def may_run(self, name: str, recorded: FunctionCalled | None) -> bool:
        """Whether the user let a call run. Raises SetupError if they did not, and its recorded outcome cannot serve."""
        if name in self._live or (recorded and self._is_live(recorded)):
            return True
        if recorded and recorded.unplayable:
            self._refuse([_Need(name, recorded.input, why_it_runs=recorded.unplayable)])
            return True
        return False

    def not_made(self, served: Iterable[RecordedExchange]) -> FunctionCalled | None:
        """A call that the program was asked for and that did not come through its wrapper, so it may have run."""
        if self._live.all_unwrapped:
            return None
        calls = (need.reported[0] for each in served for need in self._needs[each] if need.reported)
        return next((call for call in calls if id(call) in self.unused and not self._runs_anyway(call)), None)

    def _outer_needs(self) -> list[_Need]:
        needs = [need for each, needs in self._needs.items() if each.run.id not in self.inner_runs for need in needs]
        unasked = (each for each in self.unused.values() if id(each) not in self._asked and not each.inside)
        return [*needs, *(self._need_of(each.name, each.input, [each]) for each in unasked)]

    def _needs_of(self, exchange: RecordedExchange) -> Iterable[_Need]:
        for position, call in enumerate(_calls_in(exchange), 1):
            reported = self._by_place.get((exchange.run.id, address.child(exchange.event.at, position)), [])
            skipped_by = self._skipped.get((call.name, call.id)) or self._skipped.get((call.name, None))
            if reported:
                yield self._need_of(call.name, call.input, reported)
            else:
                yield _Need(call.name, call.input, skipped_by or "", "" if skipped_by else "it was not wrapped")

    def _need_of(self, name: str, given: object, reported: Sequence[FunctionCalled]) -> _Need:
        late = "" if reported[0].wrapper else "its wrapper was not confirmed before the model was called"
        why = next((each.unplayable for each in reported if each.unplayable), late)
        if self._first_live and any(_encloses(each, self._first_live.run) for each in reported):
            why = "the fork's step is inside it"
        return _Need(name, given, reported[0].wrapper, why, reported)

    def _is_played(self, call: FunctionCalled) -> bool:
        """Of a call that no played reply asked for: whether it was made before the first live step."""
        return not call.asked and not (self._first_live and call.sequence > self._first_live.event.sequence)

    def _is_live(self, call: FunctionCalled) -> bool:
        return call.name in self._live or (id(call) in self._asked and self._asked[id(call)].name in self._live)

    def _runs_anyway(self, call: FunctionCalled) -> bool:
        return bool(call.unplayable) or self._is_live(call)

    def _stands_for(self, call: FunctionCalled, run: Recording) -> bool:
        """Whether a run was made by a call that is played back, and so is not made again."""
        return call.model_calls > 0 and _encloses(call, run) and not self._runs_anyway(call)

    def _refuse(self, needs: Iterable[_Need]) -> None:
        if self._live.all_unwrapped:
            return
        needs = [need for need in needs if need.why_it_runs or need.name in self._live]
        if masked := next((need for need in needs if MASKED in str(need.input)), None):
            raise StopProgram(
                f"The program would really run {masked.name}, with {MASKED} in its input. Fork at or before that "
                "call's step, or replay without the program."
            )
        if unnamed := {need.name: need.why_it_runs for need in needs if need.name not in self._live}:
            reasons = "".join(f"\n  {name}: {why}." for name, why in unnamed.items())
            raise StopProgram(
                f"The program would really run {', '.join(unnamed)} again.{reasons}\n"
                f"If that is safe:\n  {self._live.naming(unnamed)}"
            )


def _encloses(call: FunctionCalled, run: Recording) -> bool:
    """Whether all of another run's model calls were sent while a call ran."""
    sent = range(call.sequence, call.sequence + call.model_calls)
    attempts = run.model_attempts
    return bool(attempts) and attempts[0].request.sequence in sent and attempts[-1].request.sequence in sent


def _calls_in(exchange: RecordedExchange) -> list[ToolCall]:
    request, reply = exchange.event, exchange.result
    is_a_turn = isinstance(reply, ModelReplied) and request.purpose == "turn"
    return dialect_of(request.api, request.protocol).turn(request, reply).calls if is_a_turn else []
