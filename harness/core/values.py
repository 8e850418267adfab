"""The values that events carry. Like events, they are part of the cassette format."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from msgspec import UNSET, Struct, structs

from harness.core.errors import SetupError
from harness.core.jsonio import Json

Api = Literal["anthropic", "openai", "openai-responses", "gemini"]  # a wire format, by its stored name
Status = Literal["running", "completed", "stopped", "failed", "interrupted", "waiting"]
Content = str | list[Json]  # text, or blocks in Anthropic's shape


class Value(Struct, omit_defaults=True, repr_omit_defaults=True, frozen=True):
    pass


def _require_amounts(value: Struct, but: str = "") -> None:
    for name, amount in structs.asdict(value).items():
        is_number = isinstance(amount, int | float) and not isinstance(amount, bool)
        if name != but and amount is not None and not (is_number and 0 <= amount < math.inf):
            raise SetupError(f"{type(value).__name__}.{name} must be a number of 0 or more, not {amount!r}.")


_DEFAULT_LIMITS = {"steps": 10, "tool_errors": 3, "repeats": 3}  # the others are off
_NOT_PASSED: Any = UNSET  # tells `Limits()` from `Limits(steps=10)`, until `__post_init__` fills in the default


class Limits(Struct, frozen=True, kw_only=True, dict=True):
    """When a run stops. None turns a limit off. Dollars, tokens and seconds cover sub-agents too."""

    steps: int | None = _NOT_PASSED
    cost_usd: float | None = _NOT_PASSED
    tokens: int | None = _NOT_PASSED
    seconds: float | None = _NOT_PASSED
    daily_usd: float | None = _NOT_PASSED  # across all processes of one home folder, by UTC day
    tool_errors: int | None = _NOT_PASSED  # steps in a row with the same tool error
    repeats: int | None = _NOT_PASSED  # times the same call gives the same result; the model is nudged the time before
    daily_per: str | None = _NOT_PASSED  # a tag's name: daily_usd is then a cap for each of its values

    def __post_init__(self) -> None:
        passed = vars(self)["_passed"] = {}
        for name, value in structs.asdict(self).items():
            if value is _NOT_PASSED:
                structs.force_setattr(self, name, _DEFAULT_LIMITS.get(name))
            else:
                passed[name] = value
        _require_amounts(self, but="daily_per")
        if self.daily_per is not None and not (isinstance(self.daily_per, str) and self.daily_per):
            raise SetupError(f"Limits.daily_per must be the name of a tag, not {self.daily_per!r}.")

    # msgspec would rebuild a copy from all its fields, and so turn off each limit that was left out.
    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Limits, **passed_to(self)), ()

    def __replace__(self, **changes: Any) -> Limits:
        return Limits(**passed_to(self) | changes)

    def __copy__(self) -> Limits:
        return self


def passed_to(limits: Limits | None) -> Json:
    """The fields that were passed, by name."""
    return dict(vars(limits)["_passed"]) if limits else {}


def overridden(limits: Limits, changes: Limits | None) -> Limits:
    """`limits` with the fields that were passed to `changes`."""
    return limits.__replace__(**passed_to(changes))


class Price(Value, frozen=True):
    """Dollars per million tokens, and per thousand web searches. A cache rate left out is the input rate."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    searches: float | None = None
    tool_fees: dict[str, float] | None = None  # per thousand uses of the provider's other tools, by name

    def __post_init__(self) -> None:
        _require_amounts(self, but="tool_fees")
        if not all(isinstance(fee, int | float) and 0 <= fee < math.inf for fee in (self.tool_fees or {}).values()):
            raise SetupError(f"Price.tool_fees must map names to numbers of 0 or more, not {self.tool_fees!r}.")


class Tokens(Value, frozen=True):
    """Billed tokens in disjoint buckets. None means that the provider did not say."""

    input: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    output: int | None = None

    @classmethod
    def sum(cls, many: Iterable[Tokens]) -> Tokens:
        many = list(many)
        if len(many) == 1:  # as for nearly every call
            return Tokens(many[0].input, many[0].cache_read, many[0].cache_write, many[0].output)
        columns = zip(*((t.input, t.cache_read, t.cache_write, t.output) for t in many), strict=True)
        return Tokens(*(sum_known(column) for column in columns))

    @property
    def all_input(self) -> int:
        return (self.input or 0) + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def total(self) -> int:
        return self.all_input + (self.output or 0)

    def counts(self) -> dict[str, int | None]:
        """Under the names that SQL columns and log lines share."""
        return {f"{bucket}_tokens": getattr(self, bucket) for bucket in Tokens.__struct_fields__}


class Charge(Tokens, frozen=True):
    """What one model billed within a call. A call has several if it ran several iterations on the server."""

    cache_write_1h: int = 0  # the part of cache_write that lives for an hour
    searches: int = 0
    tool_uses: dict[str, int] = {}  # of the provider's other tools that have a fee, such as file_search
    model: str = ""  # where it is not the call's own model
    mode: dict[str, str] = {}  # batch, fast or a service tier, as genai-prices names them
    price: Price | None = None
    stated_usd: float | None = None  # the provider's own figure for the cost, as some gateways give
    free_input: int = 0  # the part of input that a search's fee covers

    def costs(self) -> dict[str, float] | None:
        """Dollars by bucket, or None if the usage or a rate is unknown."""
        price = self.price
        if price is None or self.input is None or self.output is None or (self.searches and price.searches is None):
            return None
        fees = price.tool_fees or {}
        if not self.tool_uses.keys() <= fees.keys():
            return None
        tool_fees = sum(uses * fees[name] for name, uses in self.tool_uses.items())
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        write_1h = write if price.cache_write_1h is None else price.cache_write_1h
        short_writes = (self.cache_write or 0) - self.cache_write_1h
        return {
            "input": (self.input - self.free_input) * price.input / 1e6,
            "cache_read": (self.cache_read or 0) * read / 1e6,
            "cache_write": (short_writes * write + self.cache_write_1h * write_1h) / 1e6,
            "output": self.output * price.output / 1e6,
            "searches": (self.searches * (price.searches or 0) + tool_fees) / 1e3,
        }


def sum_known(amounts: Iterable[Any]) -> Any:
    """The sum of those that are not None, or None if there are none."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


class ToolCall(Value, frozen=True):
    """A call that the model asked for. `input` is None where `raw_input` was cut off or is no JSON object."""

    id: str
    name: str
    input: Json | None
    raw_input: str | None = None


class ToolResult(Value, frozen=True):
    output: Content
    error: str | None = None  # the kind of error
    traceback: str | None = None
    retryable: bool = False
    fatal: bool = False
    cut_from: int | None = None  # the length in characters before it was cut


class Failure(Value, frozen=True):
    """Why an attempt at a model call gave no reply."""

    kind: str  # the provider's error type, or connection, timeout, incomplete_stream, bad_reply, deadline, interrupted
    message: str
    status: int | None = None
    retryable: bool = False
    overflow: bool = False  # the request did not fit the context window
    billed: bool = True  # False where the request was rejected or never arrived


class ToolSpec(Value, frozen=True):
    name: str
    description: str
    schema: Json
    strict: bool = False
    approval: bool = False
    parallel: bool = True
    agent: bool = False
    read_only: bool = False


class AgentSpec(Value, frozen=True):
    """What the user supplied for an agent, as data. This is what a replay compares."""

    model: str
    api: Api
    protocol: Literal["native", "text"] = "native"
    system: Content | None = None
    tools: list[ToolSpec] = []
    server_tools: list[Json] = []
    params: Json = {}
    cache: bool | str | None = None
    output_schema: Json | None = None
    checked: bool = False  # it has a check= callback
    limits: Limits = Limits()
