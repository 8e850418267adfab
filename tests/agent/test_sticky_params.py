"""What goes along to a conversation's next turn, and what stays behind."""

import os

from harness import Agent
from harness.formats import FORMATS
from harness.testing import Fault, Reply, ScriptedModel, call
from tests.scenes import echo, events, replays, requests, scripted

CODE_EXECUTION = {"type": "code_execution_20250825", "name": "code_execution"}


class InAContainer(ScriptedModel):
    """Its first reply names the container that it ran code in."""

    async def send(self, request, response):
        if self.requests:
            return await super().send(request, response)
        self.requests.append(request.body())
        reply = {"content": [{"type": "text", "text": "Made."}], "stop_reason": "end_turn", "container": {"id": "c_1"}}
        response.begin(200, {"content-type": "text/event-stream"})
        return response.feed(b"".join(FORMATS["anthropic"].frames(reply)))


def test_a_container_goes_from_turn_to_turn_until_a_turn_fails_with_it():
    agent = Agent(
        InAContainer(["Two.", "Three.", Fault(400, "The container has expired."), "Five."]), tools=[CODE_EXECUTION]
    )
    run = agent.run("One")
    for prompt in ("Two", "Three", "Four", "Five"):
        run = replays(agent, agent.run(prompt, after=run.id))
    assert [body.get("container") for body in requests(agent)] == [None, "c_1", "c_1", "c_1", None]


def test_an_agent_without_server_tools_gets_no_container():
    later = scripted("Two.")
    later.run("Two", after=Agent(InAContainer([]), tools=[CODE_EXECUTION]).run("One"))
    assert "container" not in requests(later)[0]


def test_one_providers_reasoning_does_not_reach_another_that_has_the_same_format():
    model = ScriptedModel([Reply(call("echo", text="x"), thinking="Hm."), "One.", "Two."])
    with model.serve() as url:
        os.environ |= dict.fromkeys(("DEEPSEEK_BASE_URL", "OPENAI_BASE_URL"), f"{url}/v1")
        first = Agent("deepseek:deepseek-chat", tools=[echo]).run("One")
        agent = Agent("openai:gpt-4o", tools=[echo])
        second = replays(agent, agent.run("Two", after=first))
    assert ["Hm." in str(body) for body in model.requests] == [False, True, False]
    assert [each.moved for each in events(second, "thinking_dropped")] == [True]
