"""The loop in every format, against a scripted model that refuses what that API would."""

import json

import pytest

from harness import Agent, Limits, ToolError, replay_run, tool
from harness.formats import FORMATS
from harness.testing import Fault, Reply, ScriptedModel, call

pytestmark = pytest.mark.parametrize("api", FORMATS)
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aW1hZ2U="}}


@tool(strict=True)
def weather(city: str, days: int = 5):
    if city == "Nowhere":
        raise ToolError("")
    return [{"type": "text", "text": f"{days} warm days in {city}."}, IMAGE]


def script(api):
    first = Reply("Let me look.", call("weather", city="Rome"), call("weather", city="Nowhere"), thinking="Two.")
    return ScriptedModel([Fault("stream_error"), first, Fault("early_end"), Reply("Warm.", thinking="Done.")], api=api)


def sent(model):
    wire = FORMATS[model.api]
    return [part for message in wire.fold(model.requests[-1][wire.history_key]) for part in wire.parts(message)]


def test_a_run_with_thinking_tools_and_faults_completes_and_replays(api):
    agent = Agent(model := script(api), tools=[weather], system="Be brief.")
    run = agent.run(["Where is it warm?", IMAGE])

    assert run.output == agent.replay(run.id).output == replay_run(run.id).output == "Warm."
    assert "5 warm days in Rome." in next(part.text for part in sent(model) if part.result)
    assert [part.text for part in sent(model) if part.kind == "thinking"] == ["Two."]
    assert json.dumps(model.requests[-1]).count("aW1hZ2U=") == 2


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("how", ["after", "history", "fork"])
def test_a_run_goes_on_in_any_format(api, target, how):
    first = Agent(script(api), tools=[weather]).run("Where is it warm?")
    name = "scripted" if how == "history" else "other"  # given messages do not say which model signed them
    agent = Agent(model := ScriptedModel(["Still warm."], api=target, name=name), tools=[weather])
    if how == "fork":
        run = agent.fork(first, at=2)
    else:
        run = agent.run("And now?", **{how: first if how == "after" else first.messages})

    assert (run.detail, run.output, replay_run(run.id).output) == ("", "Still warm.", "Still warm.")
    assert [part.call.input["city"] for part in sent(model) if part.call] == ["Rome", "Nowhere"]


def test_an_overflow_is_followed_by_a_compaction(api):
    moves = [Reply(call("read", page=page), thinking="On.") for page in range(6)]
    model = ScriptedModel([*moves, "Read."], api=api, window=2000)
    read = tool(lambda page: f"Page {page}. " * 250, name="read")
    run = Agent(model, tools=[read], limits=Limits(steps=9)).run("Read it.")

    assert (run.detail, run.output, replay_run(run.id).output) == ("", "Read.", "Read.")
    assert "cleared to save space" in next(part.text for part in sent(model) if part.result)


def test_the_text_protocol_works(api):
    actions = [{"action": "weather", "args": {"city": "Rome"}}, {"action": "final_answer", "answer": "Warm."}]
    model = ScriptedModel(map(json.dumps, actions), api=api)
    assert Agent(model, tools=[weather], protocol="text").run("Go.").output == "Warm."


def test_a_null_from_a_strict_model_leaves_the_default(api):
    model = ScriptedModel([call("weather", city="Rome", days=None), "Warm."], api=api)
    Agent(model, tools=[weather]).run("Go.")
    assert "5 warm days" in next(part.text for part in sent(model) if part.result)
