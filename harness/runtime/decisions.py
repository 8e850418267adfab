"""Check the decisions that a resume brings, before anything is recorded. Each covers one call that still waits."""

from __future__ import annotations

from collections.abc import Mapping

from harness.agent.config import AgentConfig
from harness.cassette.calls import PendingCall
from harness.cassette.claims import Claim, call_key
from harness.cassette.locate import by_whole_id
from harness.cassette.recording import Recording
from harness.cassette.sealed import KEY_VARIABLE
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.home import Home
from harness.core.jsonio import dumps
from harness.formats.base import as_text
from harness.runtime.live.approval import Approvals, Decision, turns_that_asked
from harness.runtime.live.tool_calls import CallSoFar
from harness.runtime.wiring import Caller

Decisions = Mapping[str, Decision] | Decision | None  # by address. A bare one is only for a Run object.


def by_address(decisions: Decisions, recording: Recording) -> dict[str, Decision]:
    """Raises a SetupError that says what became of a call that no longer waits."""
    pending = [call.at for call in recording.pending]
    if decisions is None:
        return {}
    if not isinstance(decisions, Mapping):
        raise SetupError(_names_no_call(decisions, recording))
    for at, decision in decisions.items():
        if not (isinstance(at, str) and isinstance(decision, bool | str)):
            raise SetupError(
                f'approve= maps an address such as "3.1" to True, False or a reason, not {at!r} to {decision!r}.'
            )
    if late := [at for at in decisions if at not in pending]:
        now = f"Waiting now: {', '.join(pending)}." if pending else f"The run is {recording.status}."
        raise SetupError(f"Nothing was changed in run {recording.id}. {_fate(recording, late[0])} {now}")
    return dict(decisions)


def _names_no_call(decision: Decision, recording: Recording) -> str:
    if not recording.pending:
        asked = [at for at, call in recording.calls.items() if call.asked]
        return (
            f"No call of run {recording.id} waits for approval. {_fate(recording, asked[-1]) if asked else ''}".strip()
        )
    waiting = (f"\n  {call.at}  {call.name} {shorten(dumps(call.input), 200)}" for call in recording.pending)
    at, option = recording.pending[0].at, "--approve" if decision is True else "--deny"
    return (
        "A decision must name its call, or a retry would settle whichever call waits by then. "
        f"Write approve={{{at!r}: {decision!r}}}, or {option} --call {at}. "
        f"Run {recording.id} waits for:{''.join(waiting)}"
    )


def approvals_for(recording: Recording, agent: AgentConfig, caller: Caller, decisions: Decisions) -> Approvals:
    given = by_address(decisions, recording)
    for at in () if caller.under_test else given:
        _require_unsettled(recording, at, caller.home)
    obstacles = {call.at: why for call in recording.pending if (why := _obstacle(recording, call, agent))}
    for at, why in obstacles.items():
        if given.get(at) is True:
            raise SetupError(why)
    return caller.approvals(given, obstacles)


def _require_unsettled(run: Recording, at: str, home: Home) -> None:
    """In any copy of the call. Earlier releases left no claim, so the runs that this one was copied from are read."""
    refusal, key = f"Nothing was changed in run {run.id}.", call_key(run.events, at)
    source, seen = by_whole_id(run.id, home) or run, set[str]()
    while source and source.id not in seen:
        if (call := source.calls.get(at)) and call.decided and call_key(source.events, at) == key:
            raise SetupError(f"{refusal} It holds a copy of a call of run {source.id}. {_fate(source, at)}")
        seen.add(source.id)
        source = by_whole_id(source.started.parent_run_id or "", home)  # type: ignore[assignment]
    if other := Claim.of(run.events, at, run.path, home).rival():
        raise SetupError(f"{refusal} The call at {at} was already settled in a copy of it, run {other}.")
    turns = turns_that_asked(home, run.started.after_run_id) if run.started.after_run_id else []
    if run.id in turns[:-1]:
        raise SetupError(f"{refusal} It was superseded by run {turns[-1]}, which follows the same turn.")


def _obstacle(recording: Recording, call: PendingCall, agent: AgentConfig) -> str | None:
    """Why an approval would be used up on a call that cannot run."""
    owners = (member for member in agent.family() if member.name == recording.agent_name(call.at))
    tool = next((tool for owner in owners for tool in owner.own_tools if tool.name == call.name), None)
    refusal = f"The call to {call.name} at {call.at} cannot be approved, and run {recording.id} still waits:"
    if CallSoFar.of(recording, call.at).masked and not (tool and tool.agent):
        return (
            f"{refusal} a mask hid part of its input, so the cassette lacks what it would run with. Deny it. "
            f"To approve such calls by id, run with {KEY_VARIABLE} set."
        )
    return None


def _fate(recording: Recording, at: str) -> str:
    call = recording.calls.get(at)
    if call is None or call.asked is None:
        return f"No call at {at!r} has asked for approval."
    name, decided = f"The call to {call.call.name} at {at}", call.decided
    if decided is None or decided.superseded_by:
        next_run = decided.superseded_by if decided else recording.continued_by
        why = f"was superseded when the conversation went on with run {next_run}" if next_run else "was closed"
        return f"{name} {why}, and did not run."
    by = f" by {decided.who}" if decided.who else ""
    if not decided.approved:
        return f"{name} was already denied{by}."
    if call.final:
        return f"{name} was already approved{by}, and gave: {shorten(as_text(call.final.result.output), 200)!r}."
    if recording.status in ("running", "waiting"):
        return f"{name} was already approved{by}, and has not finished yet."
    return f"{name} was already approved{by}, and the run ended before its result. Resume it with no decision."
