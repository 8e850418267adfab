"""What events are called in OpenTelemetry's GenAI conventions. Names that those lack start with `harness.`."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from harness.core import address
from harness.core.jsonio import Json, dumps
from harness.core.values import Tokens
from harness.events import (
    AgentEnded,
    AgentStarted,
    Event,
    ModelFailed,
    ModelFinished,
    ModelReplied,
    ModelRequested,
    RunStarted,
    ToolFinished,
    ToolStarted,
)
from harness.formats import FORMATS, Format
from harness.formats.base import Part, as_text

SCOPE = "harness"  # of our tracer, meter and logger

AGENT_NAME = "gen_ai.agent.name"
USAGE_INCOMPLETE = "harness.usage_incomplete"
OPERATION = "gen_ai.operation.name"
ERROR_TYPE = "error.type"
TOKEN_TYPE = "gen_ai.token.type"
TOKEN_METRIC = "gen_ai.client.token.usage"
DURATION_METRIC = "gen_ai.client.operation.duration"
SCORE_EVENT = "gen_ai.evaluation.result"
METRIC_ATTRIBUTES = (
    OPERATION,
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "server.address",
    "server.port",
    ERROR_TYPE,
    USAGE_INCOMPLETE,
)

_PROVIDERS = {
    "aws": "aws.bedrock",
    "google": "gcp.vertex_ai",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}
_RESPONSES_FINISHES = {"completed": "stop", "max_output_tokens": "length"}
_MOMENT_FACTS = (
    "limit", "cause", "keep", "summarise", "tokens_before", "tokens_after", "approved", "who", "superseded_by", "kind",
    "name",
)  # fmt: skip


def of_run(run: RunStarted) -> Json:
    """What every span of a run carries."""
    return {"harness.run.id": run.run_id, "gen_ai.conversation.id": run.conversation_id or run.run_id}


def of_tags(tags: dict[str, str]) -> Json:
    return {f"harness.tag.{name}": value for name, value in tags.items()}


def of_agent(agent: AgentStarted) -> Json:
    attributes = {OPERATION: "invoke_agent", AGENT_NAME: agent.agent}
    if isinstance(agent, RunStarted):
        attributes |= of_tags(agent.tags)
        attributes |= _known({"harness.release": agent.release, "harness.parent_run.id": agent.parent_run_id})
    return attributes


def of_agent_end(end: AgentEnded, tokens: Tokens, cost_usd: float | None, unpriced_calls: int) -> Json:
    """Totals have names of their own, so that a backend which adds up gen_ai.usage counts each token once."""
    return _known(
        {
            "harness.status": end.status,
            "harness.reason": end.reason,
            "harness.total.input_tokens": None if tokens.input is None else tokens.all_input,
            "harness.total.output_tokens": tokens.output,
            "harness.total.cost_usd": cost_usd,
            "harness.total.unpriced_calls": unpriced_calls,
            ERROR_TYPE: None if end.status in ("completed", "waiting") else end.reason,
        }
    )


def of_request(request: ModelRequested) -> Json:
    is_gemini = (request.provider, request.api) == ("google", "gemini")  # the name for either of Google's two APIs
    return {
        OPERATION: "chat",
        "gen_ai.provider.name": "gcp.gen_ai" if is_gemini else _PROVIDERS.get(request.provider, request.provider),
        "harness.step": request.at,
        "harness.attempt": request.attempt,
        "harness.attempt.id": request.id,
        "harness.purpose": request.purpose,
        **_of_server(request.url or request.server),
    }


@lru_cache(maxsize=256)
def _of_server(url: str) -> Json:
    with suppress(ValueError):  # a mask may have hidden part of it
        if (parts := urlsplit(url)).hostname:
            return {
                "server.address": parts.hostname,
                "server.port": parts.port or (80 if parts.scheme == "http" else 443),
            }
    return {}


def of_params(request: ModelRequested) -> Json:
    settings = FORMATS[request.api].settings(request.params.value)
    asked = {"model": request.model, "stream": settings.stream} | settings.sampling
    return {f"gen_ai.request.{name}": value for name, value in asked.items()}


def of_response(request: ModelRequested, result: ModelFinished) -> Json:
    receipt = FORMATS[request.api].receipt(result.envelope)
    attributes: Json = {
        "gen_ai.response.model": result.model or None,
        "gen_ai.response.id": receipt.id or None,
        "gen_ai.response.time_to_first_chunk": result.ttft_ms and result.ttft_ms / 1e3,
    }
    if isinstance(result, ModelReplied) and result.stop_reason:
        attributes["gen_ai.response.finish_reasons"] = [_finish_reason(request, result)]
    if isinstance(result, ModelFailed):
        attributes[ERROR_TYPE] = result.failure.kind
    if not result.copied:
        tokens = result.tokens
        attributes |= {
            "gen_ai.usage.input_tokens": None if tokens.input is None else tokens.all_input,
            "gen_ai.usage.cache_read.input_tokens": tokens.cache_read,
            "gen_ai.usage.cache_write.input_tokens": tokens.cache_write,
            "gen_ai.usage.output_tokens": tokens.output,
            "gen_ai.usage.reasoning.output_tokens": receipt.thinking_tokens,
            "harness.cost_usd": result.cost_usd,
            "harness.cost_is_stated": result.cost_is_stated or None,
            USAGE_INCOMPLETE: result.usage_incomplete or None,
        }
    return _known(attributes)


def _finish_reason(request: ModelRequested, reply: ModelReplied) -> str | None:
    """The provider's own word. Responses has only a status, so it gets the conventions' words."""
    if request.api != "openai-responses" or not reply.stop_reason:
        return reply.stop_reason
    if reply.stop_reason == "completed" and any(part.call for part in FORMATS[request.api].parts(reply.message)):
        return "tool_call"
    return _RESPONSES_FINISHES.get(reply.stop_reason, reply.stop_reason)


def of_tool(start: ToolStarted) -> Json:
    return {
        OPERATION: "execute_tool",
        "gen_ai.tool.name": start.call.name,
        "gen_ai.tool.call.id": start.call.id,
        "gen_ai.tool.type": "function",
        "harness.step": address.step_of(start.at),
        "harness.attempt": start.attempt,
    }


def of_tool_end(finish: ToolFinished) -> Json:
    return _known({ERROR_TYPE: finish.result.error, "harness.tool.cut_from": finish.result.cut_from})


def of_moment(event: Event) -> Json:
    """For an event inside a span. Free text stays out, since it may quote the transcript."""
    facts = {f"harness.{fact}": getattr(event, fact, None) for fact in _MOMENT_FACTS}
    return _known({"harness.at": event.at} | facts) | of_tags(getattr(event, "tags", {}))


def of_score(name: str, value: float, passed: bool | None, comment: str, who: str | None, at: str | None) -> Json:
    return _known(
        {
            "gen_ai.evaluation.name": name,
            "gen_ai.evaluation.score.value": float(value),
            "gen_ai.evaluation.score.label": {True: "pass", False: "fail", None: None}[passed],
            "gen_ai.evaluation.explanation": comment or None,
            "harness.who": who or None,
            "harness.at": at or None,
        }
    )


def content(start: Event, end: Event | None) -> Json:
    """The transcript's part in a span, which is exported only on request."""
    attributes: Json = {}
    if isinstance(start, ToolStarted):
        attributes["gen_ai.tool.call.arguments"] = start.call.raw_input or dumps(start.call.input)
        if isinstance(end, ToolFinished):
            attributes["gen_ai.tool.call.result"] = as_text(end.result.output)
    elif isinstance(start, ModelRequested):
        wire_format = FORMATS[start.api]
        attributes["gen_ai.input.messages"] = dumps([_message(wire_format, each) for each in start.history.messages()])
        if system := wire_format.settings(start.params.value).system_text:
            attributes["gen_ai.system_instructions"] = dumps([{"type": "text", "content": system}])
        if isinstance(end, ModelReplied):
            reply = _message(wire_format, end.message) | {"finish_reason": _finish_reason(start, end)}
            attributes["gen_ai.output.messages"] = dumps([reply])
    elif isinstance(start, AgentStarted):
        attributes["gen_ai.input.messages"] = _text_message("user", as_text(start.prompt))
        if isinstance(end, AgentEnded) and end.output is not None:
            text = end.output if isinstance(end.output, str) else dumps(end.output)
            attributes["gen_ai.output.messages"] = _text_message("assistant", text)
    return attributes


def _text_message(role: str, text: str) -> str:
    return dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _message(wire_format: Format, message: Json) -> Json:
    return {"role": wire_format.role(message), "parts": [_part(part) for part in wire_format.parts(message)]}


def _part(part: Part) -> Json:
    if part.call:
        return {"type": "tool_call", "id": part.call.id, "name": part.call.name, "arguments": part.call.input}
    if part.result:
        return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
    return {"type": "reasoning" if part.kind == "thinking" else "text", "content": part.text}


def _known(attributes: Json) -> Json:
    return {name: value for name, value in attributes.items() if value is not None}
