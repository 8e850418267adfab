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
        ([ASK, *[USE, {"role": "user", "content": [RESULT]}] * 2], "must be unique"),
        ([ASK, {"role": "assistant", "content": [USE["content"][0] | {"id": "a.b"}]}], "should match pattern"),
        ([ASK, USE, {"role": "user", "content": [RESULT | {"content": "", "is_error": True}]}], "cannot be empty"),
        ([ASK | {"content": [{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}] * 5}], "Found 5"),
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


def test_the_openai_sdk_reads_its_responses_and_goes_on_from_them(url):
    responses = openai.OpenAI(base_url=f"{url}/v1", api_key="k").responses
    with responses.stream(model="m", input="Go") as stream:
        deltas = [event.delta for event in stream if event.type.endswith(".delta")]
        first = stream.get_final_response()
    assert (deltas, first.output_text) == (["Hm.", "Hi.", '{"n": 1}'], "Hi.")
    openai.types.responses.Response.model_validate(responses.create(model="m", input="Go").to_dict())

    thought, said, asked = (item.to_dict() for item in responses.create(model="m", input="Go").output)
    answer = {"type": "function_call_output", "call_id": asked["call_id"], "output": "x"}
    held = [answer | {"call_id": first.output[2].call_id}]
    assert responses.create(model="m", previous_response_id=first.id, input=held).output_text == "Hi."
    for more, why in [
        ({"input": [ASK, thought, said, asked]}, "No tool output found"),
        ({"input": [ASK, answer]}, "No tool call found"),
        ({"input": [ASK, said, asked, answer]}, "without its required 'reasoning' item"),
        ({"input": [ASK, thought, ASK]}, "without its required following item"),
        ({"input": [ASK, thought | {"encrypted_content": "x"}, said]}, "could not be verified"),
        ({"input": [ASK, thought | {"encrypted_content": None}, said], "store": False}, "not persisted"),
        ({"input": [ASK | {"content": [{"type": "text", "text": "Go"}]}]}, "Supported values"),
        ({"input": "Go", "previous_response_id": first.id}, "No tool output found"),
        ({"input": "Go", "previous_response_id": "resp_0"}, "not found"),
    ]:
        with pytest.raises(openai.BadRequestError, match=why):
            responses.create(model="m", **more)


def test_googles_sdk_reads_its_replies_and_errors(url):
    genai = pytest.importorskip("google.genai")
    client = genai.Client(api_key="k", http_options={"base_url": url})
    chunks = client.models.generate_content_stream(model="m", contents="Go")
    thought, said, asked = (part for chunk in chunks for part in chunk.parts)
    assert (thought.thought, said.text, asked.function_call.args, asked.function_call.id) == (
        True,
        "Hi.",
        {"n": 1},
        None,
    )

    def send(part, *after):
        return client.models.generate_content(model="m", contents=["Go", {"role": "model", "parts": [part]}, *after])

    answer = {"role": "user", "parts": [{"function_response": {"name": "t", "response": {}}}]}
    assert send(asked, answer).model_version == "m"
    for given, why in [
        ((asked, "So?"), "number of function response parts"),
        ((asked.model_copy(update={"thought_signature": None}), answer), "missing a thought_signature"),
        ((asked.model_copy(update={"thought_signature": b"x"}), answer), "Corrupted thought signature"),
    ]:
        with pytest.raises(genai.errors.ClientError, match=f"400 INVALID_ARGUMENT.*{why}"):
            send(*given)
