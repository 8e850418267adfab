"""Keep a long history inside the context window: clear old tool results, and if that is not enough, summarise.

Each compaction breaks the prompt cache, so one comes late and frees a lot. A turn is an assistant message with all
that follows it up to the next, so calls and their results are never parted.
"""

from __future__ import annotations

from collections.abc import Callable

from harness.agent.cutting import cut, cut_text
from harness.agent.dialects import Native
from harness.core.history import EMPTY, History
from harness.core.jsonio import Json, dumps
from harness.core.values import AgentSpec, Charge, Content
from harness.events import Compacted
from harness.formats import Format
from harness.formats.base import Turn, as_blocks, without
from harness.providers.tokens import BYTES_PER_TOKEN, estimate_history, estimate_tokens

# Shares of the window.
_TRIGGER = 0.75
_TARGET = 0.5
_RECENT = 0.2

_MIN_CAP = 200

_CLEARED = "[This result was cleared to save space. Call the tool again if you need it.]"
# A model that thinks can use up the first try's room before it writes a word.
SECOND_TRY_TOKENS = 16_000

_SHORTEST_LINE = 200  # characters
_REQUEST = (
    "Below is the earlier part of an agent's work. Summarise it so that the agent can go on without it: what was "
    "asked, what was done, the facts and figures found, and what is left to do. Reply with the summary alone.\n\n"
)


class Gauge:
    """The size of the next request: what the provider last reported, plus an estimate for the messages since."""

    def __init__(self, params: Json) -> None:
        self.params = params
        self.overflowed_at: int | None = None  # the provider has shown that the window is no larger
        self._counted: tuple[History, float] | None = None  # the last history whose tokens were reported

    def note(self, history: History, charges: list[Charge]) -> None:
        if charges and charges[-1].input is not None:
            self._counted = history, charges[-1].total

    def forget(self) -> None:
        self._counted = None

    def tokens(self, history: History) -> int:
        self._counted = counted, tokens = self._counted or (EMPTY, estimate_tokens(self.params))
        return round(tokens - estimate_history(counted) + estimate_history(history))


def plan(history: History, gauge: Gauge, window: int | None, dialect: Native, *, overflowed: bool) -> Compacted | None:
    """None if there is no need, or nothing to gain."""
    before = gauge.tokens(history)
    if overflowed:
        gauge.overflowed_at = before
    window = min(filter(None, (window, gauge.overflowed_at)), default=None)
    if window is None or before <= _TRIGGER * window:
        return None
    messages = history.messages()
    scale = before / estimate_tokens([gauge.params, messages])  # from our estimate to the provider's tokens

    def size(some: list[Json]) -> int:
        return round(scale * estimate_tokens([gauge.params, some]))

    keep = _turns_within(messages, _RECENT * window / scale, dialect.format)
    choice = Compacted("overflow" if overflowed else "window", keep, False, before, 0)
    cleared, kept = split(messages, choice, dialect)
    choice.tokens_after = size(cleared + kept)
    if_summarised = size(cleared[:1] + kept) + summary_tokens(before)
    if choice.tokens_after > _TARGET * window and if_summarised < choice.tokens_after:
        choice.summarise, choice.tokens_after = True, if_summarised
    if choice.tokens_after > _TRIGGER * window:
        choice.cap = _cap(kept, (choice.tokens_after - _TARGET * window) / scale, dialect)
        choice.tokens_after -= size(kept) - size(split(messages, choice, dialect)[1])
    choice.dropped = _dropped(messages, cleared, choice, dialect.format)
    return choice if choice.tokens_after < 0.9 * before else None


def split(messages: list[Json], plan: Compacted, dialect: Native) -> tuple[list[Json], list[Json]]:
    """The old messages, with their results cleared unless they are to be summarised, and the kept ones."""
    starts = _turn_starts(messages, dialect.format)[-plan.keep :] if plan.keep else []
    boundary = starts[0] if starts else len(messages)
    old, kept, cap = messages[:boundary], messages[boundary:], plan.cap
    if not plan.summarise:
        old = _edit(old, _clear, dialect)
    return old, kept if cap is None else _edit(kept, lambda output: cut(output, cap), dialect)


def _turn_starts(messages: list[Json], wire_format: Format) -> list[int]:
    """A paused turn goes on in the next assistant message, which may hold its server tools' results."""
    roles = [wire_format.role(message) for message in messages]
    return [i for i, role in enumerate(roles) if role == "assistant" and (i == 0 or roles[i - 1] != "assistant")]


def _turns_within(messages: list[Json], tokens: float, wire_format: Format) -> int:
    """How many of the last turns fit. The very last is kept whatever its size."""
    turns, end = 0, len(messages)
    for start in reversed(_turn_starts(messages, wire_format)):
        tokens -= estimate_tokens(messages[start:end])
        if tokens < 0 and turns:
            break
        turns, end = turns + 1, start
    return turns


def _cap(kept: list[Json], excess_tokens: float, dialect: Native) -> int:
    cap, goal = round(estimate_tokens(kept) * BYTES_PER_TOKEN), estimate_tokens(kept) - excess_tokens
    while cap > _MIN_CAP and estimate_tokens(_edit(kept, lambda output: cut(output, cap), dialect)) > goal:  # noqa: B023
        cap = cap * 3 // 4
    return max(cap, _MIN_CAP)


def _clear(output: Content) -> Content:
    return _CLEARED if estimate_tokens(output) > estimate_tokens(_CLEARED) else output


def _edit(messages: list[Json], edit: Callable[[Content], Content], dialect: Native) -> list[Json]:
    return [dialect.edit_results(message, edit) for message in messages]


def _dropped(messages: list[Json], cleared: list[Json], plan: Compacted, wire_format: Format) -> list[str]:
    old, after = ([part for m in some for part in wire_format.parts(m)] for some in (messages[: len(cleared)], cleared))
    return [
        was.call_id
        for was, now in zip(old, after, strict=False)
        if was.result and was.text != _CLEARED and (plan.summarise or now.text == _CLEARED)
    ]


def summary_tokens(tokens_before: int) -> int:
    return max(64, min(2000, tokens_before // 10))


def summary_spec(agent: AgentSpec, wire_format: Format, max_tokens: int | None) -> AgentSpec:
    """It keeps the agent's parameters, since they may say where data is allowed to go, but those that shape answers."""
    params = without(agent.params, *wire_format.answer_params)
    if "extra_body" in params:
        params["extra_body"] = without(params["extra_body"], *wire_format.answer_params)
    return AgentSpec(agent.model, agent.api, params=params | ({"max_tokens": max_tokens} if max_tokens else {}))


def summary_request(old: list[Json], tokens_before: int, wire_format: Format) -> str:
    """Plain text, cut to fit where the history itself did not."""
    parts = [part for message in old for part in wire_format.parts(message) if part.kind != "thinking"]
    lines = [
        f"called {p.call.name}: {dumps(p.call.input)}" if p.call else f"{'result' if p.result else p.role}: {p.text}"
        for p in parts
    ]
    longest = room = tokens_before * 2
    while longest > _SHORTEST_LINE and sum(min(len(line), longest) for line in lines) > room:
        longest = longest * 3 // 4
    return _REQUEST + cut_text("\n".join(cut_text(line, longest) for line in lines), room)


def fault_of(summary: Turn) -> str | None:
    """Why a reply cannot stand in for the old turns."""
    if summary.stop in ("max_tokens", "model_context_window_exceeded"):
        return "was cut off"
    if summary.stop not in ("end_turn", "stop_sequence"):
        return f"ended with {summary.stop}"
    return None if summary.text.strip() else "was empty"


def recap(task: Content, summary: str) -> Content:
    text = f"[The earlier turns were summarised to save space.]\n{summary}"
    return as_blocks(task) + as_blocks(text) if isinstance(task, list) else f"{task}\n\n{text}".lstrip()
