"""Another program as a trial's agent. It runs behind the proxy, once for each trial."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.agent.config import AgentConfig
from harness.cassette.locate import last_to_end, turns_up_to
from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.ids import new_run_id
from harness.evals.cases import Case
from harness.evals.trial import Trial
from harness.formats.base import as_text
from harness.runtime.run import Run, recording_of
from harness.runtime.scope import current_scope
from harness.runtime.wiring import Caller
from harness.traffic.proxy.program import Program, program_name

if TYPE_CHECKING:
    from harness.traffic.proxy.forking import ProxyFork
    from harness.traffic.proxy.launch import ProgramResult

PROMPT = "{prompt}"

_HOW_ASKED = f"A program gets the user's turns in place of {PROMPT} in its command, or else on stdin."
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh")


@dataclass(frozen=True)
class ProgramAgent:
    """It gets the user's turns in place of the word `{prompt}`, or else on stdin, and its deps as variables."""

    command: Sequence[str]

    @property
    def name(self) -> str:
        return program_name(self.command)

    def family(self) -> list[AgentConfig]:
        """None of its agents is ours, so we know none of their tools or masks."""
        return []

    def may_have_been(self, recorded: Sequence[str]) -> bool:
        """Whether a recorded command had these arguments, with any words for `{prompt}`."""
        words, given = list(self.command[1:]), list(recorded[1:])
        if PROMPT in words:
            place = words.index(PROMPT)
            given[place : max(place, len(given) - len(words) + place + 1)] = [PROMPT]
        return given == words

    def asked(self, case: Case, deps: Any = None) -> Program:
        """Raises SetupError if the case cannot be put to a program."""
        words, turns = list(self.command), [each for each in case.prompts if isinstance(each, str)]
        if case.user or case.history or len(turns) < len(case.prompts):
            raise SetupError(f"A program takes only turns of text, and {case.name!r} has a user=, a history or blocks.")
        if PROMPT not in words:
            lines = [" ".join(turn.splitlines()) for turn in turns] if len(turns) > 1 else turns
            return Program(words, env=_variables(deps), stdin="".join(f"{line}\n" for line in lines), quiet=True)
        place = words.index(PROMPT)
        if any("\0" in turn or (turn.startswith("-") and "--" not in words[:place]) for turn in turns):
            raise SetupError(
                f"A turn of {case.name!r} would be read as an option, or has a null character. "
                f"Put -- before {PROMPT}, or leave {PROMPT} out and read stdin."
            )
        return Program([*words[:place], *turns, *words[place + 1 :]], env=_variables(deps), stdin="", quiet=True)

    def asked_again(self, turns: Sequence[Recording], deps: Any = None) -> Program:
        """With what the user said in a recorded conversation. What came before that is the program's to supply."""
        return self.asked(Case(turns[-1].id, turns=[_said(turn) or "(nothing was said)" for turn in turns]), deps)

    async def play(self, trial: Trial, caller: Caller, kept: Sequence[Recording] = ()) -> None:
        """Live from the start: that of the trial's case, or of a `kept` conversation."""
        from harness.traffic.proxy.launch import record_program  # a trial of our own loop needs no proxy

        program = self.asked_again(kept, trial.deps) if kept else self.asked(trial.case, trial.deps)
        name = kept[-1].started.agent if kept else None
        result = await _launch(partial(record_program, name=name, home=caller.home), program, trial, caller)
        if not result.runs:
            return
        _add_turns(trial, answering_run(result.runs, str(trial.case.prompts[-1])), caller)
        heard = _squeezed("".join(map(_said, result.runs)))
        if not (kept or PROMPT in self.command or _squeezed(trial.hide(str(trial.case.prompts[0]))) in heard):
            trial.outages.append(f"The case's words did not reach the model. {_HOW_ASKED}")

    def playback(self, run: Recording, at: str, masks: Sequence[Mask], rerun: Collection[str]) -> ProxyFork:
        """Of the calls before step `at`, only those to `rerun` really run. Raises SetupError if another would."""
        from harness.evals.restated_fork import RestatedFork
        from harness.traffic.proxy.forking import ProxyFork
        from harness.traffic.proxy.recorded_tools import AllowedTools

        if "." in at:
            raise SetupError(f"A program cannot start at step {at} of run {run.id}, which is a sub-agent's.")
        is_proxied = run.started.foreign and "requests" not in run.started.lacks
        allowed = AllowedTools(rerun, lambda names: "Give --deps MODULE:FACTORY, for a fresh world in each trial.")
        fork = (ProxyFork if is_proxied else RestatedFork)(run, at, masks, (), allowed)
        fork.tools.require_named()
        return fork

    async def fork(self, trial: Trial, caller: Caller, turns: Sequence[Recording], at: str, rerun: set[str]) -> None:
        """Live from a step of the last of the `turns`."""
        from harness.traffic.proxy.launch import run_fork

        start = partial(run_fork, fork=self.playback(turns[-1], at, trial.masks, rerun), home=caller.home)
        inherited = {name: value for name, value in turns[-1].started.tags.items() if not name.startswith("eval.")}
        caller = replace(caller, tags=inherited | caller.text_tags)
        result = await _launch(start, self.asked_again(turns, trial.deps), trial, caller)
        if not result.runs:
            return
        forked = next((run for run in result.runs if run.started.parent_run_id == turns[-1].id), result.runs[-1])
        _add_turns(trial, forked, caller)
        if _has_followed(trial.turns, turns, at):
            trial.copied_turns = len(turns) - 1
        else:
            trial.outages.append(
                f"The program did not follow run {turns[-1].id} up to step {at}. It must ask what that run asked. "
                f"{_last_words(result) or _HOW_ASKED}"
            )


TrialAgent = AgentConfig | ProgramAgent


def loop_of(agent: TrialAgent) -> AgentConfig | None:
    return None if isinstance(agent, ProgramAgent) else agent


def version_of(agent: TrialAgent) -> Sequence[object]:
    """To be hashed. Of a program we can see only the command change, and the script that it names."""
    if not isinstance(agent, ProgramAgent):
        return agent.family()
    scripts = [Path(word) for word in agent.command[:4] if word.endswith(_SCRIPTS) and os.path.isfile(word)]  # noqa: PTH113
    return [*agent.command, *(path.read_text(errors="replace") for path in scripts)]


def answering_run(runs: Sequence[Recording], prompt: str | None = None) -> Recording:
    """A program may hold other conversations too, as to route a request or to give it a title.

    Of those that got the user's words, the agent's is the one with tools. The program's failure comes first.
    """
    if (last := last_to_end(runs)).status != "completed":
        return last

    def likeness(run: Recording) -> tuple[bool, bool, bool, float]:
        said, wanted = _said(run).strip(), (prompt or "").strip()
        return wanted in said, bool(run.tool_names or run.calls), wanted == said, run.events[-1].time

    continued = {run.started.after_run_id for run in runs}
    return max((run for run in runs if run.id not in continued), key=likeness)


async def _launch(start: partial[ProgramResult], program: Program, trial: Trial, caller: Caller) -> ProgramResult:
    """Notes in the trial what cut the program off through no fault of its own."""
    tags = caller.text_tags | {"eval.launch": new_run_id()}  # so that all its conversations count as one trial
    running = asyncio.ensure_future(
        asyncio.to_thread(start, program, tags=tags, masks=trial.masks, budget=current_scope().shared)
    )
    try:
        result = await asyncio.shield(running)
    except asyncio.CancelledError:
        program.must_stop.set()
        with suppress(Exception):
            await running
        raise
    last_calls = (run.model_attempts[-1] for run in result.runs if run.model_attempts)
    failures = (call.failed.failure for call in last_calls if call.failed and not call.request.copied)
    trial.outages += [str(result.stopped_by)] if result.stopped_by else []
    trial.outages += [failure.message for failure in failures if not failure.overflow]
    if not result.runs:
        trial.outages.append(f"The proxy saw no model call from the program. {_last_words(result)}".strip())
    return result


def _add_turns(trial: Trial, last: Recording, caller: Caller) -> None:
    for turn in turns_up_to(recording_of(last.id), caller.home):
        trial.add_turn(Run(turn, turn.output))


def _has_followed(now: Sequence[Recording], recorded: Sequence[Recording], at: str) -> bool:
    """A fork is answered by place, so it would also answer a program that asked something else altogether."""
    copied = {each.request.at for each in now[-1].model_attempts if each.request.copied}
    prompts = ([_squeezed(_said(run)) for run in pair] for pair in zip(now, recorded, strict=False))
    is_as_far = len(now) == len(recorded) and copied == set(map(str, range(1, int(at))))
    return is_as_far and all(new in old or old in new for new, old in prompts)


def _said(run: Recording) -> str:
    return as_text(run.started.prompt)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _last_words(result: ProgramResult) -> str:
    said = shorten(result.exit.stderr.strip().rpartition("\n")[2], 200)
    return f"It exited with {result.exit.status}: {said}" if result.exit.status else ""


def _variables(deps: Any) -> dict[str, str]:
    if not isinstance(deps, Mapping | None):
        raise SetupError(f"For a program, --deps must give a dict of environment variables, not {deps!r:.60}.")
    return {str(name): str(value) for name, value in (deps or {}).items()}
