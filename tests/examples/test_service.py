from dataclasses import replace

import httpx2
import pytest
from aiohttp.test_utils import TestClient, TestServer

import harness
from harness import Price
from harness.examples import service
from harness.testing import Reply, ScriptedModel, call

ANN, BOB, OPERATOR = {"X-Customer": "ann"}, {"X-Customer": "bob"}, {"X-Operator": "desk-1"}


def serving(script):
    return TestClient(
        TestServer(service.make_app(replace(service.agent, model=ScriptedModel(script), price=Price(1, 1))))
    )


async def post(client, path, who, **body):
    response = await client.post(path, json=body, headers=who)
    return response.status, await response.json() if response.content_type == "application/json" else None


async def test_a_refund_is_approved_once_rated_and_shipped_by_shutdown(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_SHIP_TO", str(tmp_path))
    async with serving([call("refund", order=7), "Done.", "You are welcome."]) as client:
        _, waiting = await post(client, "/runs", ANN, text="Refund order 7.")
        assert waiting["pending"] == [{"at": "1.1", "name": "refund", "input": {"order": 7}}]
        run = f"/runs/{waiting['run']}"

        first, retry = [await post(client, f"{run}/decisions", OPERATOR, at="1.1", approve=True) for _ in range(2)]
        assert (first[1]["answer"], retry[0]) == ("Done.", 409)
        assert "already approved by desk-1" in retry[1]["error"]
        assert await post(client, f"{run}/feedback", ANN, good=True) == (200, {"helpful": 1.0})
        _, thanked = await post(client, f"{run}/turns", ANN, text="Thanks.")

    [shipped] = tmp_path.glob(f"*/{waiting['run']}.jsonl")
    assert harness.load(shipped).output == thanked["answer"] == "You are welcome."


async def test_one_customer_cannot_use_up_anothers_budget():
    async with serving(lambda body: Reply("Hi.", usage={"input_tokens": 2_000_000, "output_tokens": 0})) as client:
        assert [(await post(client, "/runs", who, text="Hi"))[0] for who in (ANN, ANN, BOB)] == [200, 429, 200]


@pytest.mark.parametrize(
    ("action", "who", "body", "status"),
    [
        ("turns", BOB, {"text": "What did ann say?"}, 404),
        ("feedback", BOB, {"good": False}, 404),
        ("decisions", ANN, {"at": "1.1", "approve": True}, 401),
        ("decisions", OPERATOR, {"at": "1.1", "approve": "no"}, 400),
    ],
)
async def test_a_wrong_request_changes_nothing(action, who, body, status):
    async with serving([call("refund", order=7)]) as client:
        _, waiting = await post(client, "/runs", ANN, text="Refund order 7.")
        assert (await post(client, f"/runs/{waiting['run']}/{action}", who, **body))[0] == status
    run = harness.load("last")
    assert (run.status, run.scores) == ("waiting", {})


async def test_a_decision_that_took_effect_is_not_answered_as_a_refusal():
    async with serving(
        [Reply(call("refund", order=7), usage={"input_tokens": 2_000_000, "output_tokens": 0})]
    ) as client:
        _, waiting = await post(client, "/runs", ANN, text="Refund order 7.")
        status, reply = await post(client, f"/runs/{waiting['run']}/decisions", OPERATOR, at="1.1", approve=True)
    assert (status, reply["reason"], reply["pending"]) == (200, "daily_usd", [])


async def test_a_masked_conversation_goes_on_and_is_approved_by_id(home, monkeypatch):
    monkeypatch.setenv("HARNESS_SEAL_KEY", "k" * 32)
    ann, told = {"X-Customer": "c1"}, []

    def answer(body):
        told.append("ann@example.com" in str(body))
        return ["Hello.", call("refund", order=7), "Done."][len(told) - 1]

    async with serving(answer) as client:
        _, first = await post(client, "/runs", ann, text="I am ann@example.com")
        _, asked = await post(client, f"/runs/{first['run']}/turns", ann, text="Refund order 7")
        _, done = await post(client, f"/runs/{asked['run']}/decisions", {"X-Operator": "o1"}, at="1.1", approve=True)
        await post(client, f"/runs/{done['run']}/feedback", ann, good=True, comment="Mail ann@example.com")

    assert (done["answer"], told) == ("Done.", [True] * 3)
    assert not any(b"ann@" in path.read_bytes() for path in home.root.rglob("*") if path.is_file())


async def test_a_name_is_the_same_in_latin_1_and_in_utf_8():
    async with serving(["Hello.", "Hello again."]) as client:
        _, first = await post(client, "/runs", {"X-Customer": "Müller"}, text="Hi")
        async with httpx2.AsyncClient() as other:
            url, headers = (
                str(client.make_url(f"/runs/{first['run']}/turns")),
                {b"X-Customer": "Müller".encode("latin-1")},
            )
            assert (await other.post(url, headers=headers, json={"text": "Hi"})).status_code == 200


async def test_a_turn_that_is_refused_at_the_cap_leaves_an_approval_waiting():
    dear = Reply(call("refund", order=7), usage={"input_tokens": 1_500_000, "output_tokens": 0})
    async with serving([dear, Reply("Hi.", usage={"input_tokens": 1_000_000, "output_tokens": 0})]) as client:
        _, asked = await post(client, "/runs", {"X-Customer": "c1"}, text="Refund order 7")
        await post(client, "/runs", {"X-Customer": "c1"}, text="Hello")
        status, _ = await post(client, f"/runs/{asked['run']}/turns", {"X-Customer": "c1"}, text="Well?")
    assert (status, harness.load(asked["run"]).status) == (429, "waiting")
