import pytest

import harness
from harness.analysis.changes import FieldChange, request_change
from harness.analysis.diff import measures, verdict
from harness.analysis.transcript import steps
from harness.cassette.locate import locate
from harness.testing import Reply, call
from tests.analysis.sample import AUSTIN, NOWHERE, TAIPEI, agent, billed, get_weather, planner_run, reading_run, run


def aligned(diff):
    return [(pair.a and pair.a.at, pair.b and pair.b.at, [each.field for each in pair.changes]) for pair in diff.steps]


def test_ids_and_thinking_make_no_difference():
    a, b = (run(Reply(AUSTIN, thinking=thought), "A hat.") for thought in ("Hm.", "Let me see."))
    assert harness.diff(a, b).same
    assert harness.diff(planner_run(), planner_run()).same


def test_an_extra_step_leaves_the_later_ones_aligned():
    diff = harness.diff(run(AUSTIN, TAIPEI, "A hat."), run(AUSTIN, NOWHERE, TAIPEI, "A hat."))
    assert aligned(diff) == [("1", "1", []), (None, "2", ["call 1", "result 1"]), ("2", "3", []), ("3", "4", [])]
    assert verdict(diff) == "The runs part at step 2, which only B took."


def test_they_part_at_an_action_and_not_at_wording():
    diff = harness.diff(run(["I look.", AUSTIN], TAIPEI, "A hat."), run(["Looking.", AUSTIN], NOWHERE, "A hat."))
    assert (aligned(diff)[0], diff.parting.a.at) == (("1", "1", ["text"]), "2")


def test_they_may_part_inside_a_sub_agent():
    def plan(look):
        return run(call("scout", task="Go"), "A hat.", tools=[agent(look, "Done.", name="scout").as_tool()])

    assert verdict(harness.diff(plan(AUSTIN), plan(TAIPEI))) == "The runs part at step 1.1.1."


def test_each_changed_input_is_told_once():
    a = run(AUSTIN, "A hat.", system="Be brief.")
    b = run(AUSTIN, "A hat.", system="Be kind.", tools=[get_weather], prompt="And today?")
    diff = harness.diff(a, b)
    assert [each.field for each in diff.inputs] == ["prompt", "system", "tool read_page"]
    assert (diff.same, diff.parting) == (False, None)


def test_a_fork_parts_at_its_edited_result():
    parent = run(AUSTIN, TAIPEI, "A hat.")
    diff = harness.diff(parent, agent("Boots.").fork(parent, 3, results={"2.1": "Snow"}))
    assert diff.parting.changes == [FieldChange("result 1", "24 C, rain", "Snow")]
    assert diff.outcome == [FieldChange("answer", "A hat.", "Boots.")]


def test_a_fork_is_not_cheaper_for_what_it_copied():
    parent = run(billed(AUSTIN), billed("A hat."))
    rows = {name: rest for name, *rest in measures(harness.diff(parent, agent(billed("Boots.")).fork(parent, 2)))}
    assert (rows["cost"], rows["paid"]) == (["$0.0090", "$0.0090", ""], ["$0.0090", "$0.0045", ""])


def test_unknown_usage_is_not_zero_tokens():
    known, silent = run(billed(AUSTIN), billed("A hat.")), run(Reply(AUSTIN, usage={}), Reply("A hat.", usage={}))
    rows = {name: rest for name, *rest in measures(harness.diff(known, silent))}
    assert rows["input tokens"][1:] == rows["output tokens"][1:] == ["unknown", ""]
    partly = measures(harness.diff(known, run(billed(AUSTIN), Reply("A hat.", usage={}))))
    assert [(b.startswith("at least "), change) for name, _, b, change in partly if "tokens" in name] == [
        (True, "")
    ] * 2


def test_both_protocols_and_apis_compare_by_what_they_did():
    texts = '{"action": "get_weather", "args": {"city": "Austin"}}', '{"action": "final_answer", "answer": "A hat."}'
    assert harness.diff(run(AUSTIN, "A hat."), run(*texts, protocol="text", api="openai")).parting is None


def test_one_changed_word_of_a_long_paragraph_stands_out():
    before = " ".join(f"Rule {number} is good." for number in range(100))
    diff = FieldChange("system", before, before.replace("50 is good", "50 is bad")).diff
    assert diff.split("\n") == [" Rule 49 is good. ", "-Rule 50 is good. ", "+Rule 50 is bad. ", " Rule 51 is good. "]


def test_compaction_shows_as_rewritten_messages(home):
    known = steps(locate(reading_run(9, size=3000, context_window=6000).id, home)).values()
    for step in list(known)[1:]:
        change = request_change(step.previous.attempt.request, step.attempt.request)
        assert bool(change.removed) == any(note.startswith("Compaction") for note in step.notes)
        assert change.shared + len(change.added) == step.attempt.request.history.length
    assert any(step.notes for step in known)


def test_a_sub_agents_other_answer_is_traced_to_the_step_that_caused_it():
    def plan(look, answer):
        return run(call("scout", task="Go"), "A hat.", tools=[agent(look, answer, name="scout").as_tool()])

    diff = harness.diff(plan(AUSTIN, "Sunny."), plan(TAIPEI, "Rainy."))
    assert (aligned(diff)[0], diff.parting.a.at) == (("1", "1", ["result 1"]), "1.1.1")


def test_a_providers_own_tools_are_compared_without_their_ids():
    def search(query, url, call_id):
        use = {"type": "server_tool_use", "id": call_id, "name": "web_search", "input": {"query": query}}
        found = [{"type": "web_search_result", "url": url, "title": "Forecast", "encrypted_content": call_id}]
        return run([use, {"type": "web_search_tool_result", "tool_use_id": call_id, "content": found}, "A hat."])

    base = search("Austin", "https://a.example", "srv_1")
    assert harness.diff(base, search("Austin", "https://a.example", "srv_2")).same
    parting = harness.diff(base, search("Taipei", "https://b.example", "srv_3")).parting
    assert [each.field for each in parting.changes] == ["server call 1", "server result 1"]
    assert parting.b.action == "web_search(Taipei), says “A hat.”"


@pytest.mark.parametrize("api", ["openai", "openai-responses", "gemini"])
def test_formats_compare_by_what_they_did(api):
    a, b = (run([AUSTIN, TAIPEI], "A hat.", api=each, system="Be brief.") for each in ("anthropic", api))
    diff = harness.diff(a, b)
    assert diff.parting is None
    assert not {"system", "model"} & {each.field for each in diff.inputs}
