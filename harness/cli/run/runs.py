"""harness runs"""

from __future__ import annotations

from typing import Annotated, Literal

import typer
from rich.text import Text

from harness.cli import options
from harness.cli.output import STATUS_STYLES, err, print_rows, score_text, text
from harness.core.formatting import count, dollars, duration, shorten
from harness.core.jsonio import dumps
from harness.core.values import Status
from harness.store.database import connect
from harness.store.filters import RunFilter
from harness.store.queries import Listing, Order, list_conversations, list_runs, without_settled
from harness.store.rows.cells import Row


def command(
    status: Annotated[Status | None, typer.Option(help="Only runs with this status.")] = None,
    agent: options.AgentFilterOption = None,
    model: Annotated[str | None, typer.Option(help="Only runs that called a model whose name starts so.")] = None,
    tag: options.TagOption = None,
    origin: Annotated[Literal["live", "proxy", "import", "test"] | None, typer.Option(help="Only such runs.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Only this conversation's runs.")] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    search: Annotated[
        str | None, typer.Option(help="Text in an id, a tag's value, a message, or a tool's name or result.")
    ] = None,
    score: options.ScoreFilterOption = None,
    finding: options.FindingOption = None,
    whole: Annotated[bool, typer.Option("--whole", help="A row for each conversation with a matching turn.")] = False,
    sort: Annotated[Order, typer.Option(help="What comes first.")] = "newest",
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, max=10**9, help="How many. 0 lists all.")] = 20,
    style: options.TabularFormatOption = "table",
    home: options.HomeOption = None,
) -> None:
    """List recorded runs, the newest first."""
    where = RunFilter.parse(
        status=status,
        agent=agent,
        model=model,
        origin=origin,
        conversation=conversation,
        tags=options.parse_pairs(tag),
        since=since,
        until=until,
        search=search,
        scores=score,
        finding=finding,
    )
    folder = options.use_home(home)
    with connect(folder) as db:
        listing = (list_conversations if whole else list_runs)(
            db, without_settled(db, where, folder), sort, limit or None
        )
    if style != "table":
        rows = (row | {"scores": dumps(row["scores"])} if style == "csv" else row for row in listing.rows)
        print_rows(listing.columns, [list(row.values()) for row in rows], style)
    elif listing.rows:
        _print_table(listing)
    elif where == RunFilter():
        err().print(text(f"There are no runs in {folder.runs} yet. Try `harness demo` or `harness run`."))
    else:
        err().print("No run matches.")
    if listing.total > len(listing.rows):
        total = count(listing.total, "conversation" if whole else "run")
        err().print(f"{len(listing.rows):,} of {total}. --limit 0 lists all.", style="dim")


def _print_table(listing: Listing) -> None:
    """Without the columns that no row has a value for."""
    lines = [_line(row) for row in listing.rows]
    headings = [heading for heading in lines[0] if any(line[heading] is not None for line in lines)]
    print_rows(headings, [["" if line[name] is None else line[name] for name in headings] for line in lines])


def _line(row: Row) -> Row:
    has_reason = row["status"] in ("stopped", "failed", "interrupted") and row["reason"] != row["status"]
    return {
        "last run" if "turns" in row else "run": row["run_id"],
        "started": f"{row['started_at']:%Y-%m-%d %H:%M}",
        "agent": row["agent"],
        "status": text(
            f"{row['status']}: {row['reason']}" if has_reason else row["status"], STATUS_STYLES[row["status"]]
        ),
        "scores": Text(", ").join(score_text(**score) for score in row["scores"]) or None,
        "turns": row.get("turns"),
        "steps": row["steps"],
        "time": None if row["duration_ms"] is None else duration(row["duration_ms"]),
        "cost": dollars(row["cost_usd"], row["unpriced_calls"]),
        "prompt": shorten(row["prompt"], 40),
    }
