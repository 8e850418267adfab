"""What the model's server and the tools saw is the truth. The record must have all of it, once."""

import json
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

import harness
from harness.runtime import ledger
from harness.store.queries import problems
from harness.testing import ScriptedModel
from tests.faults import crowd
from tests.store.made import ask, contents
from tests.ui.conftest import TOKENS
from tests.ui.conftest import viewer as viewer

CONSISTENT = """
SELECT (SELECT count(*) FROM model_calls), (SELECT count(DISTINCT attempt_id) FROM model_calls),
    (SELECT coalesce(sum(model_calls), 0) FROM runs), (SELECT count(*) FROM spans WHERE kind = 'model')
"""


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
    model = ScriptedModel(crowd.move)
    with model.serve() as model.url:
        yield model


def start(how, model):
    return subprocess.Popen([sys.executable, crowd.__file__, how, model.url], stderr=subprocess.PIPE, text=True)


def served(model):
    return Counter((crowd.prompt_of(body), len(body["messages"]) // 2 + 1) for body in model.requests)


def recorded(home, where="true"):
    return Counter(ask(home, f"SELECT prompt, step FROM model_calls JOIN runs USING (run_id) WHERE {where}"))


def worked(home):
    return Counter((home.root / "journal").read_text().splitlines())


def tool_rows(home, where="true"):
    return Counter(job for (job,) in ask(home, f"SELECT input->>'job' FROM tool_calls WHERE {where}"))


def is_as_a_rebuild_gives(home):
    incremental = contents(home)
    home.database.unlink()
    return incremental == contents(home)


def test_16_processes_and_200_tasks_run_while_queries_and_the_viewer_are_in_use(home, model, viewer, caplog):
    def query():
        seen = [0]
        while agents.poll() is None:
            with harness.connect() as db:
                assert not problems(db)
                assert not db.sql("FROM runs WHERE status NOT IN ('running', 'completed')").fetchall()
                [calls] = set(*db.sql(CONSISTENT).fetchall())
            assert calls >= seen[-1]
            seen.append(calls)
        return len(seen) - 1

    def browse():
        browser = build_opener(HTTPCookieProcessor())

        def page(path):
            with browser.open(viewer + path) as response:
                return response.read().decode()

        page(f"/?token={TOKENS.lasting}")
        visits = 0
        while agents.poll() is None:
            for run in re.findall(r"/runs/\w+", page("/"))[:1]:
                visits += bool(page(run) and page(f"{run}/cost") and page("/dashboards/spend"))
        return visits

    with start("together", model) as agents, ThreadPoolExecutor() as pool:
        users = [pool.submit(user) for user in (query, browse)]
        assert agents.stderr.read() == ""
    assert all(user.result() for user in users)

    runs = 16 * 5 + 200
    assert ask(home, "SELECT status, count(*) FROM runs GROUP BY ALL") == [("completed", runs)]
    assert served(model) == recorded(home) and worked(home) == tool_rows(home)
    [(usd,)] = ask(home, "SELECT sum(cost_usd) FROM runs")
    lines = (json.loads(line) for path in home.logs.glob("*.jsonl") for line in path.read_text().splitlines())
    logged = sum(line["cost_usd"] for line in lines if line["event"] == "model_call")
    assert [usd, logged, ledger.spent_today(home)] == pytest.approx([served(model).total() * crowd.CALL_USD] * 3)
    assert is_as_a_rebuild_gives(home)
    assert "damaged" not in caplog.text and "temporary" not in caplog.text


def test_sigkill_at_random_moments_of_runs(home, model):
    with start("killed", model) as agents:
        while agents.poll() is None:
            assert len(set(*ask(home, CONSISTENT))) == 1
        assert agents.stderr.read() == ""
    assert recorded(home, "stop_reason IS NOT NULL") <= served(model) <= recorded(home)
    assert tool_rows(home, "output IS NOT NULL") <= worked(home) <= tool_rows(home)

    unfinished = ask(home, "SELECT run_id, reason FROM runs WHERE status <> 'completed'")
    assert {reason for _, reason in unfinished} == {"killed"}
    agent = crowd.build(model.url)
    for run_id, _ in unfinished:
        assert harness.replay_run(run_id).reason == "killed"
        assert agent.resume(run_id).output == agent.replay(run_id).output == "Done."
    assert set(worked(home).values()) == set(recorded(home, "stop_reason IS NOT NULL").values()) == {1}
    assert served(model) <= recorded(home)
    assert ask(home, "SELECT DISTINCT status, round(cost_usd, 9) FROM runs") == [("completed", 0.006)]
    assert is_as_a_rebuild_gives(home)
