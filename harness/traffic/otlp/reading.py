"""One span or log record as facts: who it belongs to, what it used, and through `dialects` what was said."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec import structs

from harness.core.jsonio import Json, dumps
from harness.core.values import Failure, Tokens, ToolResult
from harness.formats.base import as_object
from harness.formats.usage import charge_of
from harness.providers.table import provider_at
from harness.traffic.otlp import dialects
from harness.traffic.otlp.decoding import OtlpEvent, OtlpSpan
from harness.traffic.otlp.facts import SpanFacts, combined
from harness.traffic.otlp.messages import decoded, first, first_text, text_of
from harness.traffic.requests import short_fields

SESSION, USER = "session", "user"  # the names of the tags
MAX_TAG_LENGTH = 200
MAX_ATTRIBUTE_LENGTH = 4000  # beyond it lies a framework's copy of the whole conversation, in span after span

_METADATA_PREFIXES = ("metadata.", "traceloop.association.properties.", "ai.telemetry.metadata.", "harness.tag.")
_NOT_TAGS = ("ls_", "lc_", "langgraph_", "checkpoint_", "eval.", "program.")  # LangChain's bookkeeping, and ours
_IDENTITIES = {  # each tag's attributes, and its keys in metadata
    SESSION: (("gen_ai.conversation.id", "session.id"), ("session_id", "sessionId", "thread_id", "conversation_id")),
    USER: (("user.id", "enduser.id"), ("user_id", "userId")),
}
_USAGE = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write_input_tokens", "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write", "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
}  # fmt: skip
_USAGE_PREFIXES = ("gen_ai.usage.", "llm.token_count.")
_PARAMS = ("model", "temperature", "top_p", "top_k", "max_tokens", "seed")
_PROVIDERS = {
    "gcp": "google", "gemini": "google", "vertex_ai": "google", "vertexai": "google", "az": "azure",
    "mistral_ai": "mistral", "mistralai": "mistral", "x_ai": "x-ai", "xai": "x-ai", "amazon-bedrock": "aws",
}  # fmt: skip


def read_span(span: OtlpSpan) -> SpanFacts:
    attributes, kind = span.attributes, dialects.kind_of(span.attributes)
    metadata, service = _metadata(span.resource) | _metadata(attributes), first_text(span.resource, "service.name")
    facts = SpanFacts(
        kind=kind,
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_span_id=span.parent_span_id,
        span_name=span.name,
        started=span.started,
        time=span.ended,
        failure=_failure(span),
        agent=first_text(attributes, "gen_ai.agent.name", "agent.name", "ai.telemetry.functionId")
        or first_text(metadata, "lc_agent_name"),
        service="" if service.startswith("unknown_service") else service,
        tags=_tags(span.resource | attributes, metadata),
    )
    if kind == "tool":
        return _with_tool(facts, span)
    if kind == "model":
        return _with_model(facts, span)
    if kind != "agent" and dialects.operation_of(attributes).startswith(("embedding", "doembed", "rerank")):
        facts.unread = "it is not a chat call"
    return structs.replace(facts, attributes=_kept(attributes))


def read_log(record: OtlpEvent) -> SpanFacts | None:
    """None for a record that says nothing of a model call."""
    if record.name not in (dialects.DETAILS_EVENT, dialects.CHOICE_EVENT, *dialects.MESSAGE_EVENTS):
        return None
    place = SpanFacts(kind="log", trace_id=record.trace_id, span_id=record.span_id, time=record.time)
    return combined([place, _stated(record.attributes), _content(dialects.gen_ai_event, record)])


def _with_model(facts: SpanFacts, span: OtlpSpan) -> SpanFacts:
    facts = combined([facts, _stated(span.attributes), *(_content(reader, span) for reader in dialects.READERS)])
    if facts.model or facts.params or facts.usage or facts.messages or facts.reply or facts.failure:
        return facts
    return structs.replace(
        facts, kind="", attributes=_kept(span.attributes), unread="it names no model, usage or message"
    )


def _content(reader: Callable[[Any], SpanFacts], source: OtlpSpan | OtlpEvent) -> SpanFacts:
    try:
        return reader(source)
    except ValueError:
        return SpanFacts(unread="its messages are cut off or malformed")


def _stated(attributes: Json) -> SpanFacts:
    """All about a model call but its content."""
    invocation = as_object(decoded(attributes.get("llm.invocation_parameters")))
    params = {name: attributes.get(f"gen_ai.request.{name}", invocation.get(name)) for name in _PARAMS}
    reason = decoded(first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    return SpanFacts(
        id=first_text(attributes, "gen_ai.response.id"),
        provider=_provider(attributes),
        model=first_text(attributes, "gen_ai.response.model", "llm.model_name"),
        params={name: value for name, value in params.items() if isinstance(value, str | int | float)},
        stop_reason=text_of(reason[0] if reason and isinstance(reason, list) else reason or None),
        usage=_usage(attributes),
    )


def _usage(attributes: Json) -> Tokens | None:
    counts = {name: first(attributes, *keys) for name, keys in _USAGE.items()}
    charge = charge_of({name: _as_number(count) for name, count in counts.items()}, None)
    tokens = Tokens(charge.input, charge.cache_read, charge.cache_write, charge.output)
    return None if tokens == Tokens() else tokens


def _as_number(count: Any) -> Any:
    return int(count) if isinstance(count, str) and count.isdecimal() and len(count) < 13 else count


def _provider(attributes: Json) -> str:
    """Instrumentors name the SDK's maker, so an address that we know says more."""
    host = first_text(attributes, "server.address")
    if "." in host and host.replace(".", "").replace("-", "").isalnum() and host.isascii():
        found = provider_at(f"https://{host}")
        if found != host:
            return found
    named = first_text(attributes, "gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
    maker = named.lower().partition(".")[0]
    return _PROVIDERS.get(maker, maker)


def _with_tool(facts: SpanFacts, span: OtlpSpan) -> SpanFacts:
    facts = combined([facts, dialects.tool_call(span)])
    if failure := facts.failure:
        raised = _exception(span).get("exception.stacktrace")
        output = facts.result.output if facts.result else failure.message
        facts.result = ToolResult(output, "exception" if raised else "tool_error", text_of(raised) or None)
    return facts


def _failure(span: OtlpSpan) -> Failure | None:
    if span.error is None and "error.type" not in span.attributes:
        return None
    exception = _exception(span)
    kind = first_text(span.attributes | exception, "error.type", "exception.type") or "error"
    return Failure(kind, span.error or first_text(exception, "exception.message") or kind)


def _exception(span: OtlpSpan) -> Json:
    return next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})


def _metadata(attributes: Json) -> Json:
    found = dict(as_object(decoded(attributes.get("metadata"))))
    for key, value in attributes.items():
        if key.startswith(_METADATA_PREFIXES):
            found[next(key.removeprefix(prefix) for prefix in _METADATA_PREFIXES if key.startswith(prefix))] = value
    return found


def _tags(attributes: Json, metadata: Json) -> dict[str, str]:
    own = {name: value for name, value in metadata.items() if not name.startswith(_NOT_TAGS)}
    tags = short_fields(own, MAX_TAG_LENGTH)
    for tag, (keys, metadata_keys) in _IDENTITIES.items():
        if value := text_of(first(attributes, *keys)) or text_of(first(metadata, *metadata_keys)):
            tags[tag] = value
    return tags


def _kept(attributes: Json) -> Json:
    """Without usage, which whoever adds up our spans would count twice."""
    return {key: _unless_long(value) for key, value in attributes.items() if not key.startswith(_USAGE_PREFIXES)}


def _unless_long(value: Any) -> Any:
    """Left out whole, since a cut could split what a mask would have hidden."""
    length = len(value if isinstance(value, str) else dumps(value) if isinstance(value, list | dict) else "")
    return value if length <= MAX_ATTRIBUTE_LENGTH else f"[{length:,} characters left out]"
