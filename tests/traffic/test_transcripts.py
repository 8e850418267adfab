import json
from pathlib import Path

import pytest

import harness
from harness import Agent, shipping, tool
from harness.analysis.loading import load_turns
from harness.core.errors import SetupError
from harness.core.values import AgentSpec, ToolCall, ToolResult, ToolSpec
from harness.formats import FORMATS
from harness.testing import ScriptedModel

AIRLINE = Path(__file__).parents[3] / "shared" / "airline" / "conversations.jsonl"
REFUND = ToolCall("call_1", "refund", {"order": 7})
SPEC = ToolSpec("refund", "Refund an order.", {"type": "object", "properties": {"order": {"type": "integer"}}})


def chat(api="openai", **fields):
    """Two turns, of which the second calls a tool, and then a goodbye that got no reply."""
    wire = FORMATS[api]
    said = [wire.user("Hi"), wire.assistant("Hello.", []), wire.user("Refund order 7."), wire.assistant("", [REFUND])]
    said += [*wire.results([(REFUND, ToolResult("Refunded $5"))]), wire.assistant("Done.", []), wire.user("Bye")]
    body = wire.body(wire.params(AgentSpec("", api, system="Be kind.", tools=[SPEC]), 9), said)
    return {name: value for name, value in body.items() if name not in ("stream", "store", "max_tokens")} | fields


@pytest.fixture
def add(cli, tmp_path):
    def add(lines, *options):
        text = lines if isinstance(lines, str) else "".join(json.dumps(line) + "\n" for line in lines)
        (tmp_path / "chats.jsonl").write_text(text)
        return cli("import", tmp_path / "chats.jsonl", *options)

    return add


def rows(query):
    with harness.connect() as db:
        return db.sql(query).fetchall()


@pytest.mark.skipif(not AIRLINE.exists(), reason="needs ../shared/airline")
def test_the_airline_conversations(cli):
    assert "Conversations: 140 new" in cli("import", AIRLINE, "--name", "desk", "--score", "reward").stderr
    totals = "count(DISTINCT conversation_id), sum(tool_text_errors), sum(cost_usd), list(DISTINCT agent)"
    assert rows(f"SELECT {totals} FROM runs") == [(140, 64, None, ["desk"])]
    assert rows("SELECT count(*), count_if(passed) FROM run_scores") == [(140, 58)]


@pytest.mark.parametrize("api", FORMATS)
def test_a_line_in_any_format_is_a_conversation_of_turns(add, cli, home, api):
    add([chat(api, customer="acme", vip=True, note="long " * 50, metadata={"plan": "pro"})])
    first, second = load_turns("last", home)
    assert [(run.started.prompt, run.output) for run in (first, second)] == [
        ("Hi", "Hello."),
        ("Refund order 7.", "Done."),
    ]
    assert second.started.tags == {"customer": "acme", "vip": "true", "plan": "pro"}
    assert (second.specs[""].system, second.tool_names) == ("Be kind.", {"refund"})
    assert "Refunded $5" in str(second.calls["1.1"].final.result.output)

    shown = json.loads(cli("show", first.id, "--format", "json").stdout)
    assert shown["messages"] == [each for each in chat(api)[FORMATS[api].history_key] if each.get("role") != "system"]
    assert all(said in cli("show", first.id).stdout for said in ("Refund order 7.", "Bye", "exact requests"))


def test_importing_again_adds_only_new_lines_and_new_scores(add):
    same, other = chat(reward=1, stars="4.5"), chat(reward="False", stars=1)
    assert "Conversations: 2 new." in add([same, same], "--score", "reward").stderr
    said = add([other, same, same, {"messages": []}], "--score", "reward", "--score", "stars").stderr
    assert "Conversations: 1 new, 2 already here, 1 with no reply." in said and "Added 4 scores." in said
    assert rows("SELECT count(*), count(cost_usd), count(duration_ms) FROM model_calls") == [(9, 0, 0)]
    assert rows("SELECT name, list(passed ORDER BY value) FROM run_scores GROUP BY name ORDER BY name") == [
        ("reward", [False, True, True]),
        ("stars", [None] * 3),
    ]


def test_a_line_with_an_id_may_gain_messages_and_scores(add, cli):
    whole = chat(session_id="s1")
    add([whole | {"messages": whole["messages"][:3]}], "--name", "desk", "--tag", "env=live")
    cli("score", "last", "polite", "true")
    assert "Conversations: 1 new, 1 longer." in add([chat(session_id="s2"), whole]).stderr
    for reward, added in ((0, True), (0, False), (1, True)):
        said = add([whole | {"reward": reward}], "--score", "reward").stderr
        assert ("1 already here" in said, "Added 1 score" in said) == (True, added)
    query = "SELECT agent, tags['env'], steps, name, passed FROM runs JOIN run_scores USING (run_id) ORDER BY run_id"
    assert rows(query) == [("desk", "live", 1, "polite", True), ("desk", "live", 2, "reward", True)]
    assert rows("SELECT count(*) FROM model_calls") == [(6,)]


def test_lines_with_one_id_are_one_conversation_only_if_they_continue_each_other(add):
    whole, other = chat(session_id="s1"), chat(session_id="s1")
    other["messages"][1]["content"] = "Good morning"
    answered, begun = (whole | {"messages": whole["messages"][:length]} for length in (-1, 3))
    assert "Conversations: 2 new, 1 longer." in add([begun, answered, other]).stderr
    assert "Conversations: 2 already here." in add([other, begun]).stderr
    assert "Conversations: 1 longer, 1 already here." in add([whole, answered]).stderr
    assert rows("SELECT count(DISTINCT conversation_id), count_if(text = 'Bye') FROM messages") == [(2, 2)]
    assert all("Conversations: 1 new." in add([whole | {"user": who}]).stderr for who in ("ann", "bob"))


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_null_name_or_text_is_not_the_word_none(add, api):
    add(json.dumps(chat(api)).replace('"refund"', "null").replace('"text": "Done."', '"text": null'))
    assert rows("SELECT tool FROM tool_calls") == [("",)]
    assert rows("SELECT count(*) FROM messages WHERE text = 'None'") == [(0,)]


def test_a_line_with_an_id_that_went_another_way_loses_nothing(add):
    other = chat(session_id="s1")
    other["messages"][3]["content"] = "Refund order 8."
    for line in (chat(session_id="s1"), other, other):
        add([line])
    assert rows("SELECT prompt FROM runs ORDER BY prompt") == [("Hi",), ("Refund order 7.",), ("Refund order 8.",)]


def test_a_line_is_dated_by_its_own_time_and_has_no_duration(add, cli):
    times = ["2026-03-01T10:00:00Z", "2026-03-01 12:00:00+02:00", "2026-03-01T10:00", 1772359200, 1772359200000]
    add([chat(created_at=each) for each in [*times, "yesterday", 0, 10**400]])
    assert rows("SELECT count(*), count_if(epoch(started_at) = 1772359200) FROM runs WHERE prompt = 'Hi'") == [(8, 5)]
    assert rows("SELECT count(duration_ms) FROM runs") == [(0,)]
    assert "unfinished" not in cli("runs").stdout + cli("dashboard", "latency").stdout
    shown = cli("show", "last").stdout + cli("show", "last", "--step", "1").stdout
    assert "refund" in shown and " ms" not in shown and "unfinished" not in shown
    assert json.loads(cli("show", "last", "--format", "json").stdout)["duration_ms"] is None
    assert len(json.loads(cli("prune", "--older-than", "2026-03-02", "--format", "json").stdout)["removed"]) == 10


def test_what_is_imported_is_shipped_with_its_scores(add, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_SHIP_TO", str(bucket := tmp_path / "bucket"))
    add([chat(reward=1)], "--score", "reward")
    assert shipping.flush()
    said = cli("import", bucket.as_uri(), "--home", tmp_path / "other").stderr
    assert "Fetched 1 cassette" in said and "Added 1 score" in said


@pytest.mark.parametrize(
    ("second", "options", "complaint"),
    [
        ('{"messages": [{"role": "user"', (), "line 2 is not JSON"),
        ('{"text": "Hi"}', (), 'line 2: it has no list of "messages"'),
        ('{"messages": [{"role": "human", "content": "Hi"}]}', (), 'line 2: message 1 needs a "role"'),
        ('{"messages": [], "reward": "good"}', ("--score", "reward"), "line 2: The score 'reward' must be a number"),
        ("", ("--score", "rewrad"), "no conversation has a value for --score 'rewrad'"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(add, home, second, options, complaint):
    done = add(json.dumps(chat(reward=1)) + "\n" + second, *options)
    assert (done.exit_code, list(home.runs.glob("*.jsonl"))) == (2, [])
    assert complaint in " ".join(done.stderr.split())


def test_masks_apply_before_anything_is_written(add, home, tmp_path, monkeypatch):
    (tmp_path / "chat_masks.py").write_text('HIDE = "order 7|acme"')
    monkeypatch.setenv("HARNESS_MASK", f"{tmp_path / 'chat_masks.py'}:HIDE")
    add([line := chat(customer="acme", session_id="s1")])
    with pytest.raises(SetupError, match="masked"):
        Agent(ScriptedModel(["Yes."])).run("Sure?", after="last")
    monkeypatch.delenv("HARNESS_MASK")
    line["messages"].append({"role": "assistant", "content": "Bye."})
    assert "HARNESS_MASK" in add([line]).stderr
    [stored] = [path.read_text() for path in home.runs.glob("*.jsonl")]
    assert "order 7" not in stored and "acme" not in stored


@pytest.fixture
def refunds():
    made = []

    @tool
    def refund(order: int) -> str:
        """Refund an order."""
        made.append(order)
        return "Refunded again"

    return refund, made


def test_turns_keep_their_order_whatever_fraction_of_a_microsecond_it_began_at(add):
    times = [1_790_000_000 + number * 0.1000001 for number in range(60)]
    add([chat(started_at=time, session_id=f"s{time}") for time in times])
    assert rows("SELECT count(DISTINCT started_at), count(*) FILTER (run_id < after_run_id) FROM runs") == [(120, 0)]


@pytest.mark.parametrize("api", FORMATS)
def test_an_agent_forks_it_and_no_copied_tool_runs(add, refunds, api):
    add([chat(api, customer="acme")])
    agent = Agent(ScriptedModel(["It is refunded."]), tools=[refunds[0]], system="Be brief.")
    fork = agent.fork("last", at=2)
    assert (fork.output, refunds[1], len(fork.messages)) == ("It is refunded.", [], 6)
    assert "Refunded $5" in str(fork.messages[4])
    assert agent.replay(fork).output == fork.output


def test_it_forks_with_another_system_prompt_once_a_model_is_named(add, cli):
    add([chat()])
    assert "does not name its provider" in cli("fork", "last", "--at", "2", "--system", "Be brief.").stderr
    assert cli("fork", "last", "--at", "2", "--system", "Be brief.", "--model", "test").exit_code == 0
    assert "Be brief." in cli("show", "last", "--step", "2").stdout


def test_a_fork_is_refused_where_a_tool_could_run_twice(add, refunds):
    line = chat()
    del line["messages"][5]
    add([line])
    with pytest.raises(SetupError, match=r"no result of refund at 1\.1"):
        Agent(ScriptedModel(["Done."]), tools=[refunds[0]]).fork("last", at=2)


def test_it_goes_on_and_becomes_a_case_but_makes_no_strict_test(add, cli, home, tmp_path):
    add([chat(customer="acme", reward=0)], "--score", "reward")
    cli("cases", tmp_path / "cases.jsonl", "--score", "reward=false")
    assert json.loads((tmp_path / "cases.jsonl").read_text())["turns"] == ["Hi", "Refund order 7."]
    for words in (("replay", "last"), ("export", "last", "--vcr", tmp_path / "out.yaml")):
        assert "no exact requests" in " ".join(cli(*words).stderr.split())

    run = Agent(ScriptedModel(["Yes."])).run("Sure?", after="last")
    assert (len(run.messages), len(load_turns(run, home))) == (9, 3)
    assert rows("SELECT key, calls FROM cost_by('tag:customer')") == [("acme", 4)]
    assert "1 already here" in add([chat(customer="acme", reward=0)], "--score", "reward").stderr


def test_many_files_are_summed_up(cli, tmp_path):
    (folder := tmp_path / "chats").mkdir()
    for number in range(11):
        (folder / f"{number}.json").write_text(json.dumps(chat(number=number), indent=2))
    done = cli("import", folder)
    assert (done.stdout, "Imported 11 files with 33 model calls." in done.stderr) == ("", True)


def test_a_frozen_import_opens_whole_and_is_known_again(add, cli):
    """Never edit the frozen files."""
    cli("import", Path(__file__).parents[1] / "cassette" / "frozen" / "transcripts" / "chat.jsonl")
    run = harness.load("last")
    assert (run.output, run.steps, len(run.tool_calls), run.scores) == ("Nein.", 2, 1, {"reward": 1})
    call = {"id": "c1", "type": "function", "function": {"name": "price", "arguments": '{"n": 1}'}}
    said = [{"role": "user", "content": "Café – 5 €?"}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    assert "1 already here" in add([{"session_id": "s1", "messages": said}]).stderr
