import asyncio
import base64
import os
import re
import threading

import pytest

import harness
from harness import Agent
from harness.cassette.mask.masker import MASKED, Masker
from harness.formats import FORMATS
from harness.testing import Fault, Reply, ScriptedModel, call
from tests.scenes import echo, replays, requests, results, scripted

KEY = "an-api-key-in-no-known-shape"


def everything_written(home):
    harness.connect().close()
    return b"".join(path.read_bytes() for path in home.root.rglob("*") if path.is_file())


def test_the_key_is_in_no_file_that_we_write_and_the_live_model_still_sees_it(home):
    def leak() -> str:
        raise ValueError(f"bad key {KEY}")

    model = ScriptedModel([Fault(429, f"{KEY} is busy"), [call("echo", text=KEY), call("leak")], f"It is {KEY}."])
    with model.serve() as url:
        os.environ |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}
        agent = Agent(tools=[echo, leak], system=KEY, params={"extra_headers": {"x-key": KEY}})
        run = agent.run(f"Use {KEY}", tags={"key": KEY})

    assert KEY.encode() not in everything_written(home)
    assert (run.output, model.requests[-1]["messages"][2]["content"][0]["content"]) == (f"It is {KEY}.", KEY)
    del os.environ["ANTHROPIC_API_KEY"]
    assert replays(agent, run) and agent.replay(run.id).output == f"It is {MASKED}."


def test_headers_that_a_user_adds_are_not_stored(home):
    with ScriptedModel(["Done."]).serve() as url:
        agent = Agent(base_url=url, params={"extra_headers": {"x-gateway-auth": "opensesame"}})
        replays(agent, agent.run("Go"))
    assert b"opensesame" not in everything_written(home)


def test_a_users_hook_applies_everywhere_and_its_replacements_replay(home):
    def hide(text):
        return text.replace("al@example.invalid", "[email]")

    agent = scripted(call("echo", text="al@example.invalid"), "Sent.", mask=[hide], system="For al@example.invalid")
    run = replays(agent, agent.run("Write to al@example.invalid"))
    assert (b"al@example" in everything_written(home), results(run)[0].output) == (False, "[email]")


@pytest.mark.parametrize("secret", ["sk-ant-api03-" + "a1" * 20, "AKIA" + "A" * 16, "ghp_" + "a" * 36])
def test_keys_of_known_shapes_are_masked(secret):
    assert Masker().text(f"key={secret};") == f"key={MASKED};"


def test_ordinary_text_and_short_secrets_are_left_alone(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "test")
    text = "a test of risk-assessment-for-the-whole-building"
    assert Masker().text(text) == text


def test_signatures_and_base64_are_never_touched():
    data = base64.b64encode(bytes(range(256))).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    agent = scripted(Reply(call("echo", text="x"), thinking="Hm."), "Done.", mask=[r"[0-9]"])
    text = replays(agent, agent.run(["Look", image])).cassette.read_text()
    assert data in text
    assert requests(agent)[1]["messages"][1]["content"][0]["signature"] in text


@pytest.mark.parametrize("api", FORMATS)
def test_a_mask_hides_a_number_in_a_tools_input_and_the_run_still_replays(api, home):
    def charge(card: int, cents: int) -> str:
        return "Charged."

    moves = call("charge", card=4111111111111111, cents=250), "Done."
    agent = scripted(*moves, api=api, tools=[charge], mask=[r"\d{16}"])
    run = replays(agent, agent.run("Go"))

    assert run.tool_calls[0].input == {"card": MASKED, "cents": 250}
    assert b"4111111111111111" not in everything_written(home)


async def test_a_slow_mask_holds_up_no_other_run():
    entered, other_ended, waited = threading.Event(), threading.Event(), []

    def slow(text):
        if text == "a long result":
            entered.set()
            waited.append(other_ended.wait(60))
        return text

    held = scripted(call("read"), "Done.", tools=[harness.tool(lambda: "a long result", name="read")], mask=[slow])
    task = asyncio.create_task(held.arun("Go"))
    await asyncio.to_thread(entered.wait, 60)
    await scripted("Done.").arun("Go")
    other_ended.set()

    assert ((await task).output, waited) == ("Done.", [True])


@pytest.mark.parametrize(
    "pattern",
    [r"(?<![\w.+-])[\w.+-]+@[\w.-]+", re.compile(r"^ORDER \d+$", re.I | re.M), re.compile(r"zo\w+", re.ASCII), r"\d*"],
)
def test_a_pattern_hides_the_same_in_a_long_text_as_in_a_short_one(pattern):
    line = "order 7\nzoë zoe@example.invalid\n"
    hidden = Masker([pattern]).text(line)
    assert MASKED in hidden and Masker([pattern]).text(line * 100) == hidden * 100


def test_masking_twice_changes_nothing_more():
    assert Masker([r"[a-z]+"]).text(f"Ann {MASKED}") == f"A{MASKED} {MASKED}"


def test_a_mask_sees_a_value_inside_json_as_a_whole_and_the_encoded_text_too():
    masker = Masker([r"^\d{3}-\d\d$", r'(?<="pin": ")\w+'])
    assert masker.text('{"ssn": "123-45", "pin": "x9"}') == f'{{"ssn": "{MASKED}", "pin": "{MASKED}"}}'


def test_the_opaque_fields_of_the_newer_formats_stay_even_if_they_look_like_a_key():
    blob = "x/sk-proj-" + "a1" * 20
    message = {"parts": [{"thoughtSignature": blob}, {"inlineData": {"mimeType": "image/png", "data": blob}}]}
    message["items"] = [{"type": "reasoning", "encrypted_content": blob}]
    assert Masker([r"\d"]).value(message) is message


def test_a_users_masks_leave_the_names_of_the_agent_and_the_model():
    model = ScriptedModel(["Done."], name="claude-sonnet-4@20250514")
    agent = Agent(model, name="desk 2", mask=[r"\S+@\S+", r"\d"])

    started, _, request, *_ = replays(agent, agent.run("Go")).events

    assert (started.agent, request.model) == ("desk 2", model.name)
