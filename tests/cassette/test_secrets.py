"""No secret in any file: one is planted wherever text can enter, in each encoding, and every file is searched."""

import html
import json
import os
import random
import string
from itertools import chain
from urllib.parse import quote, quote_plus

import pytest
from opentelemetry import trace
from pydantic import TypeAdapter, ValidationError

import harness
from harness import Agent, Context, ToolError, tool
from harness.agent.cutting import cut
from harness.cassette.mask.masker import MASKED, Masker
from harness.events import Unknown
from harness.formats import FORMATS
from harness.testing import Fault, Reply, ScriptedModel, call

KINDS = ("key", "password", "pem", "regex", "function")
CUSTOMER = r"\bcustomer \w+@corp\.invalid"

# What the user's masks are promised, and what only the built-in ones know.
DECODED = {
    "plain": lambda text: text,
    "after a newline, in JSON": lambda text: json.dumps({"env": f"A=1\n{text}"}),
    "in JSON in JSON": lambda text: json.dumps({"body": json.dumps([f"é\t{text}"])}),
    "in a URL": lambda text: "https://db.invalid/?a=" + quote(f"x={text}", safe=""),
    "in a form": lambda text: "a=" + quote_plus(f"x {text}"),
    "in Python's repr": lambda text: repr({"env": f"A=1\n{text}"}),
}
ESCAPED = {
    "in a URL in a URL": lambda text: quote(quote(f"={text}", safe=""), safe=""),
    "with lower-case escapes": lambda text: quote(text).replace("%2B", "%2b").replace("%3D", "%3d"),
    "in colour": lambda text: f"\x1b[32m{text}\x1b[0m",
}


def noise(rng, length):
    return "".join(rng.choices(string.ascii_letters + string.digits, k=length))


def plant(kind, rng):
    """A secret, and its parts that must be found nowhere."""
    parts = [noise(rng, 24) for _ in range(3)]
    secret = {
        "key": "sk-proj-" + "_".join(parts),
        "password": "{}\"'é &{}\\/+%{}".format(*parts),
        "pem": "-----BEGIN RSA PRIVATE KEY-----\n{}\n{}\n{}\n-----END RSA PRIVATE KEY-----".format(*parts),
        "regex": f"customer {''.join(parts)}@corp.invalid",
        "function": "name: {} {} {}".format(*parts),
    }[kind]
    if kind == "password":
        os.environ["DB_PASSWORD"] = secret
    masks = {"regex": [CUSTOMER], "function": [lambda text: text.replace(secret, "[name]")]}.get(kind, [])
    return secret, [part[start : start + 8] for part in parts for start in (0, 8, 16)], masks


def leaks(text, parts):
    return [part for part in parts if part in text]


@pytest.mark.parametrize("kind", KINDS)
def test_a_secret_is_hidden_in_each_encoding_and_wherever_a_cut_falls(kind):
    rng = random.Random(kind)
    secret, parts, masks = plant(kind, rng)
    encodings = DECODED | ({} if masks else ESCAPED) | ({"in HTML": html.escape} if kind == "password" else {})
    for name, encode in encodings.items():
        encoded = encode(secret)
        hidden = Masker(masks).text(encoded)
        assert not leaks(hidden, parts), name
        if "JSON" in name:
            json.loads(hidden)
        whole = f"{noise(rng, 60)} {encoded} {noise(rng, 60)} {encoded} {noise(rng, 12)}"
        for limit in rng.sample(range(80, len(whole)), 25):
            masker = Masker(masks)
            masker.before_cut(whole)
            stored = masker.text(f"Result of read:\n{cut(whole, limit)}")
            assert not leaks(stored, parts) and whole[:50] in stored, (name, limit)


@pytest.mark.parametrize("api", FORMATS)
def test_secrets_planted_wherever_text_enters_are_in_no_file(api, home):
    rng = random.Random(api)
    secrets, parts, masks = zip(*(plant(kind, rng) for kind in KINDS), strict=True)
    parts, masks = [*chain(*parts)], [*chain(*masks)]
    text = " ".join(encode(secret) for secret in secrets for encode in DECODED.values())

    @tool(description=text)
    def structured(ctx: Context, given: dict):
        with trace.get_tracer("mine").start_as_current_span(text, attributes={text: text}):
            return {"env": [f"A=1\n{secret}" for secret in secrets], text: ctx.recorded(text, lambda: text)}

    @tool(max_chars=200)
    def long(which: int):
        return f"{'.' * 120} {secrets[which]} {'.' * 300} {secrets[which]}"

    def fail(own: bool):
        raise ToolError(text, kind=secrets[0]) if own else KeyError(text)

    @tool(approval=True)
    def pay():
        return "Paid."

    helper = Agent(ScriptedModel([text], api=api), name="helper", system=text)
    calls = [call("structured", given={text: text}), call("fail", own=True), call("fail", own=False), call("pay")]
    calls += [call("helper", task=text), call(secrets[0]), *(call("long", which=n) for n in range(len(secrets)))]
    model = ScriptedModel([Fault(529, text), Reply(text, *calls, thinking=text), text, "Again."], api=api)
    tools = [structured, long, fail, pay, helper.as_tool()]
    agent = Agent(model, name=secrets[0], system=text, tools=tools, mask=masks, params={"metadata": {"user": text}})

    run = agent.run(text, tags={text: text}, approve=lambda call: text)
    again = agent.run("And?", after=run)
    harness.keep(again, "kept")
    harness.connect().close()

    assert (run.output, again.output) == (text, "Again.")
    assert not set(parts) - set(leaks(json.dumps(model.requests[-1]), parts))
    assert any(event.type == "span_recorded" for event in run.events)
    for path in filter(os.path.isfile, home.root.rglob("*")):
        assert not leaks(path.read_text(errors="replace"), parts), path
    assert agent.replay(run.id).status == "completed"


def test_an_event_from_a_later_release_is_masked_too():
    key = "sk-ant-" + "a1" * 20
    line = {"type": "later_1", "run_id": "a1", "time": 1.5, "status": key, "new": [{"note": "No. 7", key: key}]}

    masked = Masker([r"\d"]).event(Unknown(line)).line

    assert masked == line | {"status": MASKED, "new": [{"note": f"No. {MASKED}", MASKED: MASKED}]}


def test_a_pem_key_that_another_program_cut_is_hidden():
    assert Masker().text("… " + "MIIEvQ+/" * 8 + "\n-----END PRIVATE KEY-----\nDone.") == f"… {MASKED}\nDone."


@pytest.mark.parametrize(
    "text",
    [
        "https://news.invalid/sk-hynix-2026-earnings-call-notes",
        "SK-hynix and sk-Hynix-HBM3E-Q3-2026_Outlook",
        "a test of risk-assessment-for-the-whole-building-2026abcdef",
    ],
)
def test_words_are_no_key(text):
    assert Masker().text(text) == text


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("CACHE_KEY_PREFIX", "shop:production:v2:", False),
        ("TOKEN_ISSUER", "https://login.example.invalid", False),
        ("TOKEN_LIMIT_NOTICE", "You have used all your tokens", False),
        ("PASSWORD_RESET_SUBJECT", "Choose a new password", False),
        ("STRIPE_PUBLISHABLE_KEY", "pk_live_4eC39HqLyjWDarjtT1", False),
        ("MY_TOKEN", "short", False),
        ("DB_PASSWORD_STAGING", "correct-horse-battery-staple", True),
        ("PGPASSWORD", "correct-horse-battery-staple", True),
        ("SECRET_KEY_BASE", "4eC39HqLyjWDarjtT1", True),
        ("TOKEN_FOR_CI", "4eC39HqLyjWDarjtT1", True),
        ("github_token_2", "correct-horse-battery-staple", True),
    ],
)
def test_a_variable_is_hidden_if_it_holds_a_secret_and_not_if_it_only_tells_of_one(name, value, is_secret):
    os.environ[name] = value
    assert Masker().text(f"Use {value} today") == f"Use {MASKED if is_secret else value} today"


def test_a_secret_that_a_cut_split_stays_hidden_through_compaction_and_in_a_history_passed_by_hand(home):
    secret, parts, masks = plant("regex", random.Random(1))

    @tool(max_chars=3000)
    def read(page: int):
        return f"{page} " + f"{secret} " * 40

    def move(body):
        return call("read", page=len(model.requests)) if body.get("tools") and len(model.requests) < 6 else "Done."

    model = ScriptedModel(move)
    run = Agent(model, tools=[read], mask=masks, context_window=2500).run("Go")
    Agent(model, mask=masks).run("And?", history=run.messages)

    assert {"compacted", "run_ended"} <= {event.type for event in run.events}
    assert not leaks("".join(path.read_text() for path in home.root.rglob("*.jsonl")), parts)


def test_a_secret_is_hidden_in_csv_in_bytes_and_where_an_error_message_shortened_it():
    secret, key = 'Zq7"wé9Lm2Xc8Vb4Nr6Ty1Ui3Op5As0Df9Gh8Jk7Lz6Xw5Ce4Vr3Bt2', "sk-proj-" + "A1b2C3d4" * 8
    shortened = []
    for value in (secret, key):
        with pytest.raises(ValidationError) as raised:
            TypeAdapter(int).validate_python(value)
        shortened.append(str(raised.value))

    hidden = " ".join(
        map(Masker(secrets=[secret]).text, [secret.replace('"', '""'), repr(secret.encode()), *shortened])
    )

    assert [piece for piece in ("Lm2Xc8", "Vr3Bt2", "A1b2") if piece in hidden] == []


@pytest.mark.parametrize("path", ["/sk-hynix-hbm3e-q3-fy2026-earnings-notes", "/sk-telecom-iPhone17-launch-notes-2026"])
def test_words_with_digits_in_them_are_no_key(path):
    assert Masker().text(path) == path
