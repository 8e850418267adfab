"""What a service stores, made with a scripted model: who decided, a superseded call, masked names, and notes."""

import hashlib
import shutil
from pathlib import Path

import pytest

import harness
from harness import Agent, Divergence, Limits, tool
from harness.testing import ScriptedModel
from harness.toolbox import Memory

FROZEN = Path(__file__).parent / "frozen" / "service"
CASSETTE = FROZEN / "support.jsonl"
IDENTITY_KEY = "a made-up key for the frozen files"


@tool(approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"Refunded order {order}."


def support(moves=(), system="Today is 2026-12-26."):
    masks, limits = [r"\d{4}-\d\d-\d\d", r"\w+@example\.com"], Limits(daily_usd=5, daily_per="customer")
    return Agent(ScriptedModel(moves), name="support", system=system, tools=[refund], mask=masks, limits=limits)


def by_letters(texts):
    return [[text.count(letter) + 0.1 for letter in "aeiouz"] for text in texts]


@pytest.mark.parametrize(("name", "digest"), [("support.jsonl", "ac46745269a0"), ("notes.sqlite", "fd6bd58c41fb")])
def test_it_is_unchanged(name, digest):
    assert hashlib.sha256((FROZEN / name).read_bytes()).hexdigest().startswith(digest)


def test_each_turn_replays_and_only_what_its_mask_hid_may_differ():
    turns = [support(system="Today is 2027-01-01.").replay(f"{CASSETTE}#{number}") for number in (1, 2, 3)]
    assert [run.reason for run in turns] == ["superseded", "answered", "steps"]
    with pytest.raises(Divergence):
        support(system="Today is over.").replay(CASSETTE)


def test_its_masked_customer_and_its_decisions_are_found(cli, monkeypatch):
    monkeypatch.setenv("HARNESS_IDENTITY_KEY", IDENTITY_KEY)
    cli("import", CASSETTE)
    found = [cli("runs", "--tag", f"customer={name}@example.com", "--format", "csv").stdout for name in ("ann", "bob")]
    with harness.connect() as database:
        assert database.sql("SELECT who FROM events WHERE who IS NOT NULL").fetchall() == [("desk-1",)]
    assert [listing.count("«masked»") for listing in found] == [3, 0]


def test_its_notes_open(tmp_path):
    shutil.copy(FROZEN / "notes.sqlite", tmp_path)
    memory = Memory(tmp_path, per="user", embed=by_letters)
    assert [[note.text for note in memory.notes(name)] for name in ("ann", "bob")] == [["Likes pizza."], []]
