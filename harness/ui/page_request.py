"""A request as a page sees it, and the run that its address names. Nothing here waits for the index."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from yarl import URL

from harness.analysis.diagnosis.commands import reference_to
from harness.analysis.loading import load_run
from harness.cassette.locate import locate_all
from harness.cassette.reader import is_being_written
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_path
from harness.core.errors import CassetteError, SetupError
from harness.core.home import Home
from harness.ui.rendering import render

T = TypeVar("T")

_NAME = re.compile(r"[\w-]{1,200}(#[0-9]{1,9})?")  # an id, or a kept name with a run's number; never a path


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
    extra: int = 0  # how many items of the next page are shown too

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.offset + self.size + self.extra, self.total)

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.end]


def load(home: Home, name: str) -> Recording:
    if not _NAME.fullmatch(name):
        raise CassetteError(f"{name!r} is no run id or kept name. To view a file, `harness import` it first.")
    return load_run(name, home)


def names_of(turns: list[Recording], home: Home, typed: str) -> dict[str, str]:
    """By run id, the name that finds each turn. That is its id, but for the turns of a kept cassette."""
    names = {turn.id: turn.id for turn in turns}
    if reference_to(turns[-1], home, "") != turns[-1].id:
        kept = typed.partition("#")[0]
        runs = locate_all(kept, home)
        names |= {run.id: f"{kept}#{number}" for number, run in enumerate(runs, 1)} | {runs[-1].id: kept}
    return names


def of_run(page: Callable[[PageRequest, Recording], web.Response]) -> Page:
    """`last` and parts of ids lead on to the run's own address, so that an open page never turns into another run's."""

    def loading(request: PageRequest) -> web.Response:
        run = load(request.home, request.get("run"))
        name = reference_to(run, request.home, request.get("run"))
        if name != request.get("run"):
            _, section, _, *rest = request.url.parts
            raise web.HTTPFound(request.url.with_path("/".join(["", section, name, *rest]), keep_query=True))
        return page(request, run)

    return loading


def run_version(request: PageRequest) -> web.Response:
    """An open page asks for this, and is brought up to date when it changes."""
    return web.Response(text=_version_of_file(_cassette_of(request.home, request.get("run"))))


def version_shown(run: Recording) -> str:
    """A cassette that is being written may have grown since it was read, so its page asks again at once."""
    return "" if run.being_written else _version_of_file(run.path)


@lru_cache(maxsize=256)  # so that a poll reads no cassette
def _cassette_of(home: Home, name: str) -> Path | None:
    return load(home, name).path


def _version_of_file(cassette: Path | None) -> str:
    """It changes with each event and score, when the writer dies, and each second while the run's time goes on."""
    facts: list[object] = []
    with suppress(OSError):
        if cassette:
            facts += [is_being_written(cassette) and int(time.time()), cassette.stat().st_size]
            facts.append(scores_path(cassette).stat().st_size)
    return " ".join(map(str, facts))
