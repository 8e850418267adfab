"""A harness.Agent records itself. Behind our proxy, each of its calls still counts once."""

import httpx2
import pytest

from harness import Agent, Limits
from harness.cassette.locate import locate
from harness.core.home import Home
from harness.runtime.ledger import spent_today
from harness.store.database import connect
from harness.traffic.importing import Importer
from harness.traffic.proxy.forking import ProxyFork
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.server import Proxy
from tests.traffic.proxy.stand_ins import UNWRAPPED

CALL = 0.00045


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Sunny in {city}"


def ask(url, **options):
    agent = Agent("claude-sonnet-4-5", name="own", tools=[get_weather], **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANTHROPIC_BASE_URL", url)
        return agent.run("Weather in Oslo?")


def spend(home):
    with connect(home) as db:
        return db.sql("SELECT agent, count(*), round(sum(cost_usd), 9) FROM model_calls GROUP BY ALL").fetchall()


def test_under_record_its_own_run_has_the_spend_and_a_replay_or_fork_adds_only_what_was_paid(recording, home, all_runs):
    with recording() as url:
        ask(url)
    [proxied] = [run for run in all_runs() if run.started.foreign]
    assert (spend(home), spent_today(home)) == ([("own", 2, 2 * CALL)], pytest.approx(2 * CALL))
    with connect(home) as db:
        assert db.sql("SELECT agent, tool FROM tool_calls").fetchall() == [("own", "get_weather")]

    with Proxy(playback := ProxyPlayback(proxied, live_tools=UNWRAPPED)).serving() as url:
        assert ask(url).output == "It is sunny in Oslo."
    playback.require_all_used()
    with recording(playback=ProxyFork(proxied, "2", live_tools=UNWRAPPED)) as url:
        ask(url)
    assert (spend(home), spent_today(home)) == ([("own", 3, 3 * CALL)], pytest.approx(3 * CALL))


def test_its_limits_decide_in_a_replay_as_they_did(recording, last_run):
    with recording() as url:
        assert ask(url, limits=Limits(tokens=50)).status == "stopped"
    with Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)).serving() as url:
        assert ask(url, limits=Limits(tokens=50)).status == "stopped"


def test_a_standing_proxy_in_the_same_home_leaves_the_recording_to_it(recording, all_runs):
    with recording(idle=60) as url:
        run = ask(url)
    assert [each.id for each in all_runs()] == [run.id]


def test_a_proxy_in_another_home_counts_it_there_and_once_when_the_homes_are_merged(recording, home, tmp_path):
    with recording(idle=60, home=(other := Home(tmp_path))) as url:
        ask(url)
    assert spend(other) == [("program", 2, 2 * CALL)]
    Importer(home).add(locate("last", other).path)
    assert spend(home) == [("own", 2, 2 * CALL)]


def test_a_call_through_two_proxies_counts_once(recording, home, monkeypatch):
    with recording() as outer:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", outer)
        with recording() as inner:
            httpx2.post(f"{inner}/v1/messages", json={"messages": [{"role": "user", "content": "Hi in Oslo"}]})
    assert spend(home) == [("program", 1, CALL)]
