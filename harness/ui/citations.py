"""An answer with numbered marks where it cites its sources."""

from __future__ import annotations

import re
from dataclasses import dataclass

from markupsafe import Markup, escape

from harness.formats.base import Part, Source
from harness.ui.markdown import rendered

# A mark goes through the Markdown renderer as text. The comma lets a `**` just before it still close.
_MARK = ",\ue000{}\ue001"
_MARKS = re.compile(_MARK.format("([0-9]+)"))


@dataclass(frozen=True)
class Prose:
    html: Markup
    is_markdown: bool
    sources: list[Source]  # mark 1 is the first


def prose(part: Part) -> Prose:
    sources: dict[tuple[str, str], Source] = {}
    pieces, position = list[str](), 0
    for citation in sorted(part.citations, key=lambda citation: citation.end):
        page = citation.source.url, citation.source.title
        sources.setdefault(page, citation.source)
        mark = _MARK.format(list(sources).index(page) + 1)
        end = len(part.text[: citation.end].rstrip())  # at a line's start, a mark would undo a list item or a heading
        if end > position or mark not in pieces[-1:]:
            pieces += [part.text[position:end], mark]
        position = end
    text = "".join([*pieces, part.text[position:]])
    markdown = rendered(text)
    html = markdown or escape(text)
    return Prose(
        Markup(_MARKS.sub(r"<sup>[\1]</sup>", str(html))) if sources else html, bool(markdown), [*sources.values()]
    )
