"""Tell interleaved conversations apart. Requests have no addresses, so each is placed by what it contains."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from harness.core.history import History
from harness.core.jsonio import Json, fingerprint
from harness.core.values import Api, ToolCall
from harness.events import ModelFailed, ModelFinished, ModelReplied, ModelRequested, ToolStarted
from harness.formats import FORMATS
from harness.formats.base import Turn
from harness.formats.stops import PAUSED
from harness.formats.thinking import split_thinking
from harness.traffic.requests import Request


@dataclass
class ReplySignature:
    """What survives of a reply when an SDK or a framework sends it back in the next request."""

    text: str
    calls: list[ToolCall]

    @classmethod
    def of(cls, api: Api, messages: Iterable[Json]) -> ReplySignature:
        parts = [part for message in messages for part in FORMATS[api].parts(message)]
        text = "".join(part.text for part in parts if part.kind == "text")
        return cls(split_thinking(text)[1], [part.call for part in parts if part.call])

    def __bool__(self) -> bool:
        return bool(self.calls or self.letters)

    @cached_property
    def letters(self) -> str:
        """The text without white space, which clients trim, and add where they join blocks."""
        return "".join(self.text.split())

    @cached_property
    def key(self) -> str:
        return fingerprint([(call.name, call.input) for call in self.calls] or self.letters)

    @property
    def has_call_ids(self) -> bool:
        return any(call.id for call in self.calls)

    def is_repeated_by(self, quoted: ReplySignature) -> bool:
        """A client may add to the id of a call, or give one to a call that had none."""
        pairs = zip(self.calls, quoted.calls, strict=True)
        return self.key == quoted.key and all(call.id in again.id for call, again in pairs)

    def resembles(self, quoted: ReplySignature) -> bool:
        """As after a program has renamed its calls, cut or reformatted its text, or left the reply out."""
        if self.calls and quoted.calls:
            return bool({call.name for call in self.calls} & {call.name for call in quoted.calls})
        ours, theirs = (set(re.findall(r"\w+", each.text)) for each in (self, quoted))
        return not (self and quoted) or len(ours & theirs) >= max(1, 0.75 * min(len(ours), len(theirs)))


@dataclass(eq=False)
class Conversation:
    scope: Hashable
    steps: list[ConversationStep] = field(default_factory=list)


@dataclass(eq=False)
class ConversationStep:
    conversation: Conversation
    request: Request
    after: ConversationStep | None  # the step whose reply it answers
    old_messages: int  # how many of the request's messages come before that reply
    attempt: int = 1
    event: ModelRequested | None = None  # of the latest attempt, as are the result and the reply
    result: ModelFinished | None = None
    reply: ReplySignature = field(default_factory=lambda: ReplySignature("", []))
    unanswered: list[ToolStarted] = field(default_factory=list)
    is_continued: bool = False
    stays_in_turn: bool = False  # its source says so, whatever its messages
    is_duplicate: bool = False  # its sender has recorded it, and its tool calls, in the same home
    is_played_back: bool = False
    wrappers: set[str] = field(default_factory=set)  # that its program had confirmed, and that report its tool calls
    reply_so_far: Json = field(default_factory=dict)  # of earlier steps, where its request asks for the rest of a reply
    keys: set[Hashable] = field(default_factory=set)

    @property
    def turn(self) -> Turn | None:
        if not isinstance(reply := self.result, ModelReplied):
            return None
        prefix = f"call_{reply.at.replace('.', '_')}"
        turn = FORMATS[self.request.api].interpreted_turn(self.whole_reply, reply.envelope, prefix)
        return replace(turn, calls=[]) if turn.continuation else turn

    @property
    def whole_reply(self) -> Json:
        message = self.result.message if self.result else {}
        return FORMATS[self.request.api].continued(self.reply_so_far, self.request.params.value, message)

    @property
    def is_answer(self) -> bool:
        """Whether its reply leaves the next word to the user."""
        return bool((turn := self.turn) and not (turn.calls or turn.is_bad) and turn.stop not in ("tool_use", *PAUSED))

    @property
    def opens_a_turn(self) -> bool:
        """Whether the user has spoken since the last reply. Text that comes with tool results is the program's own."""
        if self.reply_so_far or not (self.after and self.request.history.length):
            return not self.after or self.after.is_answer
        parts = self.request.parts_after_last_reply()
        has_spoken = any(part.role == "user" for part in parts) and not any(part.result for part in parts)
        return has_spoken and not self.stays_in_turn


class Conversations:
    def __init__(self, *, many_clients: bool = False) -> None:
        """With `many_clients`, a wrong guess files one person's words in another's run, so only proof will do."""
        self._needs_proof = many_clients
        self._steps: dict[Hashable, list[ConversationStep]] = {}

    def place(
        self, request: Request, scope: Hashable = None, otherwise_after: ConversationStep | None = None
    ) -> ConversationStep:
        """The step that a request retries, or a new one. Requests of different scopes never share a conversation.

        `otherwise_after` is the step that it follows if its content points to none, as in a known session.
        """
        own_key = "sent", request.history.length and request.prefixes[-1]
        for step in self._find(scope, own_key):
            is_same = (step.request.params, step.request.thread) == (request.params, request.thread)
            if is_same and isinstance(step.result, ModelFailed) and step is step.conversation.steps[-1]:
                step.attempt, step.result = step.attempt + 1, None
                return step
        unfinished = next((step for step in self._find(scope, own_key) if _asks_for_the_rest(request, step)), None)
        answered = None if unfinished else self._answered_by(request, scope)
        after, old_messages = answered or (unfinished or otherwise_after, request.history.length)
        conversation = after.conversation if after else Conversation(scope)
        step = ConversationStep(conversation, request, after, old_messages)
        step.reply_so_far = unfinished.whole_reply if unfinished else {}
        conversation.steps.append(step)
        if after:
            after.is_continued = True
        self._index(step, own_key)
        if conversation_id := request.thread_link.conversation_id:
            self._index(step, ("conversation", conversation_id))
        request.prefixes = []  # kept for every step, they would grow with the square of a conversation
        return step

    def name_reply(self, step: ConversationStep, reply_id: str) -> None:
        self._index(step, ("id", reply_id))

    def finish(self, step: ConversationStep, result: ModelFinished) -> None:
        step.result = result
        step.reply = ReplySignature.of(step.request.api, [step.whole_reply])
        if isinstance(result, ModelReplied) and step.reply:
            self._index(step, ("reply", step.reply.key))

    def forget(self, conversation: Conversation) -> None:
        for step in conversation.steps:
            for key in step.keys:
                self._steps[key].remove(step)
                if not self._steps[key]:
                    del self._steps[key]

    def _answered_by(self, request: Request, scope: Hashable) -> tuple[ConversationStep, int] | None:
        link = request.thread_link
        if link.reply_id:
            step = _first_open(self._find(scope, ("id", link.reply_id)))
        elif link.conversation_id:
            step = next(reversed(self._find(scope, ("conversation", link.conversation_id))), None)
        else:
            return self._extended_by(request, scope) or self._quoted_by(request, scope)
        return (step, 0) if step else None

    def _extended_by(self, request: Request, scope: Hashable) -> tuple[ConversationStep, int] | None:
        """The step whose request and reply this request starts with. A shared opening alone proves nothing."""
        for length in reversed(range(1, len(request.prefixes))):
            if steps := [step for step in self._find(scope, ("sent", request.prefixes[length - 1])) if step.result]:
                step = self._choose(steps, request, length)
                return (step, length) if step else None
        return None

    def _choose(self, steps: list[ConversationStep], request: Request, length: int) -> ConversationStep | None:
        """Of the steps that sent the first `length` messages, the one whose reply comes next."""
        added = request.history.messages(skip=length)
        reply = list(takewhile(request.is_reply, added))
        quoted = ReplySignature.of(request.api, reply)
        repeated = [step for step in steps if step.reply.is_repeated_by(quoted) or _was_cut_at(step, quoted)]
        if not self._needs_proof:
            return _first_open(repeated or [step for step in steps if step.reply.resembles(quoted)])
        # Others may have had the same text. So a reply without call ids counts only once, and only if it is the last.
        is_last = not any(map(request.is_reply, added[len(reply) : -1]))
        return _first_open(
            [step for step in repeated if step.reply.has_call_ids or (is_last and not step.is_continued)]
        )

    def _quoted_by(self, request: Request, scope: Hashable) -> tuple[ConversationStep, int] | None:
        """Where the start of the history was cut or rewritten, only its last reply can tell."""
        before, reply = request.last_reply()
        quoted = ReplySignature.of(request.api, reply)
        steps = [step for step in self._find(scope, ("reply", quoted.key)) if not step.is_continued]
        repeated = [step for step in steps if step.reply.is_repeated_by(quoted)]
        proven = [step for step in repeated if step.reply.has_call_ids or _ends_alike(step.request, request, before)]
        likely = proven if self._needs_proof else proven or repeated or steps
        return (likely[0], before.length) if likely else None

    def _find(self, scope: Hashable, key: Hashable) -> list[ConversationStep]:
        return self._steps.get((scope, key), [])

    def _index(self, step: ConversationStep, key: Hashable) -> None:
        if (scoped := (step.conversation.scope, key)) not in step.keys:
            step.keys.add(scoped)
            self._steps.setdefault(scoped, []).append(step)


def _first_open(steps: list[ConversationStep]) -> ConversationStep | None:
    return min(steps, key=lambda step: step.is_continued, default=None)


def _asks_for_the_rest(request: Request, step: ConversationStep) -> bool:
    """Google's SDK sends a continuation's token back in the base64 for URLs, so only letters and digits count."""
    wanted = turn.continuation if not step.is_continued and (turn := step.turn) else {}
    sent = {name: request.params.value.get(name) for name in wanted}
    return bool(wanted) and list(filter(str.isalnum, str(wanted))) == list(filter(str.isalnum, str(sent)))


def _was_cut_at(step: ConversationStep, quoted: ReplySignature) -> bool:
    """A client that closed a stream goes on with as much of the reply as it had read."""
    return isinstance(step.result, ModelFailed) and not quoted.calls and step.reply.letters.startswith(quoted.letters)


def _ends_alike(earlier: Request, request: Request, before_reply: History) -> bool:
    """Whether the quoted reply answers the same words, of which programs drop any context that they had added."""
    asked, quoted = (
        "".join(part.text for part in FORMATS[api].parts(history.message)).strip()
        for api, history in ((earlier.api, earlier.history), (request.api, before_reply))
    )
    return bool(quoted) and (asked.startswith(quoted) or asked.endswith(quoted))
