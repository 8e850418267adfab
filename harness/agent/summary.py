"""The call that summarises a history's old turns, and the message that then takes their place."""

from __future__ import annotations

from harness.agent.cutting import cut_text
from harness.core.jsonio import Json, dumps
from harness.core.values import AgentSpec, Content
from harness.formats import Format
from harness.formats.base import Turn, as_blocks, without

# A model that thinks can use up the first try's room before it writes a word.
SECOND_TRY_TOKENS = 16_000

_SHORTEST_LINE = 200  # characters
_REQUEST = (
    "Below is the earlier part of an agent's work. Summarise it so that the agent can go on without it: what was "
    "asked, what was done, the facts and figures found, and what is left to do. Reply with the summary alone.\n\n"
)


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
