import json

import pytest

from tests.formats.reading import events, read
from tests.formats.samples import gemini


@pytest.mark.parametrize(
    "message",
    [
        gemini.TOO_LONG,
        "Unable to submit request because the input token count is 9 but model only supports up to 8.",
        "This model's maximum prompt length is 8 but the request contains 9 tokens.",
        "Please reduce the length of the messages or completion.",
        "Input tokens exceed the configured limit of 8 tokens.",
        "Prompt contains 9 tokens, too large for model with 8 maximum context length",
    ],
)
def test_overflows_are_known_by_their_wording(message):
    assert read("openai", [{"error": {"code": 400, "message": message}}], 400).failure.overflow


def test_a_rate_limit_that_speaks_of_tokens_is_no_overflow():
    error = {"error": {"code": 429, "message": "The input token count exceeds your quota."}}
    for failure in (read("gemini", error, 429).failure, read("gemini", events(error)).failure):
        assert (failure.overflow, failure.retryable) == (False, True)


@pytest.mark.parametrize(
    "raw", [json.dumps(gemini.OVERFLOW), json.dumps([gemini.OVERFLOW]), gemini.OVERFLOW, gemini.TOO_LONG]
)
def test_openrouter_keeps_the_cause_in_its_metadata(raw):
    error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}
    failure = read("openai", {"error": error}, 400).failure
    assert (failure.overflow, failure.message) == (True, f"Provider returned error: {gemini.TOO_LONG}")


@pytest.mark.parametrize(
    ("more", "retryable"),
    [
        ({}, True),
        ({"details": {"error_code": "enforced_spend_limit_reached"}}, False),
        ({"details": {"error_code": "contract_spend_limit_reached"}}, False),
        ({"code": "insufficient_quota"}, False),
    ],
)
def test_a_429_is_tried_again_unless_the_money_has_run_out(more, retryable):
    failure = read("anthropic", {"error": {"type": "rate_limit_error", "message": "No."} | more}, 429).failure
    assert (failure.kind, failure.retryable) == ("rate_limit_error", retryable)


@pytest.mark.parametrize(
    ("code", "retryable"), [("server_error", True), ("invalid_prompt", False), ("bio_policy", False)]
)
def test_a_failed_response_is_tried_again_by_its_code(code, retryable):
    error = {"code": code, "message": "No."}
    for body in ({"status": "failed", "output": [], "error": error}, events({"type": "error"} | error)):
        failure = read("openai-responses", body).failure
        assert (failure.kind, failure.retryable) == (code, retryable)


def test_a_long_page_of_error_is_cut_between_words():
    assert read("openai", "word " * 399 + "sk-0123456789" * 9, 502).failure.message.endswith("word …")
