"""The two ways for a model to call tools: natively, or by writing JSON in its text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from harness.agent import answers
from harness.cassette.loop_versions import rules_of
from harness.core.jsonio import MAX_DEPTH, Json, check_depth, dumps, well_formed
from harness.core.values import AgentSpec, Api, Content, ToolCall
from harness.events import ModelFinished, ModelRequested
from harness.formats import FORMATS, Format
from harness.formats.base import Answered, Turn, as_blocks, as_text
from harness.formats.request import Quirks

_FORMS = """\
To use a tool: {"action": "TOOL_NAME", "args": {"name": "value"}}
To finish: {"action": "final_answer", "answer": "your answer"}"""
_RULES = f"""\
Reply with exactly one JSON object, in one of these two forms, and nothing else.
{_FORMS}
After using a tool, stop and wait. Its result comes in the next message: never write a result yourself."""
_ACTION_KEY = re.compile(r"""["']action["']\s*:""")
_RESULT = re.compile(r"(?:Result of|Error from) [^\n]*:\n")  # recorded histories hold this, so it cannot change


class Native:
    def __init__(self, wire_format: Format) -> None:
        self.format = wire_format

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks) -> Json:
        if spec.output_schema:
            spec = _with_system(spec, answers.instructions(spec.output_schema))
        return self.format.params(spec, max_tokens, quirks)

    def turn(self, request: ModelRequested, reply: ModelFinished) -> Turn:
        """Its text is the answer alone, and its arguments are unwrapped."""
        rules = rules_of(request.loop_version)
        read = self.format.interpreted_turn if rules.interprets_replies else self.format.turn
        if not rules.cleans_replies:
            return read(reply.message, reply.envelope, _call_id_prefix(request))
        turn = read(self.format.with_plain_arguments(reply.message), reply.envelope, _call_id_prefix(request))
        turn.text = turn.answer
        return turn

    def message(self, turn: Turn) -> Json | None:
        """A turn that was spoken in another dialect, as this one would have it."""
        return self.format.assistant(turn.text.strip(), turn.calls) if turn.calls or turn.text.strip() else None

    def results(self, answered: Answered, note: str | None) -> list[Json]:
        return self.format.results(answered, note)

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        return self.format.edit_results(message, edit)


class Text(Native):
    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks) -> Json:
        listing = "\n".join(f"- {tool.name}: {tool.description}\n  args: {dumps(tool.schema)}" for tool in spec.tools)
        spec = _with_system(spec, f"You have these tools:\n{listing or '(none)'}\n\n{_RULES}")
        cache = bool(spec.tools) if spec.cache is None else spec.cache
        return super().params(structs.replace(spec, tools=[], cache=cache), max_tokens, quirks)

    def turn(self, request: ModelRequested, reply: ModelFinished) -> Turn:
        native = super().turn(request, reply)
        if native.is_bad or native.continuation:
            return native
        text = native.text.partition("</think>")[2] if native.text.lstrip().startswith("<think>") else native.text
        try:
            action, end = _first_action(text)
        except ValueError as error:
            feedback = f"Format error: {error}. Reply with exactly one JSON object.\n{_FORMS}"
            turn = replace(native, calls=[], format_error=feedback)
            return replace(turn, message=super().message(turn))
        # What follows the first action, such as a result that the model made up, leaves the history here.
        spoken = self.format.assistant(text[:end].strip() + "\n```" * (text.count("```", 0, end) % 2), [])
        stop = "end_turn" if native.stop == "max_tokens" else native.stop  # the action came whole
        if action["action"] == "final_answer":
            answer = action["answer"]
            return Turn(answer if isinstance(answer, str) else dumps(answer), [], stop, spoken, native.sticky_params)
        call = ToolCall(f"{_call_id_prefix(request)}_1", action["action"], action.get("args") or {})
        return Turn("", [call], stop, spoken, native.sticky_params)

    def message(self, turn: Turn) -> Json | None:
        actions: list[Json] = [{"action": call.name, "args": call.input or {}} for call in turn.calls]
        actions = actions or [{"action": "final_answer", "answer": turn.text}]
        return self.format.assistant("\n".join(map(dumps, actions)), [])

    def results(self, answered: Answered, note: str | None) -> list[Json]:
        texts = [
            f"{'Error from' if r.error else 'Result of'} {call.name}:\n{as_text(r.output)}" for call, r in answered
        ]
        text = "\n\n".join([*texts, *([note] if note else [])])
        media = [block for _, result in answered for block in as_blocks(result.output) if block.get("type") != "text"]
        return [self.format.user(as_blocks(text) + media if media else text)]

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        text = (
            "\n".join(part.text for part in self.format.parts(message)) if self.format.role(message) == "user" else ""
        )
        heading = _RESULT.match(text)
        if not heading or (edited := edit(text[heading.end() :])) == text[heading.end() :]:
            return message
        return self.format.user(heading[0] + as_text(edited))


def dialect_of(api: Api, protocol: str) -> Native:
    return (Text if protocol == "text" else Native)(FORMATS[api])


def _call_id_prefix(request: ModelRequested) -> str:
    return f"call_{request.at.replace('.', '_')}"


def _with_system(spec: AgentSpec, addition: str) -> AgentSpec:
    if isinstance(spec.system, list):
        return structs.replace(spec, system=spec.system + as_blocks(addition))
    return structs.replace(spec, system=f"{spec.system}\n\n{addition}" if spec.system else addition)


def _first_action(text: str) -> tuple[Json, int]:
    """The first action and where it ends. If that one is broken, a sound one after it does not count."""
    key = _ACTION_KEY.search(text)
    if not key:
        raise ValueError('there is no JSON object with an "action"')
    openings = [found.start() for found in re.finditer("{", text[: key.start()])]
    for start in reversed(openings[-50:]):
        with suppress(json.JSONDecodeError, RecursionError):
            action, end = json.JSONDecoder(strict=False).raw_decode(text, start)
            if end > key.start() and "action" in action:
                check_depth(action, MAX_DEPTH)
                return _checked(well_formed(action)), end
    raise ValueError("the action is not valid JSON")


def _checked(action: Json) -> Json:
    if not isinstance(action["action"], str):
        raise ValueError('"action" must be the name of a tool, or "final_answer"')
    if action["action"] == "final_answer" and action.get("answer") is None:
        raise ValueError('a final_answer needs an "answer"')
    if action["action"] != "final_answer" and not isinstance(action.get("args") or {}, dict):
        raise ValueError('"args" must be an object')
    return action
