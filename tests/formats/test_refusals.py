"""Requests that a provider would refuse. The scripted model refuses them too, so a run that completes sent none."""

import os

import pydantic
import pytest
from google.genai import types as google
from openai.types.responses import response_input_item_param as openai_items

from harness import Agent, ToolError, replay_run, tool
from harness.formats import FORMATS
from harness.providers import table
from harness.providers.quirks import adjustments_for
from harness.testing import ScriptedModel, call
from harness.testing.doubles import DOUBLES
from tests.scenes import echo

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aW1hZ2U="}}
SEARCH = {"googleSearch": {}}
PARTS = {"includeServerSideToolInvocations": True}
VALIDATED = {"functionCallingConfig": {"mode": "VALIDATED"}}


def completed(api, moves, **options):
    """The last request of a run that ends with an answer, and replays."""
    run = Agent(model := ScriptedModel([*moves, "Done."], api=api), **options).run("Go.")
    assert (run.detail, run.output, replay_run(run.id).output) == ("", "Done.", "Done.")
    return model.requests[-1]


def refused_as_stored(api, moves, **options):
    """Why the double would refuse the same history, had it not been fitted on its way out."""
    run = Agent(ScriptedModel([*moves, "Done."], api=api), **options).run("Go.")
    return " ".join(DOUBLES[api]().refusals(FORMATS[api].body({}, run.messages[:-1])))


@pytest.mark.parametrize(
    ("strict", "params", "expected"),
    [
        (False, {}, PARTS),
        (True, {}, PARTS | VALIDATED),
        (False, {"tool_config": {"function_calling_config": {"mode": "AUTO"}}}, PARTS | VALIDATED),
        (
            True,
            {"toolConfig": {"retrievalConfig": {"languageCode": "de"}}},
            PARTS | VALIDATED | {"retrievalConfig": {"languageCode": "de"}},
        ),
    ],
)
def test_gemini_is_told_that_its_own_tools_stand_beside_functions(strict, params, expected):
    tools = [tool(lambda: "", name="look", strict=strict)]
    request = completed("gemini", [], tools=[*tools, SEARCH], params=params)
    assert (request["toolConfig"], "tool_config" in request) == (expected, False)
    google.ToolConfig.model_validate(expected)


def test_the_double_refuses_them_without_that():
    run = Agent(ScriptedModel(["Done."], api="gemini"), tools=[echo, SEARCH], params={"toolConfig": None}).run("Go")
    assert "include_server_side_tool_invocations" in run.detail


@pytest.mark.parametrize(
    ("name", "on_vertex", "expected"),
    [("gemini-3-flash", False, PARTS), ("gemini-2.5-flash", False, None), ("gemini-3-flash", True, None)],
)
def test_vertex_and_older_models_do_not_get_that_option(name, on_vertex, expected):
    with (model := ScriptedModel(["Done."])).serve() as url:
        os.environ |= {"GOOGLE_API_KEY": "made-up", "GOOGLE_GEMINI_BASE_URL": url, "GOOGLE_VERTEX_BASE_URL": url}
        os.environ |= {"GOOGLE_GENAI_USE_VERTEXAI": str(on_vertex)}
        run = Agent(f"gemini:{name}", tools=[echo, SEARCH]).run("Go.")
    assert (run.output, model.requests[0].get("toolConfig")) == ("Done.", expected)


def test_gemini_calls_a_tool_whose_name_starts_with_a_digit():
    def call_the_first(body):
        name = body["tools"][0]["functionDeclarations"][0]["name"]
        return call(name) if len(body["contents"]) == 1 else str(body["contents"][1:]).count(name) * "Named."

    run = Agent(ScriptedModel(call_the_first, api="gemini"), tools=[tool(lambda: "123", name="2fa")]).run("Go.")
    assert (run.output, "'output': '123'" in str(run.messages)) == ("Named.Named.", True)


def test_a_history_for_gemini_does_not_start_with_a_call():
    wire = FORMATS["gemini"]
    history = Agent(ScriptedModel([call("echo", text="a"), "A."], api="gemini"), tools=[echo]).run("Go.").messages[1:]
    assert "after a user turn" in next(DOUBLES["gemini"]().refusals(wire.body({}, history)))
    assert Agent(ScriptedModel(["Done."], api="gemini")).run("And?", history=history).output == "Done."


@pytest.mark.parametrize("api", ["anthropic", "openai", "openai-responses"])
@pytest.mark.parametrize("name", ["multi_tool_use.parallel", "echo<|channel|>", "n" * 300])
def test_a_made_up_name_does_not_spoil_the_history(api, name):
    assert "There is no tool called" in str(completed(api, [call(name)], tools=[echo]))
    assert "does not match the pattern" in refused_as_stored(api, [call(name)], tools=[echo])


def test_claude_gets_no_blank_text_in_a_result():
    tools = [tool(lambda: [{"type": "text", "text": " "}, IMAGE], name="look")]
    assert completed("anthropic", [call("look")], tools=tools)["messages"][-1]["content"][0]["content"] == [IMAGE]
    assert "must not be empty" in refused_as_stored("anthropic", [call("look")], tools=tools)


def test_a_tool_that_claude_defines_is_declared_once():
    bash = {"type": "bash_20250124", "name": "bash"}
    tools = [tool(lambda command: f"Ran {command}.", name="bash")]
    request = completed("anthropic", [call("bash", command="ls")], tools=[*tools, bash])
    assert (request["tools"], "Ran ls." in str(request)) == ([bash], True)


def test_a_result_names_the_toolset_of_its_call():
    use = {"type": "tool_use", "id": "t1", "name": "echo", "input": {"text": "a"}, "toolset_name": "browser"}
    assert completed("anthropic", [use], tools=[echo])["messages"][-1]["content"][0]["toolset_name"] == "browser"
    assert "toolset_name" in refused_as_stored("anthropic", [use], tools=[echo])


def test_mistral_gets_no_user_message_straight_after_a_result():
    run = Agent(ScriptedModel([call("look"), "Done."], api="openai"), tools=[tool(lambda: [IMAGE], name="look")]).run(
        "Go"
    )
    body = FORMATS["openai"].body({}, run.messages[:-1], adjustments_for(table.MISTRAL, "openai", "m").quirks)
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "tool", "assistant", "user"]


# By the name of the tool: the fields of its call, and the SDK's type for the answer.
BUILT_IN = {
    "apply_patch": ({"operation": {"type": "delete_file", "path": "a"}}, openai_items.ApplyPatchCallOutput),
    "shell": ({"action": {"commands": ["ls"], "max_output_length": 99}}, openai_items.ShellCallOutput),
    "local_shell": ({"action": {"type": "exec", "command": ["ls"], "env": {}}}, openai_items.LocalShellCallOutput),
    "computer": ({"action": {"type": "screenshot"}}, openai_items.ComputerCallOutput),
    "custom": ({"name": "custom", "input": "1 + 1"}, openai_items.ResponseCustomToolCallOutputParam),
}


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("name", BUILT_IN)
def test_each_kind_of_call_gets_its_own_kind_of_output(name, fails):
    def work(operation=None, action=None, input=None):
        if fails:
            raise ToolError("No such file.")
        return [{"type": "text", "text": "It worked."}, IMAGE] if name == "computer" else "It worked."

    fields, output_type = BUILT_IN[name]
    item = {"type": "custom_tool_call" if name == "custom" else f"{name}_call", "id": "i", "call_id": "c"} | fields
    defined = {"type": name} | ({"name": name} if name == "custom" else {})
    options = {"tools": [tool(work, name=name), defined]}

    request = completed("openai-responses", [item], **options)

    output = request["input"][2]
    pydantic.TypeAdapter(output_type).validate_python(output)
    assert request["tools"] == [defined]
    assert ("No such file." if fails else "It worked.") in str(request["input"][2:])
    assert "No tool call found" in refused_as_stored("openai-responses", [item], **options)
    if name == "apply_patch":
        assert output["status"] == ("failed" if fails else "completed")
    if name == "shell":
        assert (output["output"][0]["outcome"]["exit_code"], output["max_output_length"]) == (fails, 99)
    if name == "computer":
        assert output["output"]["image_url"].endswith("aW1hZ2U=") != fails


def test_the_output_of_a_programs_call_goes_back_to_that_program():
    caller = {"type": "program", "caller_id": "p"}
    program = {"type": "program", "id": "i", "call_id": "p", "code": "echo()", "fingerprint": "f"}
    item = {"type": "function_call", "call_id": "c", "name": "echo", "arguments": '{"text": "a"}', "caller": caller}
    assert completed("openai-responses", [[program, item]], tools=[echo])["input"][-1]["caller"] == caller
    assert "'caller'" in refused_as_stored("openai-responses", [[program, item]], tools=[echo])
    assert "caller" not in str(completed("openai-responses", [item], tools=[echo])["input"])
