"""Decide whether a reply stands as the answer, or goes back with feedback."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from harness.agent.config import AgentConfig
from harness.agent.effects import Effects
from harness.agent.schemas import Invalid
from harness.agent.set_up import resolved
from harness.cassette.loop_versions import rules_of
from harness.core.errors import SetupError
from harness.core.jsonio import Json, dumps, loads, well_formed
from harness.events import AnswerJudged
from harness.formats.base import Turn

_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)
_END_OF_THINKING = re.compile(
    r"[<\[◁]/(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning|analysis|reflection|scratchpad)[>\]▷]|<\|message\|>",
    re.IGNORECASE,
)
_BEFORE_OUTERMOST = re.compile(r'(?:\A|[^\s\[,:]|(?<!"):)\s*(?=[{\[])')  # a bracket that opens no value inside JSON


def instructions(schema: Json) -> str:
    return f"Your final answer must be JSON that fits this schema, and nothing else:\n{dumps(schema)}"


async def judge(agent: AgentConfig, effects: Effects, at: str, turn: Turn) -> tuple[AnswerJudged, Any, Any]:
    """The verdict, the answer as JSON, and the answer as its type if that had to be worked out."""
    output: Any = turn.text
    if agent.output:
        takes_last = rules_of(turn.loop_version).takes_last_json
        candidates = _candidates(turn.text, agent.output.schema) if takes_last else _anywhere(turn.text)
        output = _first_json(candidates, turn.text.strip())
    if verdict := effects.recall(AnswerJudged, at):
        return verdict, output, None
    if not (turn.format_error or agent.output or agent.check):
        return AnswerJudged(at=at), output, None
    verdict, typed = await _examine(agent, turn, output)
    verdict.at = at
    effects.emit(verdict)
    return verdict, output, None if verdict.feedback else typed


async def _examine(agent: AgentConfig, turn: Turn, output: Any) -> tuple[AnswerJudged, Any]:
    if turn.format_error:
        return AnswerJudged(turn.format_error, "format"), None
    try:
        typed = agent.output.validate(output) if agent.output else output
    except Invalid as error:
        return AnswerJudged(f"Your answer does not fit the schema: {error}. Send only the JSON.", "output_type"), None
    feedback = await resolved(agent.check(typed)) if agent.check else None
    if not isinstance(feedback, str | None):
        raise SetupError(f"check= must return None to accept an answer, or text that says what is wrong: {feedback!r}.")
    return AnswerJudged(feedback, "check") if feedback else AnswerJudged(), typed


def _first_json(candidates: Iterator[str], otherwise: str) -> Any:
    for candidate in candidates:
        with suppress(ValueError):
            return well_formed(loads(candidate))
    return otherwise


def _candidates(text: str, schema: Json) -> Iterator[str]:
    """Where a reply's JSON may be, best first. Drafts come before the answer, so what ends the reply wins."""
    ending = text.rstrip("`. \r\n")
    if ending.endswith("]" if schema.get("type") == "array" else "}"):  # and not with a footnote such as [1]
        yield from (ending[found.end() :] for found in islice(_BEFORE_OUTERMOST.finditer(ending), 1000))
    yield text
    prose = _FENCED.sub(lambda fenced: " " * len(fenced[0]), text)  # a tag inside a fence is only quoted
    after_thinking = text[max((tag.end() for tag in _END_OF_THINKING.finditer(prose)), default=0) :]
    yield from _anywhere(after_thinking)
    if "{" not in after_thinking:  # or else the answer is there but broken, and no draft may stand in for it
        yield from _anywhere(text)


def _anywhere(text: str) -> Iterator[str]:
    """Models wrap JSON in fences and prose."""
    bracketed = (text[text.find(opening) : text.rfind(closing) + 1] for opening, closing in ("{}", "[]"))
    yield from (text, *_FENCED.findall(text)[:10], *sorted(bracketed, key=len, reverse=True))
