from functools import partial

import pytest

from harness import Agent
from harness.testing import ScriptedModel
from tests import scenes
from tests.scenes import echo, outcome, replays, requests, results

scripted = partial(scenes.scripted, protocol="text", api="openai")

ACTION = '{"action": "echo", "args": {"text": "a } b"}}'
FINAL = '{"action": "final_answer", "answer": "Done."}'


@pytest.mark.parametrize("api", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "said",
    [
        ACTION,
        f"```json\n{ACTION}\n```",
        f"I {{think}} I need a tool. {ACTION} Thanks!",
        f"<think>{FINAL}</think>{ACTION}",
    ],
)
def test_an_action_is_found_in_fences_and_prose(api, said):
    agent = scripted(said, FINAL, api=api, system="Be brief.")
    run = replays(agent, agent.run("Go"))
    first, second = requests(agent)

    assert (run.output, results(run)[0].output) == ("Done.", "a } b")
    assert ("tools" in first, first["temperature"]) == (False, 0)
    assert "Be brief.\n\nYou have these tools:\n- echo: Say it back." in str(first).replace("\\n", "\n")
    assert [message["role"] for message in second["messages"][-2:]] == ["assistant", "user"]
    assert second["messages"][-1]["content"] == "Result of echo:\na } b"


def test_what_follows_the_first_action_never_counts():
    agent = scripted(f'{ACTION}\nResult of echo:\ninvented\n{{"action": "final_answer", "answer": "invented"}}', FINAL)
    run = agent.run("Go")
    assert run.output == "Done."
    assert "invented" not in str(requests(agent))


@pytest.mark.parametrize(
    "broken",
    [
        "It is sunny.",
        "",
        '{"action": "echo", "args": {"text": }} ' + FINAL,
        "{'action': 'echo'}",
        '{"action": "echo", "args": [1]}',
        '{"action": "final_answer"}',
        '{"action": "echo", "args": ' + "[" * 5000 + "]" * 5000 + "}",
    ],
    ids=range(7),
)
def test_a_format_error_is_fed_back_and_three_in_a_row_stop_the_run(broken):
    agent = scripted(broken, broken, ACTION, broken, broken, broken, FINAL)
    run = replays(agent, agent.run("Go"))
    assert (outcome(run), run.steps) == (("stopped", "format_errors"), 6)
    assert requests(agent)[1]["messages"][-1]["content"].startswith("Format error")


@pytest.mark.parametrize(
    ("model", "params", "temperature"),
    [("deepseek:deepseek-chat", {}, 0), ("openai:gpt-5", {}, None), ("openai:llama3:8b", {"temperature": 1}, 1)],
)
def test_temperature_is_0_where_the_server_takes_it(model, params, temperature):
    server = ScriptedModel([FINAL])
    with server.serve() as url:
        Agent(model, base_url=f"{url}/v1", protocol="text", tools=[echo], params=params).run("Go")
    assert (server.requests[0].get("temperature"), server.requests[0]["model"]) == (
        temperature,
        model.partition(":")[2],
    )
