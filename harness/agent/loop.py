"""The agent loop: ask, branch on the stop reason, run the tools, append."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from harness.agent.answers import judge
from harness.agent.config import AgentConfig
from harness.agent.context import Context
from harness.agent.dialogue import Dialogue
from harness.agent.effects import Effects, Halt, ToolJob
from harness.agent.endings import ending_of, most_pressing, result_of
from harness.agent.limits import Budget
from harness.agent.progress import MAX_REJECTIONS, Progress
from harness.agent.set_up import SetUp, set_up
from harness.agent.tools import Tool
from harness.agent.unapproved import not_approved
from harness.core import address
from harness.core.history import EMPTY, History
from harness.core.values import Content, ToolCall, ToolResult
from harness.events import AgentEnded, AgentStarted, AnswerJudged, Nudged
from harness.formats.base import Turn
from harness.formats.stops import FINISHED, PAUSED, SHORT_OF_AN_ANSWER

_ADVICE = {
    "max_tokens": "Raise it with params={{{param!r}: ...}}.",
    "mcp_approval_request": (
        'This loop cannot give it. Set that server tool\'s "require_approval" to "never", or connect to the server '
        "as a toolset, whose calls you can approve."
    ),
    "tool_search_call": 'This loop cannot. Set that tool\'s "execution" to "server".',
}
_TRY_AGAIN = "Your last reply was empty or could not be read. Try again, with a well-formed tool call or your answer."
_GO_ON = "Your last reply ended early. Give your answer again, whole and brief."


class Loop:
    """One agent's part in a run: the run's own at the address "", or a sub-agent at that of its call."""

    def __init__(self, agent: AgentConfig, effects: Effects, context: Context[Any], budget: Budget) -> None:
        self.agent, self.effects, self.budget, self.at = agent, effects, budget, budget.at
        self.context = replace(context, _at=self.at, _effects=effects)
        self.progress = Progress(budget.limits, self.at)
        self.history = EMPTY  # once it has ended, with a result for every call
        self.output: Any = None  # the answer as its type, where this process validated it

    async def run(self, prompt: Content, history: History = EMPTY) -> AgentEnded:
        """Raises a Halt if the agent ends short of an answer."""
        self.history = history
        setup = await set_up(self.agent, self.effects, self.context, self.at)
        dialogue = Dialogue(self.agent, setup.spec, self.effects, self.budget, prompt, history)
        try:
            return await self._take_steps(dialogue, setup)
        finally:
            dialogue.respond()
            self.history = dialogue.history

    async def _take_steps(self, dialogue: Dialogue, setup: SetUp) -> AgentEnded:
        bad_in_a_row = 0
        for step in count(1):
            at = address.child(self.at, step)
            self._check_limits(at, step)
            turn = await dialogue.ask(at)
            bad_in_a_row = bad_in_a_row + 1 if turn.is_bad else 0

            if turn.calls and turn.stop in (*FINISHED, *PAUSED, "max_tokens"):
                await self._call_tools(at, turn.calls, dialogue.results, setup)
                self.progress.note_calls(turn.calls, dialogue.results)
                # While a server tool is pending, the provider takes nothing but results.
                dialogue.respond(self._nudge(at, None if turn.server_tool_pending else self.progress.nudge()))
            elif turn.stop in FINISHED:
                verdict, output = await self._judge(at, turn)
                if not verdict.feedback:
                    return AgentEnded("completed", "answered", output=output, at=self.at)
                self.progress.note_rejection(verdict)
                dialogue.respond(verdict.feedback)
            elif turn.stop not in PAUSED:
                gets_another_try = 0 < bad_in_a_row < MAX_REJECTIONS
                if not (gets_another_try or self.effects.is_forced_to_continue(address.next_step(at))):
                    raise self._short_of_an_answer(turn, dialogue.max_tokens_param)
                dialogue.respond(self._nudge(at, _TRY_AGAIN if turn.is_bad else _GO_ON))
        raise AssertionError("count() has no end")

    def _check_limits(self, at: str, step: int) -> None:
        def observe() -> Any:
            stuck = None if self.effects.is_forced_to_continue(at) else self.progress.stuck(at)
            return stuck or self.budget.observe(at, self.effects.emit)

        if hit := self.effects.limit(at, self.budget.count(at, step), observe):
            raise Halt.at_limit(hit)

    def _nudge(self, after: str, text: str | None) -> str | None:
        at = address.next_step(after)
        nudged = self.effects.decide(Nudged, at, 0, lambda: Nudged(text, at=at) if text else None)
        return nudged.text if nudged else None

    async def _judge(self, at: str, turn: Turn) -> tuple[AnswerJudged, Any]:
        verdict, output, self.output = await judge(self.agent, self.effects, at, turn)
        return verdict, output

    def _short_of_an_answer(self, turn: Turn, max_tokens_param: str) -> Halt:
        what = SHORT_OF_AN_ANSWER.get(turn.stop, f"The model stopped for a reason unknown to us: {turn.stop}.")
        advice = _ADVICE.get(turn.stop, "").format(param=max_tokens_param)
        detail = " ".join(filter(None, (what, turn.stop_detail, advice)))
        reason = "context_overflow" if turn.stop == "model_context_window_exceeded" else turn.stop
        self.output = turn.text or None
        return Halt("stopped", reason, detail, self.at)

    async def _call_tools(self, at: str, calls: list[ToolCall], results: dict[int, ToolResult], setup: SetUp) -> None:
        async def call_tool(position: int) -> None:
            job = self._job(address.child(at, position + 1), calls[position], setup)
            try:
                result = results[position] = await self.effects.call_tool(job)
            except Halt as halt:
                if halt.status == "waiting":
                    results[position] = not_approved(self.context.run_id, job.at, is_agent=bool(job.delegate))
                raise
            if result.fatal and not self.effects.is_forced_to_continue(address.next_step(at)):
                raise Halt("failed", "tool_fatal", f"{job.call.name} failed at {job.at}: {result.output}")

        if len(calls) > 1 and setup.serial.isdisjoint(call.name for call in calls):
            outcomes = await asyncio.gather(*map(call_tool, range(len(calls))), return_exceptions=True)
            if errors := [outcome for outcome in outcomes if outcome]:
                raise most_pressing(errors)
        else:
            for position in range(len(calls)):
                await call_tool(position)

    def _job(self, at: str, call: ToolCall, setup: SetUp) -> ToolJob:
        tool = setup.offered.get(call.name)
        agent = tool.agent_at(at) if isinstance(tool, Tool) else None
        delegate = partial(self._delegate, agent, at, str((call.input or {}).get("task"))) if agent else None
        context = replace(self.context, _at=at)
        return ToolJob(at, call, self.agent, setup.offered, context, self.budget.deadline, delegate, self.budget)

    async def _delegate(self, agent: AgentConfig, at: str, task: str) -> ToolResult:
        self.effects.emit(AgentStarted(agent.name, task, at=at))
        loop = Loop(agent, self.effects, self.context, self.budget.within(at, agent.limits))
        try:
            ended = await loop.run(task)
        except BaseException as error:
            self.effects.emit(ended := ending_of(error, at, loop.output))
            if not (isinstance(error, Halt) and error.scope == at):
                raise
        else:
            self.effects.emit(ended)
        return result_of(ended, agent.name)
