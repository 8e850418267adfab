"""The endpoint at which a program asks whether to run a tool, and reports how it ended. See docs/program-tools.md."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import UNSET, Struct, structs

from harness.core.errors import SetupError
from harness.core.ids import new_id
from harness.core.jsonio import Json, dumps, loads, well_formed
from harness.core.values import ToolCall, ToolResult
from harness.events import FunctionCalled, ToolStarted, ValueRecorded
from harness.traffic.conversations import ConversationStep
from harness.traffic.exchanges import RecordedExchange
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.playback import ProxyPlayback, renamed
from harness.traffic.proxy.recorded_tools import IN_THE_CALLER, SKIPPED
from harness.traffic.proxy.startup.harness_startup.hooks import WRAPPERS_HEADER
from harness.traffic.run import ForeignRun

TOOLS_PATH = "/harness/tools"
HOLD_SECONDS = 2.0  # for a confirmation that is on its way


class _Ready(Struct):
    wrapper: str


class _Skip(Struct):
    wrapper: str
    name: str
    call_id: str | None = None  # without one, it holds for every call of that name


class _Start(Struct):
    name: str
    input: Any = None
    wrapper: str = ""  # by default, the name
    call_id: str | None = None
    inside: str = ""


class _Error(Struct, omit_defaults=True):
    message: str
    type: str = "Error"
    traceback: str | None = None
    data: Any = None


class _Finish(Struct):
    id: str
    output: Any = UNSET
    error: _Error | None = None
    unplayable: str = ""


@dataclass
class _Running:
    event: FunctionCalled
    run: ForeignRun | None = None
    start: ToolStarted | None = None
    is_new: bool = False  # it is no part of what is played back


class ToolEndpoint:
    def __init__(self, playback: ProxyPlayback | None, capture: Capture | None) -> None:
        self._playback, self._capture = playback, capture
        self._confirmed: set[str] = set()
        self._running: dict[str, _Running] = {}

    def confirmed(self, headers: Mapping[str, str]) -> set[str]:
        """The wrappers that are known to be in place for the program that sends a model call."""
        in_the_caller = filter(None, headers.get(WRAPPERS_HEADER, "").split(","))
        return self._confirmed | {name + IN_THE_CALLER for name in in_the_caller}

    async def hold_back(self, reply: RecordedExchange, headers: Mapping[str, str]) -> None:
        """Raises SetupError unless each of the reply's calls is wrapped or named."""
        assert self._playback
        for _ in range(20):
            with suppress(SetupError):
                return self._playback.tools.require_wrapped(reply, self.confirmed(headers))
            await asyncio.sleep(HOLD_SECONDS / 20)
        return self._playback.tools.require_wrapped(reply, self.confirmed(headers))

    def answer(self, action: str, body: bytes) -> Json:
        kinds = {"ready": _Ready, "skip": _Skip, "start": _Start, "finish": _Finish}
        if action not in kinds:
            raise SetupError(f"The tools endpoint has no {action!r}, only {', '.join(kinds)}.")
        try:
            said = msgspec.convert(well_formed(loads(body)), kinds[action])
        except ValueError as error:
            raise SetupError(f"The body for {action} is not the JSON that it takes: {error}") from None
        match said:
            case _Ready():
                self._confirmed.add(said.wrapper)
            case _Skip() if self._capture:
                self._capture.note(ValueRecorded(SKIPPED, structs.asdict(said)))
            case _Start():
                return self._start(said)
            case _Finish():
                self._finish(said)
        return {}

    def close(self) -> None:
        for running in self._running.values():
            self._keep(running, {}, "it never ended")
        self._running.clear()

    def _start(self, said: _Start) -> Json:
        run, asked = _asked_for(said, self._capture.open_runs) if self._capture else (None, None)
        recorded, is_new = None, self._is_new(said, run if asked else None)
        if self._playback and not is_new:
            recorded = self._playback.tool_call(
                said.name, said.input, said.inside, said.call_id, asked.call if asked else None
            )
        answer: Json = {"run": True, "id": new_id()}
        if recorded:
            new_ids = {recorded.call_id: said.call_id} if recorded.call_id and said.call_id else {}
            answer = {"run": False, **renamed(recorded.value, new_ids)}  # a program may make up its calls' ids
        if self._capture:
            running = self._begin(said, run, asked, is_copied=bool(recorded))
            if recorded:
                self._keep(running, renamed(recorded.value, new_ids))
            else:
                self._running[answer["id"]], running.is_new = running, is_new
        return answer

    def _is_new(self, said: _Start, asked_in: ForeignRun | None) -> bool:
        if asked_in:
            return not asked_in.steps[-1].is_played_back
        is_inside_a_new_one = any(each.is_new and each.event.name == said.inside for each in self._running.values())
        return is_inside_a_new_one or not (self._playback and self._playback.is_playing)

    def _begin(self, said: _Start, run: ForeignRun | None, asked: ToolStarted | None, *, is_copied: bool) -> _Running:
        assert self._capture
        event = FunctionCalled(
            said.name,
            said.input,
            said.wrapper or said.name,
            round(time.time(), 6),
            self._capture.requests_sent,
            inside=said.inside,
            call_id=said.call_id,
            asked=bool(asked),
            copied=is_copied,
        )
        step = run.steps[-1] if run and asked else _last_sent(self._capture)
        if step and event.wrapper + IN_THE_CALLER in step.wrappers:
            event.wrapper += IN_THE_CALLER
        elif step and asked and event.wrapper not in step.wrappers:
            event.wrapper = ""  # so no replay can know in time whether it is in place
        if not run:
            return _Running(event)
        given = said.input if isinstance(said.input, dict) else {"input": said.input}
        start = run.tool_began(asked or ToolCall(new_id(), said.name, given), event.started, copied=is_copied)
        event.at = start.at
        return _Running(event, run, start)

    def _finish(self, said: _Finish) -> None:
        if running := self._running.pop(said.id, None):
            outcome = {"error": msgspec.to_builtins(said.error)} if said.error else {"output": None}
            outcome |= {} if said.output is UNSET else {"output": said.output}
            what = "result" if "output" in outcome else "error"
            self._keep(running, outcome, said.unplayable and f"its {what} cannot be rebuilt, since {said.unplayable}")

    def _keep(self, running: _Running, outcome: Json, unplayable: str = "") -> None:
        assert self._capture
        event = running.event
        event.value, event.unplayable, event.time = outcome, unplayable, round(time.time(), 6)
        event.model_calls = self._capture.requests_sent - event.sequence
        if not (running.run and running.start) or running.run.has_ended:
            event.at = ""
            return self._capture.note(event)
        running.run.recorder.emit(event)
        self._capture.touch(running.run)  # the program's outcome goes to this run, and not to one that the tool made
        return running.run.tool_ended(running.start, _as_result(outcome), event.time) if outcome else None


def _last_sent(capture: Capture) -> ConversationStep | None:
    steps = (run.steps[-1] for run in capture.open_runs)
    return max(steps, key=lambda step: step.event.sequence if step.event else -1, default=None)


def _asked_for(said: _Start, runs: list[ForeignRun]) -> tuple[ForeignRun | None, ToolStarted | None]:
    """The run and the model's call that a reported call carries out. A run alone shows it as a call of its own."""
    waiting = [(run, start) for run in reversed(runs) for start in run.steps[-1].unanswered]
    candidates = [
        (run, start)
        for run, start in waiting
        if start.call.id == said.call_id or (not run.has_begun(start) and _carries_out(said, start.call))
    ]

    def likeness(candidate: tuple[ForeignRun, ToolStarted]) -> tuple[bool, ...]:
        run, start = candidate
        return start.call.id == said.call_id, start.call.input == said.input, not run.has_begun(start)

    if candidates:
        return max(candidates, key=likeness)
    turn = runs[-1].steps[-1].turn if runs and not said.inside else None
    is_part_of_the_step = turn and (turn.calls or said.name in turn.text)  # as in a program's own text protocol
    return runs[-1] if is_part_of_the_step else None, None


def _carries_out(said: _Start, call: ToolCall) -> bool:
    """By its name, by a name that a client has prefixed, or as a function that is given the name and the input."""
    if said.name == call.name or (call.name.endswith(said.name) and said.input == call.input):
        return True
    if not (isinstance(said.input, dict) and call.name in said.input.values()):
        return False
    rest = {name: value for name, value in said.input.items() if value != call.name}
    return call.input in (rest, *map(_parsed, rest.values()))


def _parsed(value: Any) -> Any:
    with suppress(ValueError):
        return loads(value) if isinstance(value, str) else value
    return value


def _as_result(outcome: Json) -> ToolResult:
    if error := outcome.get("error"):
        return ToolResult(f"{error.get('type', 'Error')}: {error['message']}", "exception", error.get("traceback"))
    return ToolResult(output if isinstance(output := outcome["output"], str) else dumps(output))
