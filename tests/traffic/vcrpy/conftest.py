import json
from functools import cache
from pathlib import Path

import pytest

from harness.cassette.locate import captured_with, locate
from harness.core.home import Home
from harness.traffic.importing import Importer, files_under


@pytest.fixture
def interaction():
    """Makes one call in current vcrpy's shape."""

    def make(text="Hello", answer="Hi", messages=None):
        request = {"model": "claude-sonnet-4-5", "messages": messages or [{"role": "user", "content": text}]}
        reply = {
            "id": "msg_1",
            "model": "claude-sonnet-4-5",
            "content": [{"type": "text", "text": answer}] if isinstance(answer, str) else answer,
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }
        return {
            "request": {
                "method": "POST",
                "uri": "https://api.anthropic.com/v1/messages",
                "headers": {"x-api-key": ["0f0f0f0f-a-secret-0f0f0f0f"]},
                "body": json.dumps(request, ensure_ascii=False),
            },
            "response": {
                "status": {"code": 200, "message": "OK"},
                "headers": {"Date": ["Mon, 01 Dec 2025 10:00:00 GMT"]},
                "body": {"string": json.dumps(reply, ensure_ascii=False)},
            },
        }

    return make


@pytest.fixture(scope="session")
def imported(request, tmp_path_factory):
    """The runs of a corpus by file, each imported once: our own few, or other projects' where those are at hand."""

    @cache
    def runs(name):
        folder = Path(__file__).parent if name == "own" else request.getfixturevalue("traffic").with_name(name)
        importer = Importer(home := Home(tmp_path_factory.mktemp(name)))
        added = {file: importer.add(file) for file in files_under([folder / "cassettes"])}
        return {
            str(file.relative_to(folder / "cassettes")): captured_with(locate(added[file].run_ids[0], home))
            for file in added
        }

    return runs


@pytest.fixture(params=["own", "traffic", "traffic-2"])
def corpus(request, imported):
    return list(imported(request.param).values())
