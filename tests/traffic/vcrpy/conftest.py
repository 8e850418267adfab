import json
from pathlib import Path

import pytest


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


@pytest.fixture(params=["own", "traffic", "traffic-2"])
def corpus(request):
    """A folder of vcrpy files: our own few, or other projects' where those are at hand."""
    if request.param == "own":
        return Path(__file__).parent / "cassettes"
    return request.getfixturevalue("traffic").with_name(request.param) / "cassettes"
