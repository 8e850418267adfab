"""Build the tree of pieces from a run's requests: which call each one continues, and how large each piece is."""

from __future__ import annotations

from collections.abc import Sequence

from harness.analysis.cost.calls import Node, Piece, TracedCall, head_pieces, message_pieces, reply_key, server_result
from harness.cassette.calls import ModelAttempt
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.history import History
from harness.core.values import Charge, ToolCall
from harness.events import Compacted
from harness.formats import FORMATS
from harness.formats.caching import cache_seconds, lifetime
from harness.formats.request import Settings
from harness.providers.tokens import BYTES_PER_TOKEN, estimate_history

# Inherited messages before the last this many are one piece, so that turn 500 is as quick to analyse as turn 50.
_ITEMISED_MESSAGES = 100

_MAX_TOKENS_PER_GUESS = BYTES_PER_TOKEN / 3  # text rarely has fewer than three bytes a token


def trace_calls(turns: Sequence[Recording], earlier: Recording | None = None) -> list[TracedCall]:
    """The attempts that a model worked on in these turns, led by the last attempt of the turn before them."""
    tree = _Tree(turns[0])
    before = [a for a in earlier.model_attempts if a.reply and "." not in a.request.at] if earlier else []
    calls = [tree.add(attempt, earlier=True) for attempt in before[-1:]]
    for turn in turns:
        tree.begin(turn)
        calls += [tree.add(attempt) for attempt in turn.model_attempts if attempt.reply or _usage(attempt)]
    _size_pieces(calls)
    return calls


def _usage(attempt: ModelAttempt) -> Charge | None:
    charges = attempt.result.charges if attempt.result else []
    return charges[0] if charges and charges[0].input is not None else None


def _older_messages(run: Recording) -> int:
    """How many of its inherited messages are one piece. They end before a reply, to keep calls with their results."""
    history = run.started.history
    if history.length > _ITEMISED_MESSAGES and run.model_attempts:
        reader = FORMATS[run.model_attempts[0].request.api]
        recent = history.nodes(skip=history.length - _ITEMISED_MESSAGES)
        return next((node.length - 1 for node in recent if reader.role(node.message) == "assistant"), 0)
    return 0


class _Tree:
    def __init__(self, recording: Recording) -> None:
        self._recording = self._first_turn = recording
        self._older_messages = _older_messages(recording)
        self._head_root, self._tail_root = (Node(Piece("fee", "", 0, 0), None) for _ in range(2))
        self._children: dict[tuple[Node, int], Node] = {}
        self._settings: dict[int, Settings] = {}  # by id() of params
        self._heads: dict[int, Node] = {}  # by id() of params
        self._paths: dict[int, tuple[Node, int]] = {}  # by id() of a history: its end and its marker
        self._replies: dict[int, TracedCall] = {}
        self._askers: dict[str, TracedCall] = {}  # by the id of a tool call in their reply
        self._latest: dict[str, TracedCall] = {}  # by the agent's address
        self._tool_names: dict[str, str] = {}  # by call id
        self._compacted_steps: set[str] = set()
        self._turns: dict[str, Recording] = {}

    def begin(self, turn: Recording) -> None:
        """The calls that follow are of this turn. Its sub-agents are new, though their addresses are not."""
        goes_on = not turn.started.capture_id or bool(turn.started.after_run_id)
        self._recording = self._turns[turn.id] = turn
        self._latest = {lane: call for lane, call in self._latest.items() if goes_on and not lane}
        self._compacted_steps = {event.at for event in turn.all(Compacted)}

    def add(self, attempt: ModelAttempt, *, earlier: bool = False) -> TracedCall:
        request = attempt.request
        reply = FORMATS[request.api].parts(attempt.result.message) if attempt.result else []
        if not (settings := self._settings.get(id(request.params))):
            settings = self._settings[id(request.params)] = FORMATS[request.api].settings(request.params.value)
        agent, spent = self._recording.agent_name(request.at), not (earlier or request.copied)
        call = TracedCall(
            attempt, agent, spent, _usage(attempt), reply, settings, self._head_root, self._tail_root, earlier
        )
        call.head = self._head(call)
        call.tail, tail_marker = self._tail(call, request.history)
        lifted = lifetime(*[marker for _, marker in request.cache_marks]) if request.cache_marks else 0
        call.marker = max(settings.cache_seconds, settings.auto_cache_seconds, tail_marker, lifted)

        lane = address.agent_of(request.at)
        call.previous = self._latest.get(lane) if request.purpose == "turn" else None
        call.compacted = request.at in self._compacted_steps
        if self._recording.started.foreign:  # another program may go back to any earlier turn
            call.previous = call.tail.last or call.tail.origin or call.previous
        call.extends = call.previous is not None and _starts_with(call.tail, call.previous.tail)
        call.sibling = call.head.last
        call.head.last = call.tail.last = call
        if request.purpose == "turn":
            self._latest[lane] = call
        if attempt.reply:
            self._replies[call.reply_key] = call
            for part in reply:
                if part.call and part.call.id:
                    self._askers[part.call.id] = call
        return call

    def _head(self, call: TracedCall) -> Node:
        if not (node := self._heads.get(id(call.request.params))):
            node = self._head_root
            for piece in head_pieces(call.settings):
                node = self._child(node, piece, call)
            self._heads[id(call.request.params)] = node
        return node

    def _tail(self, call: TracedCall, history: History) -> tuple[Node, int]:
        unseen = []
        while history.parent is not None and id(history) not in self._paths:
            if history.length == self._older_messages:
                older = Piece("prompt", "older turns", hash(history), estimate_history(history))
                self._paths[id(history)] = self._child(self._tail_root, older, call, None, history.length - 1), 0
                break
            unseen.append(history)
            history = history.parent
        node, marker = self._paths.get(id(history), (self._tail_root, 0))
        for history in reversed(unseen):
            node, marker = self._message(node, history, call), max(marker, cache_seconds(history.message))
            self._paths[id(history)] = node, marker
        return node, marker

    def _message(self, node: Node, history: History, call: TracedCall) -> Node:
        reader, origin, verbatim = FORMATS[call.request.api], node.origin, False
        if reader.role(history.message) != "assistant":
            parts = reader.parts(history.message)
        elif (last := node.last) and last.attempt.reply and last.attempt.reply.message == history.message:
            parts, origin, verbatim = last.reply, last, True  # as nearly always, and it has been read already
        else:
            parts = reader.parts(history.message)
            key = reply_key(parts)
            # These find a reply again after the history before it has changed, or a program has reworded it.
            askers = (self._askers.get(part.call.id) for part in parts if part.call)
            alike = self._replies.get(key) or next(filter(None, askers), None)
            if origin := alike if alike and alike.tail is node else node.last or alike:
                self._replies[key] = origin
                verbatim = origin.reply_key in (key, reply_key(parts, with_ids=False))  # ids may be added later
        for part in parts:
            if (asked := part.call or part.server) and asked.id and not server_result(part):
                self._tool_names[asked.id] = asked.name
        for piece in message_pieces(parts):
            if piece.kind == "output":
                piece.verbatim = verbatim
            else:
                self._name(piece, node)
            node = self._child(node, piece, call, origin, history.length - 1)
        return node

    def _name(self, piece: Piece, before: Node) -> None:
        if piece.kind == "tool result":
            piece.name = self._tool_names.get(piece.call_id or "") or piece.name or "unknown"
        elif piece.kind == "prompt" and before.piece.kind == "output" and (ran := self._text_call(before.origin)):
            piece.kind, piece.name, piece.call_id = "tool result", ran.name, ran.id

    def _text_call(self, asked: TracedCall | None) -> ToolCall | None:
        """The tool that a reply called under the text protocol, where its result is a user message."""
        turn = self._turns.get(asked.request.run_id) if asked and asked.request.protocol == "text" else None
        made = turn.calls.get(address.child(asked.request.at, 1)) if asked and turn else None
        return made.call if made else None

    def _child(
        self, parent: Node, piece: Piece, call: TracedCall, origin: TracedCall | None = None, message: int = -1
    ) -> Node:
        if not (node := self._children.get(key := (parent, piece.content))):
            given = call.request.at == "1" and 0 <= message < self._first_turn.started.history.length
            node = self._children[key] = Node(piece, parent, call, origin, message, parent.depth + 1, given)
            call.new.append(node)
        return node


def _starts_with(node: Node, start: Node) -> bool:
    while node.parent and node.depth > start.depth:
        node = node.parent
    return node is start


def _size_pieces(calls: list[TracedCall]) -> None:
    """Providers count the tokens of whole requests only, so a piece's size is what it added to one."""
    sized: dict[tuple[TracedCall | None, int], Node] = {}  # a rewritten history repeats pieces in new places
    for call in calls:
        unsized = []
        for node in call.new:
            if same := sized.get((node.origin, node.piece.content)):
                node.tokens, node.measured = same.tokens, same.measured
            else:
                unsized.append(node)
        _add_up(call)
        _size(unsized, call)
        _add_up(call)
        for node in unsized:
            sized[node.origin, node.piece.content] = node


def _add_up(call: TracedCall) -> None:
    for node in call.new:
        node.end = (node.parent.end if node.parent else 0) + node.tokens


def _size(nodes: list[Node], call: TracedCall) -> None:
    before = call.previous
    if before and call.extends and before.head is call.head and _counts_alike(before, call):
        exact = True
        growth = call.tokens - before.tokens - (call.tail.end - before.tail.end)
    else:
        exact = len(nodes) == call.head.depth + call.tail.depth
        growth = call.tokens - call.head.end - call.tail.end
    if growth <= 0 or call.inflated:
        for node in nodes:
            node.tokens = node.piece.guess
        return
    reply = next((node for node in nodes if node.piece.verbatim), None)
    if reply and reply.origin and len(nodes) > 1 and 0 < (written := _resent_tokens(reply.origin)) < growth:
        exact = exact and all(part.kind != "thinking" for part in reply.origin.reply)  # which a server may strip
        reply.tokens, reply.measured = written, exact
        nodes, growth = [node for node in nodes if node is not reply], growth - written
    if len(nodes) == 1:
        nodes[0].tokens, nodes[0].measured = growth, exact
    else:
        _share(growth, nodes)


def _counts_alike(before: TracedCall, call: TracedCall) -> bool:
    return bool(before.usage) and not before.inflated and before.attempt.model == call.attempt.model


def _resent_tokens(call: TracedCall) -> int:
    """The output tokens of a reply that come back as input, or 0 if its usage does not say."""
    result = call.attempt.result
    if not result or len(result.charges) != 1 or call.server_tools:
        return 0
    return 0 if FORMATS[call.request.api].receipt(result.envelope).thinking_tokens else result.charges[0].output or 0


def _share(tokens: float, nodes: list[Node]) -> None:
    """Share tokens out by length. Providers add hidden text for tools, so schemas and media take what is left over."""
    elastic = [node for node in nodes if node.piece.kind == "tool schema" or node.piece.media]
    factor = tokens / (sum(node.piece.guess for node in nodes) or 1)
    for node in nodes:
        node.tokens = node.piece.guess * (min(factor, _MAX_TOKENS_PER_GUESS) if elastic else factor)
    left, guessed = tokens - sum(node.tokens for node in nodes), sum(node.piece.guess for node in elastic)
    for node in elastic:
        node.tokens += left * node.piece.guess / guessed
