"""Saved chats as runs. A file has one conversation a line, `{"messages": [...], ...}`, in any of our formats."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

from msgspec import structs

from harness.cassette.mask.masker import Masker
from harness.cassette.mask.user_masks import digest_of
from harness.cassette.recording import Recording
from harness.cassette.scores import ScoreRecord, value_and_verdict
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.history import History, Shared
from harness.core.home import Home
from harness.core.jsonio import Json, canonical, check_values, loads, well_formed
from harness.core.values import AgentSpec, ToolSpec
from harness.events import ModelReplied, RunStarted
from harness.formats import FORMATS
from harness.formats.base import Receipt, as_object, as_string, as_text, without
from harness.formats.interface import Format
from harness.providers.prices import Prices
from harness.traffic.builder import RunBuilder, imported_run_id, mark_of, microseconds_after
from harness.traffic.conversations import Conversation, Conversations, ConversationStep
from harness.traffic.requests import Request, short_fields
from harness.traffic.run import derived_id

_HISTORY_KEYS = tuple(dict.fromkeys(wire.history_key for wire in FORMATS.values()))
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_NESTED = ("metadata", "tags")  # objects whose fields count as the line's own
_ID_FIELDS = ("conversation_id", "session_id", "thread_id")  # a plain "id" may number a task that several files try
_USER_FIELDS = ("user", "user_id")
_TIME_FIELDS = ("started_at", "created_at", "created", "timestamp")
_HOLDS_MESSAGES = re.compile(rf'"(?:{"|".join(_HISTORY_KEYS)})"\s*:\s*\[')


@dataclass
class Transcript:
    where: str  # as in "line 3"
    wire: Format
    messages: list[Json]  # without the system prompt
    spec: AgentSpec
    fields: Json  # all else that its line says
    identity: str = ""  # the same in every file that holds this conversation

    @cached_property
    def replies(self) -> list[int]:
        """The positions of the model's messages. A greeting before the user's first is taken for canned text."""
        roles = [self.wire.role(message) for message in self.messages]
        first = roles.index("user") if "user" in roles else 0
        return [position for position, role in enumerate(roles) if role == "assistant" and position >= first]

    @cached_property
    def histories(self) -> list[History]:
        """By length."""
        return [History.of([]), *History.of(self.messages).nodes()]

    @cached_property
    def call_ids(self) -> list[str]:
        """Of its replies. A conversation that has gone on keeps those that it had."""
        return [derived_id(self.identity, self.histories[position + 1].digest.hex()) for position in self.replies]

    @property
    def mark(self) -> str:
        """The end of its first run's id, by which one that was imported before is known."""
        return mark_of(self.call_ids[0])

    @property
    def time(self) -> float | None:
        """When it began, if a field says so."""
        return next(filter(None, (_as_time(self.fields.get(name)) for name in _TIME_FIELDS)), None)

    def is_version_of(self, other: Transcript) -> bool:
        """Whether one has all the messages of the other, and perhaps more."""
        shared = min(len(self.messages), len(other.messages))
        return self.histories[shared].digest == other.histories[shared].digest

    def tags(self, but: Sequence[str]) -> dict[str, str]:
        return short_fields(without(self.fields, *but))

    def runs(self, started: RunStarted, home: Home, prices: Prices) -> list[Recording]:
        """`started` is the template. No call has a time of its own, so each is a microsecond after the one before."""
        builder = RunBuilder(Conversations(), prices, partial(Masker, home=home))
        params = Shared(without(self.wire.params(self.spec, 0), "stream", "stream_options", "max_tokens"))
        histories, conversation, step = self.histories, Conversation(None), None
        for number, (position, call_id) in enumerate(zip(self.replies, self.call_ids, strict=True)):
            request, before = Request(self.wire.api, params, histories[position]), step
            step = ConversationStep(conversation, request, before, before.request.history.length if before else 0)
            time = microseconds_after(started.time, number)
            run_id = imported_run_id(time, mark_of(call_id))
            start = structs.replace(started, run_id=run_id, time=time, lacks=["requests", "usage", "times"])
            run = builder.requested(step, start, call_id, "", time=time)
            run.answered(step, self._reply(self.messages[position]), {}, time=time)
        assert step
        after = self.messages[self.replies[-1] + 1 :]
        run.finish_tools(step, after, time)
        for earlier in builder.runs[:-1]:
            earlier.end()
        run.end(history=histories[-1 if after else 0])
        runs, masks = builder.recordings(), builder.masker_of(conversation).masks
        for recording in runs:
            recording.started.masks = sorted({digest_of(mask, home) for mask in masks})
        return runs

    def _reply(self, message: Json) -> ModelReplied:
        stop = "tool_use" if any(part.call for part in self.wire.parts(message)) else "end_turn"
        envelope = self.wire.envelope(Receipt(model=self.spec.model, stop_reason=stop))
        return ModelReplied(None, id="", message=message, envelope=envelope, model=self.spec.model)


def holds_transcripts(data: bytes) -> bool:
    """Whether the first JSON object has a list of messages. In a vcrpy file, such a list lies deeper."""
    text = _decoded(data[: 2**24], errors="ignore").lstrip().removeprefix("[").lstrip()
    if not (text.startswith("{") and _HOLDS_MESSAGES.search(text)):
        return False
    try:
        check_values(text)
        first = json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):  # cut off or damaged, which the reader will say
        return bool(_HOLDS_MESSAGES.search(text.partition("\n")[0])) and '"interactions"' not in text[:100]
    return any(isinstance(first.get(key), list) for key in _HISTORY_KEYS)


def read_transcripts(data: bytes) -> list[Transcript]:
    """Raises ValueError, which names the line. Without an id, lines that are alike are separate conversations."""
    transcripts: list[Transcript] = []
    alike: dict[tuple[str, bytes], list[Transcript]] = defaultdict(list)  # in their key and up to their first reply
    for where, line in _lines(_decoded(data)):
        try:
            transcript = _transcript(where, line)
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
        ids = [transcript.fields.get(name) for name in _ID_FIELDS]
        users = [user for name in _USER_FIELDS if (user := transcript.fields.get(name))]
        key = derived_id(canonical([*ids, *users] if any(ids) else line).decode())
        others = alike[key, transcript.histories[transcript.replies[0] + 1 if transcript.replies else 0].digest]
        versions = (number for number, other in enumerate(others) if any(ids) and transcript.is_version_of(other))
        number = next(versions, len(others))
        others[number : number + 1] = [max([transcript, *others[number : number + 1]], key=lambda t: len(t.messages))]
        transcript.identity = derived_id(key, str(number + 1))
        transcripts.append(transcript)
    return transcripts


def scores_in(transcripts: Sequence[Transcript], names: Sequence[str]) -> list[list[ScoreRecord]]:
    """The named fields as scores, for each transcript. A field that is only ever 0 or 1 is pass or fail."""
    records: list[list[ScoreRecord]] = [[] for _ in transcripts]
    for name in dict.fromkeys(names):
        values = (_unquoted(each.fields.get(name)) for each in transcripts)
        given = [(position, value) for position, value in enumerate(values) if value is not None]
        if not given:
            known = ", ".join(dict.fromkeys(field for each in transcripts for field in each.fields)) or "none"
            raise ValueError(f"no conversation has a value for --score {name!r}. Their fields: {shorten(known, 300)}")
        is_verdict = all(value in (0, 1) for _, value in given)
        for position, value in given:
            try:
                number, passed = value_and_verdict(name, bool(value) if is_verdict else value)
            except SetupError as error:
                raise ValueError(f"{transcripts[position].where}: {str(error).rstrip('.')}") from None
            records[position].append(ScoreRecord(name=name, value=number, passed=passed))
    return records


def _unquoted(value: Any) -> Any:
    """Metadata is often all text, as in "0.5" or "True"."""
    if isinstance(value, str):
        with suppress(ValueError):
            return loads(value.lower()) if value.strip() else None
    return value


def _as_time(value: object) -> float | None:
    """From ISO 8601, which is in UTC unless it names a zone, or from seconds or milliseconds since 1970."""
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not isinstance(value, int | float):
        return None
    return next((value / unit for unit in (1, 1000) if 10**9 * unit < value < 4 * 10**9 * unit), None)


def _decoded(data: bytes, errors: str = "strict") -> str:
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise ValueError(f"line {data.count(10, 0, error.start) + 1} is not UTF-8. Save it in that encoding") from None


def _lines(text: str) -> Iterator[tuple[str, object]]:
    """Also of one JSON document, which is a conversation or a list of them."""
    check_values(text)
    first = text.lstrip().partition("\n")[0].strip()
    if first == "{" or first.startswith("["):
        whole = _parsed(text, "it")
        listed = whole if isinstance(whole, list) else [whole]
        yield from ((f"conversation {number}", each) for number, each in enumerate(listed, 1))
        return
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line := line.strip("\ufeff \t"):  # files that were joined each bring their byte order mark
            yield f"line {number}", _parsed(line, f"line {number}")


def _parsed(text: str, where: str) -> object:
    try:
        return well_formed(loads(text))
    except ValueError as error:
        raise ValueError(f"{where} is not JSON: {error}") from None


def _transcript(where: str, line: object) -> Transcript:
    given = as_object(line)
    key = next((key for key in _HISTORY_KEYS if isinstance(given.get(key), list)), None)
    if key is None:
        raise ValueError('it has no list of "messages"')
    wire = _format_of(given, key)
    messages = wire.fold(given[key])
    first = next((n for n, each in enumerate(messages) if wire.role(each) != "system"), len(messages))
    texts = [part.text for each in messages[:first] for part in wire.parts(each)]
    texts += [as_text(as_object(given[each]).get("parts", given[each])) for each in _SYSTEM_KEYS if each in given]
    system = "\n".join(filter(None, texts)) or None
    spec = AgentSpec(as_string(given.get("model")), wire.api, system=system, tools=_tools(given))
    nested = {name: value for each in _NESTED for name, value in as_object(given.get(each)).items()}
    fields = nested | without(given, key, "model", "tools", *_SYSTEM_KEYS)
    return Transcript(where, wire, messages[first:], spec, fields)


def _format_of(line: Json, key: str) -> Format:
    """Plain text reads alike in every format, so without a sign of another it is OpenAI's."""
    for number, message in enumerate(line[key], 1):
        if not isinstance(message, dict):
            raise ValueError(f"message {number} is no JSON object")
        is_item = "role" not in message and ("parts" in message or message.keys() & {"id", "call_id", "summary"})
        if not (message.get("role") in _ROLES or (is_item and message.get("type") not in ("human", "ai", "tool"))):
            raise ValueError(f'message {number} needs a "role", one of {", ".join(_ROLES)}')
    owners = (wire for wire in FORMATS.values() if any(map(wire.is_own, line[key])))
    return next(owners, FORMATS["openai"])


def _tools(line: Json) -> list[ToolSpec]:
    """As the format that can read most of them does, since plain messages do not tell which it is."""
    offered = (wire.settings({"tools": line.get("tools")}).tools for wire in FORMATS.values())
    specs = ([ToolSpec(t.name, t.description, t.schema) for t in tools if t.schema is not None] for tools in offered)
    return max(specs, key=lambda tools: sum(1 + bool(tool.schema) for tool in tools))
