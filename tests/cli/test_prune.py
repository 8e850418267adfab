import json
import shutil
import time
from pathlib import Path

from harness import Agent, tool
from harness.cassette.locate import note_later_run
from harness.cassette.writer import Writer, save
from harness.evals import Case, Eval, contains, recorded_cases
from harness.shipping import outbox
from harness.store import prune
from harness.store.database import connect
from harness.testing import ScriptedModel, call
from tests.store.made import ask, events_of, store


def remaining(home):
    return [run_id for (run_id,) in ask(home, "SELECT DISTINCT run_id FROM spans ORDER BY 1")]


def test_old_runs_go_from_cassettes_logs_and_index(cli, home):
    save(home.cassette("a"), events_of("a") + events_of("a2"))
    note_later_run(home, "a2", home.cassette("a"))
    shutil.copy(home.cassette("a"), home.runs / "a copy.jsonl")
    store(home, "new", at=time.time())
    cli("score", "a2", "ok", "true")
    for run_id in ("a", "a2", "new"):
        (home.prepare(home.logs) / f"{run_id}.jsonl").touch()
    result = cli("prune", "--older-than", "30d")
    assert result.stdout == "Removed 2 runs.\n"
    assert [path.name for folder in (home.runs, home.logs) for path in folder.glob("*.jsonl")] == ["new.jsonl"] * 2
    assert remaining(home) == ["new"]


def test_a_dry_run_lists_what_matches_every_option_and_removes_nothing(cli, home):
    store(home, "a", tags={"customer": "acme"})
    store(home, "b", tags={"customer": "other"})
    store(home, "c", tags={"customer": "acme"}, at=time.time())
    result = cli("prune", "--tag", "customer=acme", "--older-than", "1w", "--dry-run")
    assert result.stdout == "a\nWould remove 1 run.\n"
    assert remaining(home) == ["a", "b", "c"]


def test_what_is_spared_and_why(cli, home):
    store(home, "old")
    store(home, "asked", status="waiting")
    save(home.kept / "suite" / "golden.jsonl", events_of("gold"))
    store(home, "gold")
    outbox.add(home, store(home, "unsent").name)
    save(home.cassette("turn1"), events_of("turn1") + events_of("turn2", at=time.time()))
    with Writer(store(home, "busy", status=None)):
        report = json.loads(cli("prune", "--older-than", "1d", "--format", "json").stdout)
    assert report["removed"] == ["old"]
    assert report["spared"] == {
        "asked": "waiting",
        "busy": "running",
        "gold": "kept",
        "unsent": "not yet shipped",
        "turn1": "in a cassette with a run that stays",
    }
    assert remaining(home) == ["asked", "busy", "gold", "turn1", "turn2", "unsent"]


def test_a_run_that_is_continued_meanwhile_stays(home):
    store(home, "a")
    with connect(home) as db:
        plan = prune.plan(db, home, None, {}, ship=False)
        save(home.cassette("a"), events_of("a") + events_of("a2"))
        prune.remove(db, plan, home)
    assert (plan.runs["a"].spared, remaining(home)) == ("in use", ["a", "a2"])


def test_a_customers_runs_take_the_trials_that_were_made_of_them_along(cli, home):
    agent = Agent(ScriptedModel(lambda body: "Hello."))
    ann, _ = (agent.run(f"I am {name}.", tags={"customer": name}) for name in ("ann", "bob"))
    cases = [*recorded_cases(), Case("midway", run=ann.id, at=1)]
    assert len(Eval("greeting", cases, [contains("Hello")]).run(agent).trials) == 3
    assert cli("prune", "--tag", "customer=ann").stdout == "Removed 3 runs.\n"
    assert ask(home, "SELECT prompt FROM runs") == [("I am bob.",)] * 2


def test_it_never_removes_everything_by_default(cli, home):
    store(home, "a")
    assert [cli("prune", *options).exit_code for options in ((), ("--older-than", "30"))] == [2, 2]
    assert remaining(home) == ["a"]


def test_a_waiting_turn_that_the_first_release_passed_over_blocks_nothing(cli, home):
    cli("import", Path(__file__).parents[1] / "cassette" / "frozen" / "0762a95" / "approval-passed-over.jsonl")
    assert ask(home, "SELECT status FROM runs ORDER BY started_at") == [("waiting",), ("completed",)]
    assert cli("prune", "--older-than", "2200-01-01").stdout == "Removed 2 runs.\n"


def test_a_run_waits_until_all_its_calls_are_settled_in_a_fork(cli, home):
    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        return "Paid."

    agent = Agent(ScriptedModel([[call("pay", amount=5), call("pay", amount=7)], "Done."]), tools=[pay])
    fork = agent.fork(agent.run("Pay."), 2)

    agent.resume(fork.id, approve={"1.1": True})
    assert cli("prune", "--older-than", "2200-01-01").stdout == "Removed 0 runs.\nSpared 2 runs: waiting.\n"

    agent.resume(fork.id, approve={"1.2": True})
    assert cli("prune", "--older-than", "2200-01-01").stdout == "Removed 2 runs.\n"
