import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core.values import Tokens
from harness.events import RunStarted
from harness.traffic.observed import build_conversations
from harness.traffic.otlp.assembly import import_traces
from harness.traffic.otlp.calls import SeenSpans
from harness.traffic.otlp.decoding import OtlpEvent, OtlpSpan, from_json
from harness.traffic.otlp.reading import read_span
from tests.traffic.otlp.samples import attempts, chat, conversations, log, said, span

ARGUMENTS = '{"parcel": "P7"}'
CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": ARGUMENTS}}
HISTORY = [
    {"role": "user", "content": "Where is P7?"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "In Leeds"},
]
CACHED = {"gen_ai.usage.cache_read.input_tokens": 60}
NEW_CONTENT = {
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.input.messages": [
        said("user", "Where is P7?"),
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "track", "arguments": ARGUMENTS}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "In Leeds"}]},
    ],
    "gen_ai.output.messages": [said("assistant", "Leeds.")],
}
OLD_EVENTS = [
    ("gen_ai.system.message", {"content": "Be brief."}),
    ("gen_ai.user.message", {"content": "Where is P7?"}),
    ("gen_ai.assistant.message", {"tool_calls": [CALL]}),
    ("gen_ai.tool.message", {"id": "c1", "content": "In Leeds"}),
    ("gen_ai.choice", {"index": 0, "finish_reason": "stop", "message": {"content": "Leeds."}}),
]
CONVERSE_EVENTS = [
    (f"gen_ai.{role}.message", {"content": json.dumps([block])})
    for role, block in [
        ("system", {"text": "Be brief."}),
        ("user", {"text": "Where is P7?"}),
        ("assistant", {"toolUse": {"toolUseId": "c1", "name": "track", "input": {"parcel": "P7"}}}),
        ("tool", {"toolResult": {"toolUseId": "c1", "content": [{"text": "In Leeds"}]}}),
    ]
] + [("gen_ai.choice", {"message": '[{"text": "Leeds."}]'})]
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.system": "openai",
    "llm.model_name": "gpt-4o",
    "llm.token_count.prompt": 100,
    "llm.token_count.completion": 10,
    "llm.token_count.prompt_details.cache_read": 60,
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be brief.",
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.contents.0.message_content.type": "text",
    "llm.input_messages.1.message.contents.0.message_content.text": "Where is P7?",
    "llm.input_messages.2.message.role": "assistant",
    "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "track",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
    "llm.input_messages.10.message.role": "tool",
    "llm.input_messages.10.message.tool_call_id": "c1",
    "llm.input_messages.10.message.content": "In Leeds",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "Leeds.",
}
OPENLLMETRY = {
    "llm.request.type": "chat",
    "gen_ai.system": "OpenAI",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.prompt_tokens": 100,
    "gen_ai.usage.completion_tokens": 10,
    "gen_ai.usage.cache_read_input_tokens": 60,
    "gen_ai.prompt.0.role": "system",
    "gen_ai.prompt.0.content": "Be brief.",
    "gen_ai.prompt.1.role": "user",
    "gen_ai.prompt.1.content": "Where is P7?",
    "gen_ai.prompt.2.role": "assistant",
    "gen_ai.prompt.2.tool_calls.0.id": "c1",
    "gen_ai.prompt.2.tool_calls.0.name": "track",
    "gen_ai.prompt.2.tool_calls.0.arguments": ARGUMENTS,
    "gen_ai.prompt.3.role": "tool",
    "gen_ai.prompt.3.tool_call_id": "c1",
    "gen_ai.prompt.3.content": "In Leeds",
    "gen_ai.completion.0.content": "Leeds.",
}
AI_SDK = {
    "gen_ai.operation.name": None,
    "ai.operationId": "ai.generateText.doGenerate",
    "gen_ai.provider.name": "openai.chat",
    "ai.usage.cachedInputTokens": 60,
    "ai.response.text": "Leeds.",
    "ai.prompt.messages": json.dumps(
        [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Where is P7?"}]},
            {
                "role": "assistant",
                "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "track", "input": {"parcel": "P7"}}],
            },
            {
                "role": "tool",
                "content": [
                    {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "In Leeds"}}
                ],
            },
        ]
    ),
}
DETAILS = "gen_ai.client.inference.operation.details"
SAMPLES = {
    "attributes": [span(1, chat(more=CACHED | NEW_CONTENT))],
    "a span's event": [span(1, chat(more=CACHED), events=[(DETAILS, NEW_CONTENT)])],
    "a log record": [log(1, DETAILS, NEW_CONTENT), span(1, chat(more=CACHED))],
    "old events": [span(1, chat(more=CACHED), events=OLD_EVENTS)],
    "old events in Bedrock's shape": [span(1, chat(more=CACHED), events=CONVERSE_EVENTS)],
    "old log records, after the span": [span(1, chat(more=CACHED)), *(log(1, *event) for event in OLD_EVENTS)],
    "OpenInference": [span(1, OPENINFERENCE)],
    "OpenLLMetry": [span(1, OPENLLMETRY)],
    "the AI SDK": [span(1, chat(more=AI_SDK))],
}


@pytest.mark.parametrize("dialect", SAMPLES)
def test_every_dialect_gives_the_same_call(dialect, home, saved):
    for item in SAMPLES[dialect]:
        assert not import_traces(home, saved(item), "", {}).warnings
    [[run]] = conversations(home)
    [attempt] = run.model_attempts
    assert attempt.request.history.messages() == HISTORY
    assert (run.specs[""].system, run.output, run.started.agent) == ("Be brief.", "Leeds.", "desk")
    assert run.tokens == Tokens(input=40, cache_read=60, output=10)
    assert run.cost_usd == pytest.approx((40 * 2.5 + 60 * 1.25 + 10 * 10) / 1e6)


def test_what_was_not_stated_is_unknown(home, saved):
    import_traces(home, saved(span(1, chat(tokens=(None, None)))), "", {})
    [[run]] = conversations(home)
    assert (run.tokens, run.cost_usd, run.started.lacks) == (Tokens(), None, ["requests", "content", "usage"])


def test_a_known_address_names_the_provider(home, saved):
    import_traces(home, saved(span(1, chat(more={"server.address": "api.groq.com"}))), "", {})
    assert [attempt.request.provider for attempt in attempts(home)] == ["groq"]


def test_user_session_and_metadata_become_tags(home, saved):
    metadata = {"plan": "gold", "seats": 3, "langgraph_step": 2, "eval.suite": "x", "notes": "n" * 999, "deep": {}}
    root = {"user.id": "ann", "metadata": json.dumps(metadata), "traceloop.association.properties.thread_id": "t1"}
    import_traces(home, saved(span(2, chat(), parent=1), span(1, root)), "billing", {"site": "uk"})
    [[run]] = conversations(home)
    assert run.started.agent == "billing"
    metadata = {"thread_id": "t1", "plan": "gold", "seats": "3", "site": "uk"}
    assert run.started.tags == {"user": "ann", "session": "t1"} | metadata


def test_failures_come_with_their_messages(home, saved):
    raised = [("exception", {"exception.type": "KeyError", "exception.stacktrace": "Traceback: KeyError"})]
    asks = {"role": "assistant", "tool_calls": [CALL]}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "track", "input.value": "P7"}
    spans = [
        span(1, chat([said("user", "Where?")], asks, more={"session.id": "s"})),
        span(2, tool, events=raised, error="KeyError: 'P7'"),
        span(
            3, chat([said("user", "Where?"), asks], tokens=(None, None), more={"error.type": "429"}), error="Slow down"
        ),
    ]
    import_traces(home, saved(*spans), "", {})
    [[run]] = conversations(home)
    [tool] = run.tool_attempts
    assert (tool.start.call.input, tool.finish.result.output) == ({"parcel": "P7"}, "KeyError: 'P7'")
    assert (tool.finish.result.traceback, run.status, run.detail) == ("Traceback: KeyError", "failed", "Slow down")


def test_a_model_span_that_cannot_be_read_is_reported_and_its_tokens_count(home, saved):
    cut = chat(more={"gen_ai.input.messages": '[{"role": "user", "par'})
    spans = [span(1, cut), span(2, {"gen_ai.operation.name": "chat"}), span(3, {"gen_ai.operation.name": "embeddings"})]
    imported = import_traces(home, saved(*spans), "", {})
    assert (imported.model_calls, imported.unread_calls, len(imported.warnings)) == (1, 3, 3)
    assert "Could not read 1 model span: its messages are cut off or malformed." in imported.warnings
    assert [attempt.tokens.output for attempt in attempts(home)] == [10]


WORDS = ["role", "type", "text", "content", "parts", "tool_calls", "function", "name", "id", "arguments"]
WORDS += ["tool_call", "tool", "assistant", "user", "image"]
KEYS = [*OPENINFERENCE, *OPENLLMETRY, *AI_SDK, *NEW_CONTENT, *chat(), "metadata", "server.address", "input.value"]
KEYS += ["output.value", "session.id", "llm.invocation_parameters", "gen_ai.tool.definitions", "error.type"]
LEAVES = st.sampled_from([None, True, -1, 2**62, 0.5, "", "[", '"', *WORDS])
VALUES = st.recursive(LEAVES, lambda each: st.lists(each) | st.dictionaries(st.sampled_from(WORDS), each), max_leaves=8)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES | VALUES.map(json.dumps)), VALUES)
def test_attributes_of_any_shape_make_a_run(home, attributes, body):
    events = [OtlpEvent(name, 1, {}, body) for name in ("gen_ai.choice", "gen_ai.tool.message")]
    kinds = [{"openinference.span.kind": "LLM", "llm.model_name": "m"}, {"openinference.span.kind": "TOOL"}]
    spans = [OtlpSpan("a" * 32, str(n) * 16, "", "", n, n, attributes | kinds[n], events) for n in range(2)]
    seen = SeenSpans([read_span(each) for each in spans])
    seen.links()
    assert len(build_conversations(seen.observed(), home, RunStarted("", ""))) == 1


@settings(max_examples=100)
@given(VALUES, st.sampled_from(["traceId", "kind", "attributes", "status", "startTimeUnixNano", "name", "events"]))
def test_json_of_any_shape_is_read_or_refused(value, key):
    for document in (value, {"resourceSpans": value}, {"resourceSpans": [{"scopeSpans": [{"spans": [{key: value}]}]}]}):
        with suppress(ValueError):
            assert from_json(json.dumps(document)).IsInitialized()
