"""Make a live tool call: check it, have it approved, run it, and try again where that is safe."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from msgspec import structs

from harness.agent.cutting import cut, length
from harness.agent.effects import Halt, ToolJob
from harness.agent.schemas import Invalid
from harness.agent.tools import Tool, Toolset
from harness.cassette.mask.masker import MASKED
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import HarnessError, SetupError
from harness.core.ids import new_id
from harness.core.jsonio import canonical, encode
from harness.core.values import ToolResult
from harness.events import ApprovalDecided, ToolFinished, ToolStarted
from harness.runtime.live.approval import Approvals
from harness.runtime.live.execution import OnError, execute
from harness.runtime.live.guards import out_of_time, seconds_left, stop_if_unrecorded
from harness.runtime.live.model_calls import backoff
from harness.runtime.recorder import Recorder
from harness.runtime.scope import current_scope, entering

AlreadyRun = dict[bytes, ToolResult]  # by key_of: the results of tools that a replay ran before the run went live

_MASKED_INPUT = ToolResult(f"Not run: part of the input is {MASKED}, hidden when it was recorded.", "masked_input")
_UNKNOWN_OUTCOME = ToolResult(
    "The run was interrupted during this call, so it may or may not have taken effect. Check before you repeat it.",
    "unknown_outcome",
)


@dataclass(frozen=True)
class CallSoFar:
    """What a recording holds of a call that has no result yet."""

    attempts: int = 0
    may_have_run: bool = False
    masked: bool = False
    was_asked: bool = False
    decided: ApprovalDecided | None = None

    @classmethod
    def of(cls, recording: Recording, at: str) -> CallSoFar:
        if (call := recording.calls.get(at)) is None:
            # Until a call has started, all that we know is whether anything in its reply was masked.
            replies = [each.reply for each in recording.attempts_by_step.get(address.parent(at), ()) if each.reply]
            return cls(masked=bool(replies and replies[-1].masked))
        start = call.attempts[-1].start if call.attempts else None
        source = start or call.asked
        return cls(
            attempts=start.attempt if start else 0,
            may_have_run=call.may_have_run,
            masked=bool(source and source.masked),
            was_asked=call.asked is not None,
            decided=call.decided,
        )


class ToolCalls:
    def __init__(
        self,
        recorder: Recorder,
        approvals: Approvals | None = None,
        on_error: OnError | None = None,
        already_run: AlreadyRun | None = None,
    ) -> None:
        self._recorder, self._approvals, self._on_error = recorder, approvals or Approvals(), on_error
        self._already_run = already_run
        self.connections = Connections()

    async def call(self, job: ToolJob, window: int | None, so_far: CallSoFar) -> ToolResult:
        tool = await self._find(job)
        prepared = self._prepare(job, tool, so_far)
        # A call that was put up for approval needs a decision, whatever its tool has become since.
        if so_far.was_asked or (tool and tool.approval and not isinstance(prepared, ToolResult)):
            decided = await self._approvals.decide(job, self._recorder, so_far.was_asked, so_far.decided)
            if not decided.approved:
                prepared = ToolResult(f"The user denied this call. {decided.note}".strip(), "denied")
        if self._already_run and not isinstance(prepared, ToolResult):
            prepared = self._already_run.get(key_of(job), prepared)
        if tool is None or isinstance(prepared, ToolResult):
            return await self.settle(job, prepared, so_far)
        limit = min(tool.max_chars, window or tool.max_chars)  # about a quarter of the window, in tokens
        for attempt in count(1):
            if job.deadline and not (job.delegate or self._on_error or seconds_left(job.deadline)):
                raise out_of_time(self._recorder, job.deadline, job.at)
            work = job.delegate or partial(self._execute, job, tool, prepared)
            finish = await self._attempt(job, so_far.attempts + attempt, tool, work, limit, attempt <= tool.retries)
            if finish.retry_in is None:
                break
            await asyncio.sleep(finish.retry_in)
        return finish.result

    async def settle(self, job: ToolJob, result: ToolResult, so_far: CallSoFar) -> ToolResult:
        """Record a result for which no code runs."""
        start = self._recorder.emit(ToolStarted(job.call, new_id(), so_far.attempts + 1, at=job.at))
        self._recorder.emit(ToolFinished(result, start.id, at=job.at))
        return result

    async def _execute(self, job: ToolJob, tool: Tool, arguments: Any) -> ToolResult:
        """A call that outlasts the run's time has no result, so a resume takes its outcome as unknown."""
        if self._on_error:
            return await execute(tool, arguments, None, self._on_error)  # a person at a debugger has no time limit
        try:
            async with asyncio.timeout(seconds_left(job.deadline)):
                return await execute(tool, arguments, tool.timeout)
        except TimeoutError:
            assert job.deadline
            raise out_of_time(self._recorder, job.deadline, job.at) from None

    async def _find(self, job: ToolJob) -> Tool | None:
        offered = job.offered.get(job.call.name)
        if offered is None or isinstance(offered, Tool):
            return offered
        return (await self.connections.tools_of(offered)).get(job.call.name)

    def _prepare(self, job: ToolJob, tool: Tool | None, so_far: CallSoFar) -> Any:
        """The arguments, or the result that says why the tool does not run."""
        given = job.call.input
        if tool is None:
            known = ", ".join(job.offered) or "none"
            return ToolResult(f"There is no tool called {job.call.name!r}. The tools are: {known}.", "unknown_tool")
        if given is None:
            advice = "If the reply hit its length limit, send less at once."
            return ToolResult(f"Not run: the input was cut off, or is no JSON object. {advice}", "cut_off")
        if not job.delegate and (so_far.masked or MASKED.encode() in encode(given)):
            return _MASKED_INPUT
        try:
            arguments = tool.signature.bind(given, job.context)
        except Invalid as error:
            return ToolResult(f"Invalid input for {tool.name}: {error}", "invalid_input")
        except Exception as error:  # from the user's own validator, or a $ref that leads nowhere
            return ToolResult(f"The input could not be checked: {type(error).__name__}: {error}", "invalid_input")
        return _UNKNOWN_OUTCOME if so_far.may_have_run and not (tool.idempotent or job.delegate) else arguments

    async def _attempt(
        self,
        job: ToolJob,
        attempt: int,
        tool: Tool,
        work: Callable[[], Awaitable[ToolResult]],
        limit: int,
        may_retry: bool,
    ) -> ToolFinished:
        start = self._recorder.emit(ToolStarted(job.call, new_id(), attempt, at=job.at))
        try:
            if not (tool.idempotent or job.delegate):
                await self._recorder.sync()  # or a loss of power could leave no sign that it ran
            stop_if_unrecorded(self._recorder)
            budget = current_scope().budget and job.budget
            with self._recorder.inside(start, tool.function), entering(at=job.at, budget=budget) as scope:
                result = await work()
            if result.error != "timeout":  # the thread of a tool that timed out is still at work
                scope.end()
        except BaseException as error:
            kind = "suspended" if isinstance(error, Halt) else "interrupted"
            self._recorder.emit(ToolFinished(ToolResult("The run ended during this call.", kind), start.id, at=job.at))
            raise
        if (size := length(result.output)) > limit:
            self._recorder.masker.before_cut(result.output)
            result = structs.replace(result, output=cut(result.output, limit), cut_from=size)
        finish = ToolFinished(result, start.id, at=job.at)
        if may_retry and result.retryable and not result.fatal:
            wait, left = backoff(attempt) / 2, seconds_left(job.deadline)
            finish.retry_in = wait if left is None or wait < left else None
        await self._recorder.emit_text(finish)
        return finish


def key_of(job: ToolJob) -> bytes:
    return canonical([job.at, job.call.name, job.call.input])


class Connections:
    """A run's connections to its toolsets. Each opens when first needed, and lasts until the run ends."""

    def __init__(self) -> None:
        self._opened: dict[int, asyncio.Future[dict[str, Tool]]] = {}
        self._holders: list[asyncio.Task[None]] = []
        self._closing = asyncio.Event()

    async def tools_of(self, toolset: Toolset) -> dict[str, Tool]:
        if id(toolset) not in self._opened:
            opened = self._opened[id(toolset)] = asyncio.get_running_loop().create_future()
            self._holders.append(asyncio.create_task(self._hold(toolset, opened)))
        return await asyncio.shield(self._opened[id(toolset)])

    async def close(self) -> None:
        self._closing.set()
        for holder, opened in zip(self._holders, self._opened.values(), strict=True):
            if not opened.done():
                holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _hold(self, toolset: Toolset, opened: asyncio.Future[dict[str, Tool]]) -> None:
        """In a task of its own, since a connection must be closed by the task that opened it."""
        try:
            async with toolset.connect() as tools:
                opened.set_result({tool.name: tool for tool in tools})
                await self._closing.wait()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            if not opened.done():
                told = SetupError(f"Cannot connect to the tools of {toolset.name}: {str(cause) or repr(cause)}")
                opened.set_exception(cause if isinstance(cause, HarnessError) else told)
