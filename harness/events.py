"""The vocabulary that everything shares: a run is a sequence of these events.

A cassette stores all but the `Transient` ones, a line each. Names and fields are therefore part of its format:
add to them, and never rename or remove.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert

from harness.core.history import EMPTY, History, Shared
from harness.core.jsonio import Json
from harness.core.values import (
    AgentSpec,
    Api,
    Charge,
    Content,
    Failure,
    Limits,
    Status,
    Tokens,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from harness.formats import FORMATS
from harness.formats.request import Quirks

Address = Annotated[str, Meta(pattern=r"\A([0-9]{1,9}(\.[0-9]{1,9})*)?\Z")]
RunId = Annotated[str, Meta(pattern=r"\A[0-9A-Za-z_-]{0,64}\Z")]  # it becomes a file name
Time = Annotated[float, Meta(ge=0, lt=1e11)]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, tag=_snake_case):
    at: Address = ""  # see harness.core.address
    copied: bool = False  # taken from another run by a fork, so not spent again
    masked: bool = False  # something in it was hidden before it was stored
    hidden: list[str] = []  # for each masked text, which masks hid its places; see cassette/mask/places.py
    run_id: RunId = ""
    time: Time = 0.0  # Unix seconds

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


Sink = Callable[[Event], None]

# The kinds of tool error with which a call ends before the tool's code has run.
NEVER_RAN = frozenset({"denied", "unknown_tool", "invalid_input", "masked_input", "cut_off"})


# Runs and agents


class AgentStarted(Event):
    """A sub-agent began."""

    agent: str
    prompt: Content
    span_id: str = ""


class RunStarted(AgentStarted):
    history: History = EMPTY  # what came before the prompt
    tags: dict[str, str] = {}
    origin: Literal["live", "proxy", "import", "test"] = "live"
    foreign: bool = False  # another program's traffic, which our loop cannot drive
    conversation_id: str = ""
    release: str | None = None
    source: str | None = None  # the imported file
    parent_run_id: str | None = None  # what it was forked from
    forked_at: str | None = None
    outer_run_id: str | None = None  # the run whose tool started this one
    untried: bool = False  # a change was accepted into it that no live model has seen
    trace_id: str = ""
    parent_span_id: str | None = None
    sampled: bool = True  # False if a sampler dropped its trace, to which a resume must then add no spans
    after_run_id: str | None = None  # the turn that this one continues
    defined_at: str | None = None  # where the agent was defined, as file.py:name or module:name; only ever shown
    rerouted: dict[str, str] = {}  # the model and base URL that were put in place of that agent's; only ever shown
    had_deps: bool = False
    limits: Json | None = None  # the fields of Limits that were given for this run only; likewise `model`
    model: str | None = None
    had_model_object: bool = False  # `model` is then only that object's name, and leads nowhere
    masks: list[str] = []  # keyed digests of the user's masks that it was stored through
    sandbox: str = ""  # the trial or fork that it belongs to, which has notes of its own
    capture_id: RunId = ""  # the first of the runs that one program's execution or one vcrpy file gave
    lacks: list[str] = []  # what its source left out: "requests" as they were sent, "content", "usage" or "times"


class RunResumed(Event):
    limits: Limits
    span_id: str = ""


class AgentConfigured(Event, dict=True):
    setup: Shared

    @cached_property
    def spec(self) -> AgentSpec:
        return convert(self.setup.value, AgentSpec)


class AgentEnded(Event):
    """A sub-agent gave its answer or gave up."""

    status: Status
    reason: str
    detail: str = ""
    output: Any = None


class RunEnded(AgentEnded):
    history: History = EMPTY  # ready to be continued: every tool call has its result
    abrupt: bool = False  # ended from outside the loop, so a replay ends where the recording does


# Model calls


class ModelRequested(Event):
    """One attempt is about to be sent."""

    id: str
    api: Api
    provider: str
    params: Shared  # all but the history
    history: History
    protocol: Literal["native", "text"] = "native"
    purpose: Literal["turn", "summary"] = "turn"
    slot: int = 0  # how many other requests this step made before
    attempt: int = 1
    url: str | None = None  # of foreign traffic
    cache_marks: list[tuple[list[int], Any]] = []  # lifted out of a foreign history: message and block numbers, value
    thread: Json | None = None  # of foreign traffic: what was "sent", and the "messages" and "params" the server held
    sequence: int = 0  # of foreign traffic: how many requests of its capture came before it
    span_id: str = ""
    parent_span_id: str | None = None  # of a trace's call, where that is not the run's span
    loop_version: int = 0  # see cassette/loop_versions.py
    quirks: Quirks | None = None  # of the provider, to which our own requests are fitted on their way out
    server: str = ""  # the scheme, host and port that our own request went to

    @property
    def model(self) -> str:
        return str(self.params.value.get("model") or "")

    def body(self) -> Json:
        """The request as it was sent."""
        return FORMATS[self.api].body(self.params.value, self.history.messages(), self.quirks)


class ModelFinished(Event, kw_only=True):
    """The provider's response, whole or as far as it came: `message`, and the `envelope` around it."""

    message: Json = {}
    envelope: Json = {}
    model: str = ""
    charges: list[Charge] = []
    cost_usd: float | None = None
    streamed: bool = False
    ttft_ms: float | None = None
    headers: dict[str, str] = {}
    id: str  # of the request

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(self.charges)

    @property
    def cost_is_stated(self) -> bool:
        """The cost is the provider's own figure."""
        return any(charge.stated_usd is not None for charge in self.charges)

    @property
    def usage_incomplete(self) -> bool:
        """The stream ended before its final count, so `tokens` and `cost_usd` are only what is known to be spent."""
        return isinstance(self, ModelFailed) and self.streamed and self.failure.billed


class ModelReplied(ModelFinished):
    stop_reason: str | None


class ModelFailed(ModelFinished):
    failure: Failure
    retry_in: float | None = None  # seconds, if another attempt follows


# Tool calls


class ApprovalAsked(Event):
    call: ToolCall


class ApprovalDecided(Event):
    approved: bool
    note: str = ""
    who: str | None = None
    superseded_by: str | None = None  # nobody decided: the conversation went on with this run


class ToolStarted(Event):
    call: ToolCall
    id: str
    attempt: int = 1
    span_id: str = ""
    parent_span_id: str | None = None  # of a trace's call, where that is not the run's span


class ToolFinished(Event):
    result: ToolResult
    id: str  # of the start
    retry_in: float | None = None
    edited: bool = False  # by a fork


class FunctionCalled(Event):
    """A call that another program reported from a wrapper, with what a replay gives back for it. It ended at `time`.

    `at` is the tool call that shows it, if one does.
    """

    name: str
    input: Any
    wrapper: str  # a replay must see this one confirmed
    started: Time
    sequence: int  # how many model calls the program had sent by then
    model_calls: int = 0  # how many it sent while this ran
    inside: str = ""  # the name of the reported call that made this one
    call_id: str | None = None
    asked: bool = False  # by a model
    value: Json = {}  # its "output", its "error", or both if a framework made an output of the error
    unplayable: str = ""  # why a replay cannot stand in for it


class InnerSpend(Event):
    """A model call of a run that the tool at `at` started. That run has the call, and this one's limits count it."""

    inner_run_id: RunId
    tokens: Tokens
    cost_usd: float | None  # None for a reply with no price
    estimated_tokens: int = 0
    estimated_usd: float = 0.0


# Decisions that could come out otherwise another time, and so are recorded


class ToolsListed(Event):
    name: str
    tools: list[ToolSpec]


class ValueRecorded(Event):
    name: str
    value: Any


class LimitHit(Event):
    """The step at `at` was not taken, because of a limit of the agent at `scope`."""

    limit: str
    detail: str
    scope: Address = ""
    afresh: bool = False  # it follows from the recording alone, so a replay works it out again
    tags: dict[str, str] = {}  # whose daily cap it is, under Limits(daily_per=)


class Nudged(Event):
    """Sent with the request of the step at `at`."""

    text: str


class AnswerJudged(Event):
    """`feedback` goes back to the model. Without any, the answer stands."""

    feedback: str | None = None
    cause: Literal["format", "output_type", "check"] | None = None


class Compacted(Event):
    """The history was shortened before a request. The last `keep` turns stay whole."""

    cause: Literal["window", "overflow"]
    keep: int
    summarise: bool  # the older turns; if not, only their tool results are cleared
    tokens_before: int  # both estimated
    tokens_after: int
    dropped: list[str] = []  # the ids of the tool calls whose results went
    cap: int | None = None  # characters left of each kept result, where those alone were too long
    slot: int = 0


class ThinkingDropped(Event):
    """Earlier thinking was signed against a prefix that has since changed."""

    why: str
    moved: bool = False  # to another provider, so all that was the old one's own goes too


# Asides, which no replay depends on


class Warned(Event):
    kind: str
    message: str
    tags: dict[str, str] = {}  # as in LimitHit


class SpanRecorded(Event):
    """A span that a tool's own code opened. It ended at `time`."""

    name: str
    span_id: str
    parent_span_id: str | None
    started: Time
    status: Literal["ok", "error"] = "ok"
    attributes: Json = {}


class Unknown(Event):
    """An event from a later release. It is kept as it is, and otherwise skipped."""

    line: Json


class Transient(Event):
    """For the caller's stream only."""


class TextDelta(Transient):
    text: str


class ThinkingDelta(Transient):
    text: str


class TextDiscarded(Transient):
    """The attempt that sent this step's latest deltas failed: drop them."""


Stored = (
    RunStarted | RunResumed | RunEnded | AgentStarted | AgentConfigured | AgentEnded
    | ModelRequested | ModelReplied | ModelFailed
    | ApprovalAsked | ApprovalDecided | ToolStarted | ToolFinished | FunctionCalled | InnerSpend
    | ToolsListed | ValueRecorded | LimitHit | Nudged | AnswerJudged | Compacted | ThinkingDropped
    | Warned | SpanRecorded
)  # fmt: skip
