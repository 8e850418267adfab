"""Part of a recording: what a fork takes over, or a resumed run as its caller saw it each time."""

from __future__ import annotations

import re
from collections.abc import Mapping

from harness import events as ev
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.core.values import Content, ToolResult
from harness.events import ApprovalDecided, Event, RunResumed


def step_address(given: int | str, option: str) -> str:
    at = str(given).strip()
    if not (re.fullmatch(r"[1-9][0-9]{0,8}(\.[1-9][0-9]{0,8})*", at) and address.is_step(at)):
        raise SetupError(
            f"{option} takes a step such as 3, or 3.1.2 for step 2 of the agent called at 3.1, not {at!r}."
        )
    return at


def cut(recording: Recording, at: str, edits: Mapping[str, Content]) -> Recording:
    """All that came before the step `at`, with the edited tool results in place."""
    if not can_fork_at(recording, at):
        taken = list(recording.attempts_by_step)
        steps = [step for step in taken if address.parent(step) == address.parent(at)] or taken or ["1"]
        raise SetupError(f"Run {recording.id} has no step {at}. Its steps there go from {steps[0]} to {steps[-1]}.")
    events = [event for event in recording.events if _comes_before(event, at, recording)]
    for call, output in edits.items():
        finish = recording.final_result(call)
        if finish is None or finish not in events or not address.is_within(at, address.agent_of(call)):
            calls = ", ".join(e.at for e in events if isinstance(e, ev.ToolFinished))[-200:] or "none"
            raise SetupError(f"No tool result at {call!r} leads up to step {at}. Those before it are: {calls}.")
        edited = ev.ToolFinished(ToolResult(output), finish.id, edited=True, at=call)
        events[events.index(finish)] = edited
    return Recording(recording.started, events)


def can_fork_at(recording: Recording, at: str) -> bool:
    """At a step that was taken, or at the one that an agent with no answer would have taken next."""
    number, agent = address.step_number(at), address.parent(at)
    ended = recording.find(ev.AgentEnded, agent) if agent else recording.ended
    is_next = agent in recording.agents and (number == 1 or recording.was_answered(address.child(agent, number - 1)))
    return recording.was_requested(at) or (is_next and not (ended and ended.status == "completed"))


def _comes_before(event: ev.Event, cut_at: str, recording: Recording) -> bool:
    if address.is_within(cut_at, event.at):  # the step itself, or the steps, calls and agents around it
        is_undone = isinstance(event, ev.ToolStarted | ev.ToolFinished | ev.AgentEnded)
        return event.at != cut_at and not is_undone
    here, there = address.numbers(event.at), address.numbers(cut_at)
    if here < there:
        return True
    # A later call of the same turn owes nothing to the forked one, if they ran side by side.
    depth = next((i for i, (a, b) in enumerate(zip(here, there, strict=False)) if a != b), 0)
    if depth % 2 == 0:
        return False
    step = ".".join(map(str, here[:depth]))
    serial = {tool.name for tool in recording.specs[address.parent(step)].tools if not tool.parallel}
    return not any(address.parent(at) == step and each.call.name in serial for at, each in recording.calls.items())


def stage(recording: Recording, resumes: int) -> Recording | None:
    """The run as it stood after so many resumes, if it had that many. No next turn had superseded it by then."""
    if resumes > len(recording.all(RunResumed)):
        return None
    ends = [index for index, event in enumerate(recording.events) if _begins_a_stage(event)]
    events = recording.events[: [*ends, None][resumes]]
    return Recording(recording.started, events, recording.path, earlier=recording.earlier)


def _begins_a_stage(event: Event) -> bool:
    return isinstance(event, RunResumed) or (isinstance(event, ApprovalDecided) and event.superseded_by is not None)
