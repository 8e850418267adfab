"""A request, as a page sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from yarl import URL

from harness.core.errors import SetupError
from harness.core.home import Home
from harness.ui.rendering import render

T = TypeVar("T")


@dataclass(frozen=True)
class PageRequest:
    home: Home
    url: URL
    given: Mapping[str, str]  # from the path, the query and the form
    read_only: bool
    by_the_user: bool  # the browser says that it comes from a page of ours, the address bar or a bookmark

    def get(self, name: str) -> str:
        return self.given.get(name, "").strip()

    def page_number(self, default: int = 1) -> int:
        asked = self.get("page") or str(default)
        if not (asked.isdecimal() and len(asked) < 10):
            raise SetupError(f"The page must be a number, not {asked!r}.")
        return max(int(asked), 1)

    def pager(self, total: int, size: int, holding: int = 0) -> Pager:
        """The page that is asked for, or else the one that holds the item numbered `holding`, from 0."""
        last = max(1, -(-total // size))
        return Pager(min(self.page_number(holding // size + 1), last), last, size, total)

    def render(self, template: str, *, code: int = 200, **values: Any) -> web.Response:
        return web.Response(text=render(template, page_request=self, **values), status=code, content_type="text/html")


Page = Callable[[PageRequest], web.Response]


@dataclass(frozen=True)
class Pager:
    number: int
    last: int
    size: int
    total: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.offset + self.size]
