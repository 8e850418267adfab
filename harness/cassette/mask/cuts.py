"""Hide what a cut left of a secret. No mask knows half a key, so the text is looked up as it was before the cut."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from os.path import commonprefix

from harness.cassette.mask.places import MASKED

CUT_CLUE = "[… "
CUT_NOTE = re.compile(r"(\n\[… [\d,]+ of [\d,]+ characters were cut here …\]\n)")  # as agent.cutting.cut writes it

_REACH = 16_384  # how far a secret may go on past a cut
_EDGE_LENGTHS = (256, 64, 16, 4)  # a text is found by its characters next to the cut: as many as will match

# The text around recent cuts that split a secret, for a later run that is given `history=run.messages`.
_split_in_this_process: deque[str] = deque(maxlen=64)


class Cuts:
    def __init__(self, hide: Callable[[str], str]) -> None:
        self._hide = hide
        self.recent: deque[str] = deque(maxlen=32)  # whole texts that are about to be cut
        self.with_secrets: dict[str, None] = {}  # texts in which something is hidden, and which compaction may cut

    def hide_edges(self, text: str) -> str:
        pieces = CUT_NOTE.split(text)
        if len(pieces) == 1:
            return text
        wholes = [*reversed(self.recent.copy()), *self.with_secrets.copy(), *_split_in_this_process.copy()]
        sources = [source for whole in wholes for source in CUT_NOTE.split(whole)[::2]]
        for note in range(1, len(pieces), 2):
            pieces[note - 1] = self._hide_edge(pieces[note - 1], sources, 1)
            pieces[note + 1] = self._hide_edge(pieces[note + 1], sources, -1)
        return "".join(pieces)

    def _hide_edge(self, kept: str, sources: list[str], way: int) -> str:
        """With a `way` of 1 the cut is at the end of `kept`. With -1 it is at the start, and all is read backwards."""
        edges = (kept[::way][-length:] for length in _EDGE_LENGTHS if kept)
        found = next(((edge, source) for edge in edges for source in sources if edge[::way] in source), None)
        if not found:
            return kept
        edge, source = found
        text, whole = kept[::way], source[::way]
        end = whole.index(edge) + len(edge)
        length = len(commonprefix([text[::-1], whole[:end][::-1]]))  # noqa: RUF071 (these are not paths)
        alone, in_whole = (self._hide(whole[end - length : stop][::way])[::way] for stop in (end, end + _REACH))
        if in_whole.startswith(alone):
            return kept
        around = whole[end - length : end + _REACH][::way]
        if around not in self.with_secrets:
            self.with_secrets[around] = None
            _split_in_this_process.append(around)
        return (text[:-length] + commonprefix([alone, in_whole]) + MASKED[::way])[::way]  # noqa: RUF071
