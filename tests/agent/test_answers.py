import pytest
from pydantic import BaseModel

from harness import SetupError, replay_run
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
