import json
import os
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from harness import ToolError
from harness.examples import picnic_text, planner, research, weather
from harness.testing import ScriptedModel, call
from harness.toolbox import fetch_tool, search_tool
from tests.scenes import replays, results


@pytest.mark.parametrize("city", ["Taipei", "taipei, Taiwan", "台北", "臺北市"])
def test_the_weather_is_labelled_as_sample_data(city):
    assert weather.get_weather(city) == "Taipei: 26°C, partly cloudy, 10% chance of rain (sample data)"


def test_a_city_without_sample_data_is_an_error_that_names_those_with_some():
    with pytest.raises(ToolError, match="Try one of: Austin"):
        weather.get_weather("Atlantis")


@pytest.mark.parametrize("name", ["weather", "picnic", "picnic-text", "planner", "cashier"])
def test_an_example_runs_by_name_with_no_key(cli, name):
    assert cli("run", name, "Hi", "--model", "test").exit_code == 0


def test_picnic_text_speaks_the_text_protocol_to_deepseek():
    actions = [
        {"action": "get_weather", "args": {"city": "台北"}},
        {"action": "calculate", "args": {"expression": "2 * 350"}},
        {"action": "final_answer", "answer": "適合，預算也夠。"},
    ]
    model = ScriptedModel([json.dumps(action) for action in actions], api="openai")
    with model.serve() as url:
        os.environ["DEEPSEEK_BASE_URL"] = url
        run = replays(picnic_text.agent, picnic_text.agent.run(picnic_text.PROMPT))

    assert (run.output, results(run)[1].output) == ("適合，預算也夠。", "700")
    assert (model.requests[0]["model"], "tools" in model.requests[0]) == ("deepseek-chat", False)


def test_the_planner_and_its_sub_agents_share_a_cassette():
    moves = [
        *[call("executor", task="Cost it."), call("calculate", expression="6 * 14 * 1.15"), "$96.60"],
        *[call("critic", task="Taipei, $96.60"), "APPROVED", "Taipei, for $96.60."],
    ]
    with ScriptedModel(lambda body: moves.pop(0)).serve() as url:
        os.environ["ANTHROPIC_BASE_URL"] = url
        run = replays(planner.agent, planner.agent.run(planner.PROMPT))

    assert [result.output for result in results(run)] == ["$96.60", "96.6", "APPROVED"]
    assert run.output == "Taipei, for $96.60."


async def test_the_researcher_goes_on_past_a_dead_link_and_replays_with_its_real_tools():
    async def site(request):
        return web.Response(text="It added three things.", status=200 if request.path == "/news" else 404)

    async with RawTestServer(site) as server:
        urls = [str(server.make_url(path)) for path in ("/gone", "/news")]
        tools = [search_tool(lambda query, count: [{"url": url} for url in urls]), fetch_tool(allow=["127.0.0.1"])]
        model = ScriptedModel([call("search", query="python"), *(call("fetch", url=url) for url in urls), "Three."])
        run = await replace(research.agent, model=model, tools=tools).arun(research.PROMPT)

    assert [result.error for result in results(run)] == [None, "not_found", None]
    assert results(run)[-1].output == "It added three things."
    assert (await replace(research.agent, model=model).areplay(run)).output == "Three."
