"""Recorded text as HTML. Only Markdown that can mean nothing else is rendered, since `2*3*4` must not become 234."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import unescape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from harness.formats.base import Part, Source

_MAX_CHARS = 100_000  # longer text is shown as it is
_MARKS = re.compile(r"\*+|_+")
_BOLD_MARK = re.compile(r"(?<![^\s(\[])\*\*(?=[^\s*/.,)])|(?<=[^\s*/(])\*\*(?![^\s.,:;!?)\]])")
_CONTENT = re.compile(r"[^\W_]+|[^\s*`~|:()\[\]-]")  # a word, or any sign but those that rendering uses up

# A citation's mark goes through the Markdown renderer as text. The comma lets a `**` just before it still close.
_CITATION = ",\ue000{}\ue001"
_CITATIONS = re.compile(_CITATION.format("([0-9]+)"))


class _Markdown(MarkdownIt):
    """No HTML and no images, so that text loads nothing. Links go to the web only."""

    def __init__(self) -> None:
        super().__init__("zero")
        self.enable(["heading", "list", "fence", "table", "backticks", "emphasis", "link"])
        self.inline.ruler.before("emphasis", "literal_marks", _keep_literal_marks)
        for rule in ("list_item_open", "heading_open"):
            self.add_render_rule(rule, _with_marker)
        for cell in ("th", "td"):  # their alignment would be an inline style
            self.add_render_rule(f"{cell}_open", lambda *_, tag=cell: f"<{tag}>")

    def validateLink(self, url: str) -> bool:
        return is_web_link(url)


def is_web_link(url: str) -> bool:
    return url.lower().startswith(("http://", "https://", "mailto:"))


def _keep_literal_marks(state: StateInline, silent: bool) -> bool:
    """Stars and underscores are text, as in `2*3*4` and `__init__`, but for a pair of stars around whole words."""
    marks = _MARKS.match(state.src, state.pos, state.posMax)
    if not marks or _BOLD_MARK.match(state.src, state.pos):
        return False
    if not silent:
        state.pending += marks[0]
    state.pos = marks.end()
    return True


def _with_marker(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """CSS shows the marker as recorded. A browser would renumber a list, and `# 1 seller` would lose its sign."""
    token = tokens[index]
    return f'<{token.tag} data-marker="{token.info}{token.markup}">'  # digits, and some of -+*.)#


_MARKDOWN = _Markdown()


def rendered(text: str) -> Markup | None:
    """None where the text is best shown as it is: it holds no Markdown, or rendering would drop some of it."""
    if len(text) > _MAX_CHARS:
        return None
    html = _MARKDOWN.render(text)
    has_markdown = re.search(r"<(?!/?p>)", html)
    lost = Counter(_CONTENT.findall(text)) - Counter(_CONTENT.findall(unescape(html)))  # as of a table's too long row
    return Markup(html) if has_markdown and not lost else None


@dataclass(frozen=True)
class Prose:
    html: Markup
    is_markdown: bool
    sources: list[Source]  # mark 1 is the first


def prose(part: Part) -> Prose:
    """An answer with numbered marks where it cites its sources."""
    sources: dict[tuple[str, str], Source] = {}
    pieces, position = list[str](), 0
    for citation in sorted(part.citations, key=lambda citation: citation.end):
        page = citation.source.url, citation.source.title
        sources.setdefault(page, citation.source)
        mark = _CITATION.format(list(sources).index(page) + 1)
        end = len(part.text[: citation.end].rstrip())  # at a line's start, a mark would undo a list item or a heading
        if end > position or mark not in pieces[-1:]:
            pieces += [part.text[position:end], mark]
        position = end
    text = "".join([*pieces, part.text[position:]])
    markdown = rendered(text)
    html = markdown or escape(text)
    return Prose(
        Markup(_CITATIONS.sub(r"<sup>[\1]</sup>", str(html))) if sources else html, bool(markdown), [*sources.values()]
    )
