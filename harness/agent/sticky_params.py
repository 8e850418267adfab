"""Parameters that a conversation's next turn must repeat, such as the id of the container that its code ran in."""

from __future__ import annotations

from harness.agent.config import AgentConfig
from harness.cassette.recording import Recording
from harness.core.values import Api
from harness.events import ValueRecorded
from harness.formats import FORMATS


def sticky_params_name(api: Api) -> str:
    """The name under which a run records them, so that a resume has them too."""
    return f"$carried:{api}"


def inherited_sticky_params(earlier: Recording, agent: AgentConfig) -> ValueRecorded | None:
    """None if there are none. A turn without a reply passes none on, since they may be why it failed."""
    model, spec = agent.endpoint, earlier.specs.get("")
    if not (spec and agent.server_tools and spec.api == model.api):
        return None
    turns = [each for each in earlier.model_attempts if "." not in each.request.at and each.request.purpose == "turn"]
    replies = [each.reply for each in turns if each.reply and each.request.provider == model.provider()]
    inherited = earlier.find(ValueRecorded, "", sticky_params_name(model.api))
    params = dict(inherited.value) if inherited and replies else {}
    for reply in replies:
        params |= FORMATS[model.api].turn(reply.message, reply.envelope).sticky_params
    return ValueRecorded(sticky_params_name(model.api), params) if params else None
