import pytest

import harness
from harness.analysis.tool_errors import is_text_error
from harness.core.values import ToolResult
from harness.testing import call
from tests.analysis.sample import agent


@pytest.mark.parametrize(
    "output",
    [
        "Error: no such user",
        "\n ERROR 404: not found",
        "error",
        "Error executing tool lookup: timed out",
        "An error occurred while running the tool. Please try again.",
        "ValueError: bad date",
        "requests.exceptions.ConnectionError: refused",
        "Traceback (most recent call last):\n  File",
        "Failed to connect to the database",
        '{"error": "no such user"}',
        '{"Error": {"code": 404}}',
        '{"success": false, "message": "Declined"}',
        '{"status": "error", "message": "Declined"}',
        '{"errors": [{"message": "Bad field"}], "data": null}',
        [{"type": "text", "text": "Error: no such user"}],
    ],
)
def test_a_result_that_reads_like_an_error(output):
    assert is_text_error(ToolResult(output))
    assert not is_text_error(ToolResult(output, error="tool_error"))


@pytest.mark.parametrize(
    "output",
    [
        "",
        "No errors found.",
        "Errors: 0",
        "Error handling in Python: a guide",
        "Error-free since May",
        "The log says:\nError: disk full",
        '{"error": null, "result": 3}',
        '{"errors": [], "ok": true}',
        '{"errors": 3, "warnings": 12, "files": 40}',
        '{"payment": 7, "status": "failed"}',
        '{"job": {"error": "disk full"}}',
        '[{"error": "disk full"}]',
        '{"error": "cut',
    ],
)
def test_a_result_that_only_speaks_of_errors(output):
    assert not is_text_error(ToolResult(output))


def test_why_shows_them_apart_and_the_model_gets_the_text_unflagged():
    def find_user(name: str) -> str:
        """Find a user."""
        return "Ann, 34" if name == "ann" else "Error: no such user"

    wrong, right = call("find_user", name="Ann"), call("find_user", name="ann")
    clerk = agent(wrong, "She is 30.", tools=[find_user])
    [finding] = harness.why(clerk.run("How old is Ann?")).findings
    assert (finding.severity, finding.cause, finding.subject) == ("warning", "tool_text_error", "find_user")
    assert finding.summary == "find_user returned what reads like an error once: Error: no such user"
    assert "is_error" not in clerk.model.requests[-1]["messages"][-1]["content"][0]

    recovered = harness.why(agent(wrong, right, "She is 34.", tools=[find_user]).run("How old is Ann?"))
    assert (recovered.healthy, recovered.findings[0].cause) == (True, "tool_text_error")
