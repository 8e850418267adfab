"""Trials that start inside a recorded conversation. Each is a fork with real tools, in a world of its own."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from msgspec import structs

from harness.cassette.locate import by_whole_id, locate, turns_up_to
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError, SetupError
from harness.core.formatting import count, shorten
from harness.core.home import Home
from harness.evals.cases import Case
from harness.evals.programs import ProgramAgent, TrialAgent, loop_of
from harness.evals.scoring import Scorer, apply_scorers
from harness.evals.trial import GONE, Trial, as_it_happened
from harness.events import Event, Warned
from harness.runtime.fork import fork, needing_approval, tools_to_rerun
from harness.runtime.protection import hides_users_text, masks_for_new_text, read_by_the_model
from harness.runtime.recorded.cut import cut
from harness.runtime.recorded.foreign import require_forkable
from harness.runtime.recorded.live_tools import known_names
from harness.runtime.run import Run, recording_of
from harness.runtime.wiring import Caller


@dataclass(frozen=True)
class ForkPoint:
    turns: list[Recording]  # of the conversation, up to the one that is forked
    at: str

    @classmethod
    def of(cls, case: Case) -> ForkPoint:
        try:
            run = locate(str(case.run), home := Home.find())
        except CassetteError as error:
            raise SetupError(f"The case {case.name!r} starts in a run that is not here. {error}") from None
        return cls(whole_conversation(run, home), str(case.at))

    @property
    def run(self) -> Recording:
        return self.turns[-1]

    @property
    def copied(self) -> list[Recording]:
        return [*self.turns[:-1], cut(self.run, self.at, {})]

    def without_tags(self) -> ForkPoint:
        run = replace(self.run, started=structs.replace(self.run.started, tags={}))
        return replace(self, turns=[*self.turns[:-1], run])

    def copied_writes(self, agent: TrialAgent) -> set[str]:
        """The tools that may have changed something before this step."""
        recorded = (tool for turn in self.turns for spec in turn.specs.values() for tool in spec.tools)
        tools = {tool.name: tool for tool in (*recorded, *(t.spec for each in agent.family() for t in each.own_tools))}
        called = {each.call.name for turn in self.copied for each in turn.calls.values() if each.attempts}
        if isinstance(agent, ProgramAgent):  # of whose tools we know nothing
            return called
        return {name for name in called if name in tools and not (tools[name].read_only or tools[name].agent)}

    def checked(self, agent: TrialAgent, caller: Caller, has_deps: bool) -> Caller:
        """Refuses a fork that cannot be made, before anything is spent. Returns the caller with the run's masks."""
        if "content" in self.run.started.lacks:
            raise SetupError(f"Run {self.run.id} was recorded without its messages, so no trial can start in it.")
        writes = self.copied_writes(agent)
        masks = masks_for_new_text(self.run, caller.masks_for(loop_of(agent)), caller.home, "its trials")
        if isinstance(agent, ProgramAgent):
            agent.asked_again(self.turns)
            agent.playback(self.run, self.at, masks, writes if has_deps else ())
        else:
            require_forkable(self.run, self.at)
            rerun = tools_to_rerun(writes if has_deps else (), agent, self.run, recorded_tools=False)
            if not caller.approve and (guarded := needing_approval(rerun, agent, self.run)):
                raise SetupError(
                    f"{guarded[0]} needs approval to run again in each trial's fresh world. "
                    "Give --approve, or approve= in Python."
                )
        return replace(caller, masks=masks)

    def recorded_trial(self, case: Case, caller: Caller) -> Trial:
        """The conversation as it was, for scores that are not stored. Its world is gone."""
        trial = Trial(case, [Run(turn, turn.output) for turn in self.turns], GONE, masks=caller.masks)
        trial.is_stored, trial.copied_turns = False, len(self.turns) - 1
        return trial

    async def play(self, trial: Trial, agent: TrialAgent, caller: Caller, has_deps: bool) -> None:
        """The copied writes run again only into deps of the trial's own. Elsewhere they would act twice."""
        rerun = self.copied_writes(agent) if has_deps else set()
        if isinstance(agent, ProgramAgent):
            return await agent.fork(trial, caller, self.turns, self.at, rerun)
        events: list[Event] = []
        caller = replace(caller, deps=trial.deps, on_event=events.append, under_test=True)
        run = await fork(self.run, self.at, agent, caller, live_tools=rerun)
        self.add_earlier_turns(trial)
        return trial.add_turn(run, as_it_happened(events))

    def add_earlier_turns(self, trial: Trial) -> None:
        earlier = self.turns[:-1]
        if not (trial.turns and trial.turns[0].started.foreign):  # a program makes its own copies of them
            trial.runs[:0], trial.turns[:0] = [Run(turn, turn.output) for turn in earlier], earlier
        trial.copied_turns = len(earlier)


def whole_conversation(run: Recording, home: Home) -> list[Recording]:
    """Like `turns_up_to`, but a fork also gets the turns before the one that it was made from."""
    turns = turns_up_to(run, home)
    first, seen = turns[0], set[str]()
    while (parent := by_whole_id(first.started.parent_run_id or "", home)) and parent.id not in seen:
        seen.add(parent.id)
        leading = turns_up_to(parent, home)
        first, turns = leading[0], leading[:-1] + turns
    return list(accumulate(turns, lambda earlier, turn: replace(turn, earlier=earlier)))


def require_permission(agent: TrialAgent, live_tools: Collection[str] | bool, run: Recording) -> None:
    """A toolset lists its tools only once it is connected, and a program never, so only `all` can allow those."""
    if live_tools is True:
        return
    if isinstance(agent, ProgramAgent):
        raise SetupError("These trials would really run the program's tools. Allow it with --live-tools all.")
    if toolset := next((each for member in agent.family() for each in member.toolsets), None):
        raise SetupError(f"These trials would really run the tools of {toolset.name}. Allow it with --live-tools all.")
    writes = {tool.name for member in agent.family() for tool in member.own_tools if not (tool.read_only or tool.agent)}
    if lacking := sorted(writes - known_names(live_tools or (), agent, run)):
        raise SetupError(
            f"These trials would really run {', '.join(lacking)}, which may change something. "
            f"Allow it with --live-tools {' '.join(sorted(writes))}, or mark a tool that only reads as read_only."
        )


async def require_no_world(recorded: Trial, scorers: Sequence[Scorer]) -> None:
    """For trials without deps. The scorers are tried on the recorded conversation, to see if one asks for them."""
    if lacking := await apply_scorers(recorded, scorers):
        raise SetupError(
            f"The scorer {lacking[0]} reads the trial's deps. Give --deps MODULE:FACTORY, "
            "so that each trial gets a fresh world, with what the copied steps wrote in it."
        )


def caveats(points: Sequence[ForkPoint], trials: Sequence[Trial], agent: TrialAgent, has_deps: bool) -> Iterator[str]:
    """Where the trials did not meet what the recorded run met."""
    if not has_deps and (writes := sorted({name for point in points for name in point.copied_writes(agent)})):
        yield f"The copied calls to {', '.join(writes)} did not run again. With --deps they run into a fresh world."
    warnings = (each for trial in trials for run in trial.own_runs for each in recording_of(run).all(Warned))
    if unlike := [each.message for each in warnings if each.kind in ("state_differs", "live_tool_not_run")]:
        yield f"The world was not rebuilt as recorded, {count(len(unlike), 'time')}: {shorten(unlike[0], 300)}"
    if any(hides_users_text(each.run, read_by_the_model(each.copied[-1].events)) for each in points):
        yield "A mask hid part of what the trials start from, and the model read the masked text."
