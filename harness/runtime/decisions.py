"""Check the decisions that a resume brings, before anything is recorded. Each covers one call that still waits."""

from __future__ import annotations

from collections.abc import Mapping

from harness.agent.config import AgentConfig
from harness.agent.tools import Tool
from harness.cassette.calls import PendingCall
from harness.cassette.recording import Recording
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.events import Warned
from harness.formats.base import as_text
from harness.runtime.live.approval import Approvals, Decision
from harness.runtime.recorded.lookups import call_so_far
from harness.runtime.wiring import Caller

Decisions = Mapping[str, Decision] | Decision | None  # by address, or one for whatever waits now

UNSAFE_TO_RETRY = (
    "This decision names no call, so a retry would settle whichever call waits by then. "
    "Name the call: approve={call.at: True}, or --call AT."
)


def by_address(decisions: Decisions, recording: Recording) -> dict[str, Decision]:
    """Raises a SetupError that says what became of a call that no longer waits."""
    pending = [call.at for call in recording.pending]
    if decisions is None:
        return {}
    if not isinstance(decisions, Mapping):
        if not pending:
            asked = [at for at, call in recording.calls.items() if call.asked]
            latest = f" {_fate(recording, asked[-1])}" if asked else ""
            raise SetupError(f"No call of run {recording.id} waits for approval.{latest}")
        return dict.fromkeys(pending, decisions)
    for at, decision in decisions.items():
        if not (isinstance(at, str) and isinstance(decision, bool | str)):
            raise SetupError(
                f'approve= maps an address such as "3.1" to True, False or a reason, not {at!r} to {decision!r}.'
            )
    if late := [at for at in decisions if at not in pending]:
        now = f"Waiting now: {', '.join(pending)}." if pending else f"The run is {recording.status}."
        raise SetupError(f"Nothing was changed in run {recording.id}. {_fate(recording, late[0])} {now}")
    return dict(decisions)


def approvals_for(recording: Recording, agent: AgentConfig, caller: Caller, decisions: Decisions) -> Approvals:
    given = by_address(decisions, recording)
    obstacles = {call.at: why for call in recording.pending if (why := _obstacle(recording, call, agent, caller))}
    for at, why in obstacles.items():
        if given.get(at) is True:
            raise SetupError(why)
    return Approvals(caller.approve, caller.who, given, obstacles)


def warnings_for(recording: Recording, agent: AgentConfig, caller: Caller, decisions: Decisions) -> list[Warned]:
    warnings = [Warned("unnamed_call", UNSAFE_TO_RETRY)] if isinstance(decisions, bool | str) else []
    tools = (tool for member in agent.family() for tool in member.own_tools)
    may_need_deps = recording.started.had_deps or any(tool.signature.takes_context for tool in tools)
    if caller.deps is None and may_need_deps:
        told = "This resume has no deps, so a tool that needs them will fail. Pass deps= or --deps."
        warnings.append(Warned("no_deps", told))
    return warnings


def _obstacle(recording: Recording, call: PendingCall, agent: AgentConfig, caller: Caller) -> str | None:
    """Why an approval would be used up on a call that cannot run."""
    owners = (member for member in agent.family() if member.name == recording.agent_name(call.at))
    tool = next((tool for owner in owners for tool in owner.own_tools if tool.name == call.name), None)
    refusal = f"The call to {call.name} at {call.at} cannot be approved, and run {recording.id} still waits:"
    if call_so_far(recording, call.at).masked and not (tool and tool.agent):
        return (
            f"{refusal} a mask hid part of its input, so the cassette lacks what it would run with. Deny it. "
            "To approve such calls, decide while the run is live, with approve=FUNCTION, "
            "or have the tool take an id that no mask hides."
        )
    if recording.started.had_deps and caller.deps is None and tool and _needs_deps(tool):
        return f"{refusal} the run had deps and the tool needs them. Pass deps= or --deps."
    return None


def _needs_deps(tool: Tool) -> bool:
    return bool(tool.signature.needs_deps or (tool.agent and any(map(_needs_deps, tool.agent.own_tools))))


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
