"""How many tokens each piece has. Providers count whole requests only, so a piece's size is what it added to one."""

from __future__ import annotations

from harness.analysis.cost.calls import Call, Node
from harness.formats import FORMATS
from harness.providers.tokens import BYTES_PER_TOKEN

_MAX_TOKENS_PER_GUESS = BYTES_PER_TOKEN / 3  # text rarely has fewer than three bytes a token


def size_pieces(calls: list[Call]) -> None:
    sized: dict[tuple[Call | None, int], Node] = {}  # a rewritten history repeats pieces in new places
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


def _add_up(call: Call) -> None:
    for node in call.new:
        node.end = (node.parent.end if node.parent else 0) + node.tokens


def _size(nodes: list[Node], call: Call) -> None:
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


def _counts_alike(before: Call, call: Call) -> bool:
    return bool(before.usage) and not before.inflated and before.attempt.model == call.attempt.model


def _resent_tokens(call: Call) -> int:
    """The output tokens of a reply that come back as input, or 0 if its usage does not say."""
    result = call.attempt.result
    if not result or len(result.charges) != 1 or call.server_tools:
        return 0
    return 0 if FORMATS[call.request.api].receipt(result.envelope).thinking_tokens else result.charges[0].output or 0


def _share(tokens: float, nodes: list[Node]) -> None:
    """By length. Providers add hidden instructions for tools, so schemas and media take what text cannot explain."""
    elastic = [node for node in nodes if node.piece.kind == "tool schema" or node.piece.media]
    factor = tokens / (sum(node.piece.guess for node in nodes) or 1)
    for node in nodes:
        node.tokens = node.piece.guess * (min(factor, _MAX_TOKENS_PER_GUESS) if elastic else factor)
    left, guessed = tokens - sum(node.tokens for node in nodes), sum(node.piece.guess for node in elastic)
    for node in elastic:
        node.tokens += left * node.piece.guess / guessed
