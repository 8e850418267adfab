"""The list of runs, or of conversations."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from aiohttp import web
from duckdb import DuckDBPyConnection

from harness.core.errors import SetupError
from harness.core.values import Status
from harness.store.database import connect
from harness.store.filters import RunFilter
from harness.store.folder import change_token
from harness.store.queries import Order, list_conversations, list_runs, problems, settled_elsewhere, without_settled
from harness.ui.page_request import PageRequest
from harness.ui.rendering import sql

PAGE_SIZE = 50


@dataclass(frozen=True)
class ListChoice:
    """What the address of a list asks for."""

    where: RunFilter
    order: Order
    whole: bool  # a row for each conversation

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> ListChoice:
        given = {name: value.strip() for name, value in query.items() if value.strip()}
        name, equals, value = given.get("tag", "").partition("=")
        if name and not equals:
            raise SetupError(f"A tag is NAME=VALUE, such as customer=acme, not {name!r}.")
        as_typed = ("status", "agent", "model", "conversation", "finding", "since", "until")
        where = RunFilter.parse(
            **{field: given.get(field) for field in as_typed},
            tags={name: value} if name else {},
            search=given.get("q"),
            scores=[given["score"]] if "score" in given else [],
            tool_errors="tool_errors" in given,
        )
        order: Order = next((each for each in get_args(Order) if each == given.get("sort")), "newest")
        return cls(where, order, "whole" in given)


@dataclass(frozen=True)
class RowNotes:
    turn: int
    turns: int
    severity: str | None  # of its worst finding
    summary: str | None
    asking_for: str | None  # the tool whose approval it is asking for at a terminal
    quiet_ms: float  # of a running run, the time since its last event


def runs(request: PageRequest) -> web.Response:
    (choice, mistakes), token = usable_choice(request.given), change_token(request.home)
    find = list_conversations if choice.whole else list_runs
    with connect(request.home) as db:
        offset = (request.page_number() - 1) * PAGE_SIZE
        where = without_settled(db, choice.where, request.home)
        listing = find(db, where, choice.order, PAGE_SIZE, offset)
        pager = request.pager(listing.total, PAGE_SIZE)
        if pager.offset != offset:  # the page lies beyond the last
            listing = find(db, where, choice.order, PAGE_SIZE, pager.offset)
        of_page = {"run_ids": [row["run_id"] for row in listing.rows], "whole": choice.whole}
        notes = {run_id: RowNotes(*rest) for run_id, *rest in db.execute(sql("row_notes"), of_page).fetchall()}
        choices, unreadable = _choices(db), problems(db)
    return request.render(
        "runs",
        code=400 if mistakes else 200,
        mistakes=mistakes,
        rows=listing.rows,
        notes=notes,
        settled=settled_elsewhere((row["run_id"] for row in listing.rows if row["status"] == "waiting"), request.home),
        pager=pager,
        choice=choice,
        is_filtered=choice.where != RunFilter() or mistakes,
        choices=choices,
        unreadable=unreadable,
        version=token,
    )


def version(request: PageRequest) -> web.Response:
    """An open list asks for this, and is brought up to date when it changes."""
    ticks = f" {time.time() // 3}" if request.get("running") else ""  # the token misses a run's death
    return web.Response(text=change_token(request.home) + ticks)


def usable_choice(query: Mapping[str, str]) -> tuple[ListChoice, dict[str, str]]:
    """The list without the fields that make no sense, and what is wrong with each of those."""
    usable, mistakes, choice = dict[str, str](), {}, ListChoice.parse({})
    for field, value in query.items():
        try:
            choice = ListChoice.parse(usable | {field: value})
            usable[field] = value
        except SetupError as error:
            mistakes[field] = str(error)
    return choice, mistakes


def _choices(db: DuckDBPyConnection) -> dict[str, dict[str, str]]:
    """For each filter, the values that it offers and their labels."""
    agents, models, causes, scores = (values or [] for values in db.execute(sql("choices")).fetchall()[0])
    tests = {"false": "failed", "true": "passed", "none": "unscored"}
    return {
        "status": {status: status for status in get_args(Status)},
        "agent": {agent: agent for agent in agents},
        "model": {model: model for model in models},
        "finding": {cause: cause.replace("_", " ") for cause in causes},
        "score": {
            f"{name}={word}": f"{name} {label}".strip() for name in ("", *scores) for word, label in tests.items()
        },
    }
