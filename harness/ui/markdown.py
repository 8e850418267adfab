"""Recorded text as HTML. Only Markdown that can mean nothing else is rendered, since `2*3*4` must not become 234."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup

_MAX_CHARS = 100_000  # longer text is shown as it is
_MARKS = re.compile(r"\*+|_+")
_BOLD_MARK = re.compile(r"(?<![^\s(\[])\*\*(?=[^\s*/.,)])|(?<=[^\s*/(])\*\*(?![^\s.,:;!?)\]])")
_WORD = re.compile(r"[^\W_]+")


class _Markdown(MarkdownIt):
    """No HTML and no images, so that text loads nothing. Links go to the web only."""

    def __init__(self) -> None:
        super().__init__("zero")
        self.enable(["heading", "list", "fence", "table", "backticks", "emphasis", "link"])
        self.inline.ruler.before("emphasis", "literal_marks", _keep_literal_marks)
        self.add_render_rule("list_item_open", _list_item)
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


def _list_item(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """An item keeps its marker, since a browser would renumber a list, and give + and - the same bullet."""
    return f'<li data-marker="{tokens[index].info}{tokens[index].markup}">'  # digits, and one of -+*.)


_MARKDOWN = _Markdown()


def rendered(text: str) -> Markup | None:
    """None where the text is best shown as it is: it holds no Markdown, or rendering would drop a word."""
    if len(text) > _MAX_CHARS:
        return None
    html = _MARKDOWN.render(text)
    has_markdown = re.search(r"<(?!/?p>)", html)
    loses_words = Counter(_WORD.findall(text)) - Counter(_WORD.findall(html))  # as a table does with a row too long
    return Markup(html) if has_markdown and not loses_words else None
