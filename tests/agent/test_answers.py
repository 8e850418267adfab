import json
from datetime import date

import pytest
from pydantic import BaseModel

from harness import Divergence, SetupError, replay_run
from tests.scenes import events, outcome, replays, requests, scripted


class Outfit(BaseModel):
    top: str
    layers: int


@pytest.mark.parametrize("wrapped", ["{}", "```json\n{}\n```", "Here it is: {} Enjoy."])
def test_a_typed_answer_is_validated_after_feedback(wrapped):
    agent = scripted('{"top": "coat"}', wrapped.format('{"top": "coat", "layers": 2}'), output_type=Outfit)
    run = replays(agent, agent.run("Go"))

    assert run.output == agent.replay(run).output == Outfit(top="coat", layers=2)
    assert replay_run(run).output == {"top": "coat", "layers": 2}
    assert '"layers"' in requests(agent)[0]["system"]
    assert "layers: Field required" in requests(agent)[1]["messages"][-1]["content"]


@pytest.mark.parametrize(("kind", "said", "value"), [(list[int], "[1, 2]", [1, 2]), (bool, "false", False)])
def test_any_type_can_be_the_answer(kind, said, value):
    assert scripted(said, output_type=kind).run("Go").output == value


def test_a_check_sends_an_early_answer_back_and_is_not_run_in_a_replay():
    checked = []

    async def has_a_source(answer):
        checked.append(answer)
        return None if "http" in answer else "Cite a source."

    agent = scripted("Trust me.", "See http://a.invalid", check=has_a_source)
    run = replays(agent, agent.run("Go"))
    assert (run.output, len(checked)) == ("See http://a.invalid", 2)
    assert [each.feedback for each in events(run, "answer_judged")] == ["Cite a source.", None]


def test_three_rejections_in_a_row_stop_the_run():
    agent = scripted(lambda body: "No JSON here.", output_type=Outfit)
    run = replays(agent, agent.run("Go"))
    assert (outcome(run), run.steps, run.output) == (("stopped", "answer_rejected"), 3, None)


def test_a_check_that_returns_a_bool_is_a_mistake():
    with pytest.raises(SetupError, match="must return None to accept"):
        scripted("Done.", check=lambda answer: False).run("Go")


def test_an_answer_that_todays_validator_refuses_is_a_divergence():
    class Stricter(Outfit):
        def model_post_init(self, context):
            raise ValueError("too warm")

    run = scripted('{"top": "coat", "layers": 2}', output_type=Outfit).run("Go")
    with pytest.raises(Divergence, match=r"no longer fits the output type.*too warm"):
        scripted(output_type=Stricter).replay(run)


def test_an_answer_that_a_mask_spoils_stays_json_with_a_warning(caplog):
    class Person(BaseModel):
        born: date

    agent = scripted('{"born": "1990-01-02"}', output_type=Person, mask=[r"1990-\d\d"])
    assert agent.replay(agent.run("Go")).output == {"born": "«masked»-02"}
    assert "a mask spoils it" in caplog.text


def test_a_documented_model_may_allow_extra_fields():
    class Open(BaseModel, extra="allow"):
        """Anything goes."""

        top: str

    assert scripted('{"top": "coat", "hat": true}', output_type=Open).run("Go").output.hat is True


@pytest.mark.parametrize("opening", ["<think>", ""])
@pytest.mark.parametrize("protocol", ["native", "text"])
def test_a_draft_in_the_thinking_is_not_the_answer(protocol, opening):
    def said(urgent):
        answer = {"urgent": urgent}
        return json.dumps({"action": "final_answer", "answer": answer} if protocol == "text" else answer)

    reply = f"{opening}\n```json\n{said(True)}\n```\n</think>\n{said(False)}"
    agent = scripted(reply, api="openai", protocol=protocol, output_type=dict[str, bool])
    assert replays(agent, agent.run("Go")).output == {"urgent": False}


def test_a_plain_answer_comes_without_its_thinking():
    agent = scripted("<think>Hm.</think>\n\nParis.", api="openai")
    assert replays(agent, agent.run("Go")).output == "Paris."


DRAFT, FINAL = '```json\n{"top": "draft", "layers": 1}\n```', '{"top": "a </think> {b}", "layers": 2}'


@pytest.mark.parametrize(
    "reply",
    [
        f"Hm {DRAFT} so.</think> {FINAL}",
        f"Sure.\n<think>{DRAFT}</think>\n{FINAL}",
        f"<any-tag>{DRAFT}</any-tag>{FINAL}",
        f"First {DRAFT}, but better:\n```json\n{FINAL}\n```",
        f"```json\n{FINAL}\n```\nSee [1]",
        f'<seed:think>{DRAFT}</seed:think>{{"top": "coat", "layers": 2}} Enjoy!',
    ],
)
def test_a_draft_does_not_beat_the_answer(reply):
    agent = scripted(reply, output_type=Outfit)
    assert replays(agent, agent.run("Go")).output.layers == 2


def test_a_draft_does_not_stand_in_for_a_broken_answer():
    run = scripted(f'<reasoning>{DRAFT}</reasoning>{{"top": ', FINAL, output_type=Outfit).run("Go")
    assert (run.steps, run.output.layers) == (2, 2)
