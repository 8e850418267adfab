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


@pytest.mark.parametrize(
    ("detail", "retryable"),
    [
        ({"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel-FreeTier"}]}, True),
        ({"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}, False),
        ({"metadata": {"quota_limit": "GenerateRequestsPerDay"}}, False),
    ],
)
def test_googles_quota_for_a_day_is_not_waited_for(detail, retryable):
    error = {"error": {"code": 429, "message": "Please retry in 36s.", "details": [detail, {"retryDelay": "36s"}]}}
    for result in (read("gemini", error, 429), read("gemini", events(error)), read("openai", [error], 429)):
        assert (result.failure.retryable, "GenerateRequestsPer" in result.failure.message) == (retryable, True)


@pytest.mark.parametrize(
    ("message", "retryable"),
    [
        ("Rate limit reached on tokens per min (TPM). Please try again in 2s.", True),
        ("Rate limit reached on requests per day (RPD). Please try again in 8.64s.", True),
        ("Rate limit reached on tokens per day (TPD). Please try again in 8m24s.", False),
        ("Rate limit exceeded: free-models-per-day.", False),
        ("Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000.", False),
        ("Quota exceeded for metric: requests, limit: 0, model: m", False),
        ("Your prepayment credits are depleted.", False),
    ],
)
def test_a_rate_limit_is_tried_again_only_if_a_short_wait_lifts_it(message, retryable):
    assert read("openai", {"error": {"message": message}}, 429).failure.retryable == retryable


def test_a_call_that_groq_could_not_parse_is_tried_again():
    error = {"message": "Failed to call a function.", "type": "invalid_request_error", "code": "tool_use_failed"}
    assert read("openai", {"error": error}, 400).failure.retryable
