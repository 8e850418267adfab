"""Before a fork goes live, run named tools again on the calls that it copies, so that it finds the state they made."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from harness.agent.config import AgentConfig
from harness.agent.context import Context
from harness.agent.effects import ToolJob
from harness.agent.tools import Tool, Toolset
from harness.cassette.locate import turns_up_to
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence, SetupError
from harness.events import ToolsListed, Warned
from harness.runtime.live.effects import Live
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.live_tools import LiveTools, known_names
from harness.runtime.scope import entering
from harness.runtime.wiring import Caller


def tools_to_rerun(
    wanted: Collection[str] | bool, agent: AgentConfig, recording: Recording, recorded_tools: bool
) -> set[str]:
    if not wanted:
        return set()
    if isinstance(wanted, bool):
        raise SetupError("A fork runs only the tools that are named again, since each repeats its effects. Name them.")
    if recorded_tools:
        raise SetupError("To run tools again, a fork needs their code: give it --agent, and not --recorded-tools.")
    names = known_names(wanted, agent, recording)
    specs = [tool for spec in recording.specs.values() for tool in spec.tools]
    specs += [tool.spec for member in agent.family() for tool in member.own_tools]
    if guarded := sorted({spec.name for spec in specs if spec.approval} & names):
        raise SetupError(f"{guarded[0]} needs approval, so a fork never runs it again.")
    return names


async def rebuild_state(
    parent: Recording, copied: Recording, names: set[str], agent: AgentConfig, caller: Caller, live: Live
) -> None:
    """The conversation's earlier turns come first. The model still sees the recorded results."""
    turns = [*turns_up_to(parent, caller.home)[:-1], copied]
    masker = live.recorder.masker
    tools = LiveTools(names, masker, Checks(masker, parent, caller.volatile_for(agent)))
    tools.calls.connections = live.tools.connections  # an MCP server may keep the state itself
    context = Context(live.recorder.run_id, parent.started.tags | caller.text_tags, caller.deps)
    sandbox = live.recorder.recording().started.sandbox
    for turn in turns:
        for job in _jobs(turn, agent, context):
            try:
                with entering(sandbox=sandbox, masks=caller.masks_for(agent)):
                    warning = await tools.run(job, turn)
            except Divergence as divergence:
                told = f"{job.call.name} at {job.at} of run {turn.id} gave another result when it ran again."
                warning = Warned("state_differs", f"{told}\n{divergence.explanation}")
            if warning:
                live.emit(Warned(warning.kind, warning.message))


def _jobs(turn: Recording, agent: AgentConfig, context: Context[object]) -> Iterator[ToolJob]:
    members = {member.name: member for member in agent.family()}
    for at, recorded in turn.calls.items():
        owner = members.get(turn.agent_name(at), agent)
        offered: dict[str, Tool | Toolset] = {tool.name: tool for tool in owner.own_tools if not tool.agent}
        for toolset in owner.toolsets:
            listed = turn.find(ToolsListed, address.agent_of(at), toolset.name)
            offered |= {tool.name: toolset for tool in listed.tools} if listed else {}
        if recorded.call.name in offered and not recorded.asked:
            yield ToolJob(at, recorded.call, owner, offered, context, None, None)
