import anthropic
import openai
import pytest

from harness.testing import Reply, ScriptedModel, call

ASK = {"role": "user", "content": "Go"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "t", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "x"}


@pytest.fixture(scope="module")
def url():
    with ScriptedModel(lambda body: Reply("Hi.", call("t", n=1), thinking="Hm.")).serve() as served:
        yield served


@pytest.fixture(scope="module")
def create(url):
    with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0) as client:
        yield lambda *messages, **more: client.messages.create(model="m", max_tokens=9, messages=messages, **more)


@pytest.mark.parametrize(
    ("messages", "why"),
    [
        ([ASK, USE, ASK], "without tool_result"),
        ([ASK, USE], "without tool_result"),
        ([{"role": "user", "content": [RESULT]}], "unexpected tool_use_id"),
        ([ASK, USE, {"role": "user", "content": [RESULT, RESULT]}], "unexpected tool_use_id"),
        ([ASK, USE, {"role": "user", "content": [{"type": "text", "text": "x"}, RESULT]}], "must come before"),
        ([ASK, {"role": "assistant", "content": []}, ASK], "must not be empty"),
    ],
)
def test_it_refuses_malformed_histories(create, messages, why):
    with pytest.raises(anthropic.BadRequestError, match=why):
        create(*messages)


def test_thinking_must_come_back_as_it_was_and_after_the_same_prefix(create):
    blocks = [block.to_dict() for block in create(ASK).content]
    answer = {"role": "user", "content": [RESULT | {"tool_use_id": blocks[2]["id"]}]}
    reply, altered = (
        {"role": "assistant", "content": [blocks[0] | change, *blocks[1:]]} for change in ({}, {"thinking": "Ha."})
    )

    assert create(ASK, reply, answer).stop_reason == "tool_use"
    for messages, more in [
        ((ASK, altered), {}),
        ((ASK | {"content": "Stop"}, reply), {}),
        ((ASK, reply), {"system": "s"}),
    ]:
        with pytest.raises(anthropic.BadRequestError, match="invalid signature"):
            create(*messages, answer, **more)


def test_both_sdks_read_its_streams(url):
    with anthropic.Anthropic(base_url=url, api_key="k").messages.stream(
        model="m", max_tokens=9, messages=[ASK]
    ) as stream:
        assert stream.get_final_message().content[2].input == {"n": 1}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k").chat.completions.stream(model="m", messages=[ASK]) as stream:
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments == '{"n": 1}'
