"""What is kept of a span or a log record, in words that are the same for every dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import field, structs

from harness.core.jsonio import Json
from harness.core.values import Failure, Tokens, ToolCall, ToolResult, ToolSpec
from harness.events import Event

SpanKey = tuple[str, str]  # the ids of a trace and of a span in it

ANSWERS, QUOTES = "answers ", "quotes "  # a link between traces that starts with one joins only links with the other


class SpanFacts(Event):
    """An event, so that masks treat each field as they do its namesake in a cassette. `time` is the span's end.

    The inbox stores it: add to the fields, and never rename one. `run_id` is set for the span of a run in this home.
    """

    kind: Literal["", "model", "tool", "agent", "log"] = ""
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    span_name: str = ""
    started: float = 0.0
    failure: Failure | None = None
    attributes: Json = field(default_factory=dict)  # of a span that is no call
    unread: str = ""  # why a model span, or its content, could not be read

    agent: str = ""
    service: str = ""
    tags: dict[str, str] = field(default_factory=dict)

    id: str = ""  # of the response or the tool call
    attempt_id: str = ""  # where a run of ours in another home made the call
    provider: str = ""
    model: str = ""  # that answered
    params: Json = field(default_factory=dict)  # with the model that was asked for
    system: str = ""
    tools: list[ToolSpec] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    reply: Json | None = None
    stop_reason: str = ""
    usage: Tokens | None = None
    call: ToolCall | None = None
    result: ToolResult | None = None

    name: str = ""  # that the user gave to its run
    source: str | None = None
    masks: list[str] = field(default_factory=list)


_NOTHING = SpanFacts()


def combined(views: Sequence[SpanFacts]) -> SpanFacts:
    """Each fact from the first view that states it."""
    whole, *others = views
    for view in (view for view in others if view != _NOTHING):
        missing = {name: value for name, value in structs.asdict(view).items() if value and not getattr(whole, name)}
        whole = structs.replace(whole, **missing | {"tags": view.tags | whole.tags})
    return whole
