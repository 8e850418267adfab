"""Cassettes of our own loop in the newer formats, made with a scripted model. Add to them, and never edit one."""

import hashlib
from pathlib import Path

import pytest

from harness import Agent, ToolError, replay_run, tool
from harness.testing import ScriptedModel

FROZEN = Path(__file__).parents[1] / "cassette" / "frozen" / "formats"
DIGESTS = {"openai-responses": "bac4d2b43bce", "gemini": "5223cb9f243d"}


@tool
def read(page: int) -> str:
    """Read a page of the report."""
    if page > 2:
        raise ToolError("The report has two pages.")
    return f"Page {page} says that sales rose. " * 20


def reader(model):
    return Agent(model, name="reader", system="Be brief.", tools=[read])


@pytest.mark.parametrize("api", DIGESTS)
def test_it_is_unchanged_and_replays(api):
    path = FROZEN / f"{api}.jsonl"
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(DIGESTS[api])
    run = reader(ScriptedModel([], api=api)).replay(path)
    assert run.output == replay_run(path).output == "Sales rose."
    assert str(run.messages).count("sales rose") == 40
    assert path.read_text().count("sales rose") == 40  # each output is stored once
