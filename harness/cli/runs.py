"""harness runs"""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from harness.cli.options import HomeOption, TabularFormatOption, TagOption, parse_pairs, use_home
from harness.cli.output import STATUS_STYLES, err, print_rows, text
from harness.core.formatting import count, dollars, duration, shorten
from harness.core.values import Status
from harness.store import schema
from harness.store.database import connect
from harness.store.queries import Order, RunFilter, find_runs, rows_of
from harness.store.rows import Row
from harness.store.times import parse_time

_HEADINGS = ("run", "started", "agent", "status", "steps", "time", "cost", "prompt")


def command(
    status: Annotated[Status | None, typer.Option(help="Only runs with this status.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's runs.")] = None,
    model: Annotated[str | None, typer.Option(help="Only runs that called a model whose name starts so.")] = None,
    tag: TagOption = None,
    origin: Annotated[Literal["live", "proxy", "import", "test"] | None, typer.Option(help="Only such runs.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Only this conversation's runs.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="An age such as 7d, or a date.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only runs that began before it.")] = None,
    search: Annotated[str | None, typer.Option(help="Text in the prompt, the answer or a tool's result.")] = None,
    sort: Annotated[Order, typer.Option(help="What comes first.")] = "newest",
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, max=10**9, help="How many. 0 lists all.")] = 20,
    style: TabularFormatOption = "table",
    home: HomeOption = None,
) -> None:
    """List recorded runs, the newest first."""
    start, end = (parse_time(time) if time else None for time in (since, until))
    where = RunFilter(status, agent, model, origin, conversation, parse_pairs(tag), start, end, search)
    folder = use_home(home)
    with connect(folder) as db:
        matching = find_runs(db, where, sort)
        runs, total = rows_of(db, matching[: limit or None]), len(matching)
    if style != "table":
        print_rows([column.name for column in schema.tables()["runs"]], [list(run.values()) for run in runs], style)
    elif runs:
        print_rows(_HEADINGS, map(_line, runs))
    elif where == RunFilter():
        err().print(text(f"There are no runs in {folder.runs} yet. Try `harness demo` or `harness run`."))
    else:
        err().print("No run matches.")
    if total > len(runs):
        err().print(f"{len(runs):,} of {count(total, 'run')}. --limit 0 lists all.", style="dim")


def _line(run: Row) -> list[object]:
    has_reason = run["status"] in ("stopped", "failed", "interrupted") and run["reason"] != run["status"]
    return [
        run["run_id"],
        f"{run['started_at']:%Y-%m-%d %H:%M}",
        run["agent"],
        text(f"{run['status']}: {run['reason']}" if has_reason else run["status"], STATUS_STYLES[run["status"]]),
        run["steps"],
        duration(run["duration_ms"]),
        dollars(run["cost_usd"], run["unpriced_calls"]),
        shorten(run["prompt"], 40),
    ]
