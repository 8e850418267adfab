import json
import random

import pytest

import harness
from harness.core.errors import MaskedText, SetupError
from harness.core.home import Home
from harness.evals import recorded_cases
from harness.events import RunStarted
from harness.runtime.protection import read_by_the_model, require_originals
from harness.shipping.shipper import flush
from harness.store.fetch import fetch
from harness.traffic.importing import Importer
from harness.traffic.otlp.assembly import import_traces, pruning_spans
from harness.traffic.otlp.decoding import requests_in
from harness.traffic.otlp.inbox import open_inbox
from harness.traffic.otlp.intake import receive
from tests.scenes import scripted
from tests.traffic.otlp.samples import attempts, chat, conversations, log, parcel_chat, said, span

KEY = "sk-ant-api03-" + "Zq7x" * 8
DIGITS = r"\d{4,}"
HI = [said("user", "Hi")], said("assistant", "Hello.")


@pytest.fixture
def arrive(home, saved):
    return lambda *items, into=home: import_traces(into, saved(*items), "", {})


def in_inbox(home):
    with open_inbox(home) as inbox:
        return inbox.spans(f"{trace:032x}" for trace in range(100))


def on_disk(home):
    """All that is stored, with the inbox decompressed."""
    files = [path for path in home.root.rglob("*") if path.is_file()]
    return repr(in_inbox(home)) + "".join(path.read_text(errors="replace") for path in files)


def test_a_conversation_has_turns_tools_and_the_other_spans(arrive, home, sql):
    arrive(*parcel_chat({"user.id": "ann"}))
    assert sql("SELECT agent, prompt, output, input_tokens, tags['user'] FROM runs ORDER BY started_at") == [
        ("tracker", "Where is parcel P7?", "It is in Leeds.", 200, "ann"),
        ("tracker", "Thanks.", "Welcome.", 100, "ann"),
    ]
    assert sql("SELECT count(DISTINCT conversation_id) FROM runs") == [(1,)]
    assert sql("SELECT name, duration_ms FROM spans WHERE kind = 'tool'") == [("execute_tool track", 250)]
    tree = "SELECT up.name, s.name FROM spans s JOIN spans up ON up.span_id = s.parent_span_id ORDER BY s.started_at"
    assert sql(tree) == [
        ("invoke_agent tracker", "invoke_agent"),
        ("invoke_agent", "step"),
        ("step", "chat gpt-4o-2024-08-06"),
        ("step", "execute_tool track"),
        ("step", "chat gpt-4o-2024-08-06"),
        ("invoke_agent tracker", "invoke_agent"),
        ("invoke_agent", "chat gpt-4o-2024-08-06"),
    ]
    assert not arrive(*parcel_chat({"user.id": "ann"})).is_new


@pytest.mark.parametrize("who", [None, {"session.id": "s1", "user.id": "ann"}])
@pytest.mark.parametrize("seed", range(4))
def test_spans_that_come_one_by_one_in_any_order_and_twice_give_the_same_runs(arrive, home, tmp_path, seed, who):
    spans, whole = parcel_chat(who), Home(tmp_path / "whole")
    arrive(*spans, into=whole)
    for each in random.Random(seed).sample(spans * 2, 14):
        arrive(each)
    built = [[run for turns in conversations(each) for run in turns] for each in (home, whole)]
    for run in (run for runs in built for run in runs):
        run.started.source = None
    assert [run.events for run in built[0]] == [run.events for run in built[1]]
    assert {path.name for path in home.runs.iterdir()} == {path.name for path in whole.runs.iterdir()}


def test_a_score_and_a_tag_outlast_a_late_span(arrive, cli, sql):
    *first_turn, second, its_agent = parcel_chat()
    [[run_id]] = arrive(second, its_agent).conversations
    assert cli("score", run_id, "polite", "true").exit_code == 0
    assert cli("tag", run_id, "team=blue").exit_code == 0
    arrive(*first_turn)
    found = sql("SELECT prompt, name, runs.tags['team'] FROM scores JOIN runs USING (run_id)")
    assert found == [("Thanks.", "polite", "blue")]


@pytest.mark.parametrize("order", [range(7), [5, 2, 1, 6, 0, 4, 3]], ids=["as they end", "shuffled"])
def test_a_conversation_that_is_shipped_as_it_arrives_is_the_same_in_another_home(
    arrive, home, tmp_path, monkeypatch, order
):
    spans, url = parcel_chat({"user.id": "ann"}), (tmp_path / "bucket").as_uri()
    follower, by_file, latecomer = (Home(tmp_path / name) for name in ("follower", "by-file", "latecomer"))
    monkeypatch.setenv("HARNESS_SHIP_TO", url)
    for number in order:
        arrive(spans[number])
        assert flush()
        assert fetch(follower, url).warnings == []
        assert not any(Importer(by_file).add(path).warnings for path in home.runs.glob("*.jsonl"))
    fetch(latecomer, url)
    homes = home, follower, by_file, latecomer
    here, *others = ([[run.events for run in turns] for turns in conversations(each)] for each in homes)
    assert others == [here] * 3


def test_users_who_open_alike_stay_apart_and_each_go_on(arrive, home):
    users = [{"user.id": f"u{number}"} for number in range(3)]
    for number, user in enumerate(users, 1):
        arrive(span(number, chat(*HI, more=user), trace=number))
    for number, user in enumerate(users, 11):
        history = [*HI[0], HI[1], said("user", f"I am {user['user.id']}")]
        arrive(span(number, chat(history, said("assistant", "Noted."), more=user), trace=number))
    assert [[run.started.prompt for run in turns] for turns in conversations(home)] == [
        ["Hi", f"I am u{number}"] for number in range(3)
    ]


def test_a_late_span_that_parts_two_users_leaves_each_their_score(arrive, cli, sql):
    later = [*HI[0], HI[1], said("user", "Bye")]
    [ids] = arrive(span(2, chat(*HI), parent=1), span(4, chat(later, HI[1]), parent=3, trace=2)).conversations
    for run_id, value in zip(ids, (1, 2), strict=True):
        cli("score", run_id, "stars", value)
    arrive(span(1, {"user.id": "ann"}), span(3, {"user.id": "bob"}, trace=2))
    found = sql("SELECT tags['user'], after_run_id, value FROM runs JOIN scores USING (run_id) ORDER BY 1")
    assert found == [("ann", None, 1), ("bob", None, 2)]


@pytest.mark.parametrize("seed", range(3))
def test_many_like_conversations_in_shuffled_batches_all_come_out_whole(arrive, home, seed):
    spans = [each for first in range(1, 24, 2) for each in parcel_chat(first=first, parcel=f"P{first}")]
    random.Random(seed).shuffle(spans)
    for start in range(0, len(spans), 21):
        arrive(*spans[start : start + 21])
    shapes = [[(len(run.model_attempts), len(run.tool_attempts)) for run in turns] for turns in conversations(home)]
    assert shapes == [[(2, 1), (1, 0)]] * 12


def test_two_instrumentors_count_once_and_the_run_keeps_its_id(arrive, home):
    inner = {"openinference.span.kind": "LLM", "output.value": '{"id": "r1"}', "llm.token_count.prompt": 100}
    before = arrive(span(1, chat(*HI, response="r1"), lasts=2)).conversations
    after = arrive(
        span(2, inner | {"llm.token_count.prompt_details.cache_read": 64, "llm.token_count.completion": 10}, trace=2)
    )
    assert after.conversations == before
    assert [(attempt.tokens.input, attempt.tokens.cache_read) for attempt in attempts(home)] == [(36, 64)]


def test_calls_that_only_look_alike_each_count(arrive, home):
    same_content = [span(number, chat(*HI), trace=number, at=1) for number in (1, 2)]
    same_id_later = [span(number, chat(*HI, response="fixed"), trace=number) for number in (3, 4)]
    arrive(*same_content, *same_id_later)
    assert len(attempts(home)) == 4


def test_a_parent_that_repeats_usage_adds_nothing_whenever_it_arrives(arrive, home):
    arrive(span(1, chat(tokens=(200, 20)), lasts=9))
    arrive(span(2, chat(), parent=1))
    arrive(span(3, chat(), parent=1))
    assert [attempt.tokens.input for attempt in attempts(home)] == [100, 100]


def test_spans_that_are_each_others_parents_end(arrive, home):
    arrive(span(1, {}, parent=2), span(2, {}, parent=1), span(3, chat(), parent=1), span(4, chat(), parent=4))
    assert len(attempts(home)) == 2


def test_another_instrumentors_span_of_our_own_call_is_taken_back(arrive, home):
    run = scripted("Hello.").run("Hi")
    arrive(span(2, chat(*HI), parent=1))
    arrive(span(1, chat(more={"harness.run.id": run.id}), lasts=5))
    assert [[each.id for each in turns] for turns in conversations(home)] == [[run.id]]


def test_masks_apply_before_anything_is_written_and_protect_the_run(arrive, home, cli, monkeypatch):
    monkeypatch.setenv("HARNESS_MASK", f"{__name__}:DIGITS")
    for first, user in ((1, "user-70001"), (3, "user-70002")):
        arrive(*parcel_chat({"user.id": user}, parcel="4111222233334444", first=first))
    arrive(log(9, "gen_ai.user.message", {"content": f"My key is {KEY}"}, trace=9))
    assert not [secret for secret in ("4111222233334444", "70001", KEY) if secret in on_disk(home)]
    ann, bob = conversations(home)
    assert ann[0].started.tags["user"] != bob[0].started.tags["user"]
    assert (ann[0].started.prompt, ann[0].model_attempts[0].model) == ("Where is parcel «masked»?", "gpt-4o-2024-08-06")
    with pytest.raises(MaskedText, match="would not get the originals"):
        require_originals(ann[1], read_by_the_model(ann[1].events), home)
    monkeypatch.delenv("HARNESS_MASK")
    arrive(span(6, {}, parent=1))
    assert "through masks" in cli("score", ann[0].id, "ok", "true", "--comment", "fine").stderr


def test_prune_erases_the_spans_of_a_run_and_no_others(arrive, home, cli):
    arrive(*parcel_chat({"user.id": "ann"}, "ANNS"), *parcel_chat({"user.id": "bob"}, "BOBS", first=3))
    arrive(span(1, {"user.id": "ann", "query": "ANNS"}, trace=8), span(1, {"user.id": "bob"}, trace=9))
    arrive(
        *(
            span(n, chat([said("user", f"{who.upper()}S")], HI[1], more={"user.id": who}), trace=7)
            for n, who in ((1, "ann"), (2, "bob"))
        )
    )
    assert cli("prune", "--tag", "user=ann").exit_code == 0
    assert {span.tags.get("user") for span in in_inbox(home)} == {"bob", None}
    assert ("ANNS" in repr(in_inbox(home)), len(in_inbox(home))) == (False, 9)
    assert f"{1:032x}".encode() not in home.spans.read_bytes()
    arrive(span(6, {}, parent=1), span(3, {}, trace=7))
    assert [turns[0].started.tags["user"] for turns in conversations(home)] == ["bob", "bob"]
    assert cli("prune", "--older-than", "1d").exit_code == 0
    assert in_inbox(home) == conversations(home) == []


def test_calls_that_arrive_during_a_prune_still_count(arrive, home, saved, sql):
    ann = {"user.id": "ann"}
    arrive(span(1, chat([said("user", "OLD")], HI[1], more=ann), trace=7))
    late = [span(2, chat(*HI, more=ann), trace=7), span(3, chat(*HI, more=ann), trace=8)]
    with pruning_spans(home, None, {"user": "ann"}), open_inbox(home) as inbox:
        receive(inbox, requests_in(saved(*late)), RunStarted("", ""))
        for path in list(home.runs.iterdir()):
            path.unlink()
    assert sql("SELECT count(*) FROM model_calls") == [(2,)]
    assert "OLD" not in repr(in_inbox(home))


def test_pruning_again_erases_the_spans_that_a_prune_left_when_it_was_cut_off(arrive, home, cli):
    arrive(*parcel_chat({"user.id": "ann"}))
    for path in list(home.runs.iterdir()):
        path.unlink()
    assert cli("prune", "--tag", "user=ann").exit_code == 0
    assert in_inbox(home) == []


def test_a_trace_is_billed_by_customer_forks_and_becomes_a_case(arrive, home, cli, tmp_path):
    arrive(*parcel_chat({"user.id": "ann", "metadata": '{"plan": "gold"}'}))
    [[first, _]] = arrive(*parcel_chat({"user.id": "bob"}, "P8", first=3)).conversations
    for by, names in (("tag:user", {"ann", "bob"}), ("tag:plan", {"gold", ""})):
        _, *rows = cli("cost", "--by", by, "--format", "csv").stdout.splitlines()
        assert {row.split(",")[0] for row in rows} == names
    assert cli("cases", tmp_path / "cases.jsonl", "--tag", "user=bob").exit_code == 0
    assert json.loads((tmp_path / "cases.jsonl").read_text())["turns"] == ["Where is parcel P8?", "Thanks."]
    forked = cli("fork", first, "--at", "2", "--system", "Be brief.", "--model", "test", "--recorded-tools")
    assert forked.exit_code == 0, forked.stderr
    fork = harness.load("last")
    _, _, answered, *_ = fork.messages  # in the new model's format
    assert (fork.status, answered["content"][0]["content"], fork.tags["user"]) == ("completed", "In Leeds", "bob")


def test_a_trace_without_messages_makes_no_case(arrive, caplog):
    arrive(span(1, chat()))
    with pytest.raises(SetupError, match="capture message content"):
        recorded_cases()
    arrive(span(2, chat(*HI), trace=2))
    assert ([case.prompt for case in recorded_cases()], "Left out 1 conversation" in caplog.text) == (["Hi"], True)
