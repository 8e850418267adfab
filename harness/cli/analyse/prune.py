"""harness prune"""

from __future__ import annotations

from collections import Counter
from typing import Annotated

import typer

from harness.cli.options import FormatOption, HomeOption, TagOption, parse_pairs, use_home
from harness.cli.output import out, print_json
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.store import prune
from harness.store.database import connect, refresh
from harness.store.filters import parse_time
from harness.traffic.otlp.assembly import pruning_spans


def command(
    older_than: Annotated[str | None, typer.Option(metavar="TIME", help="An age such as 30d, or a date.")] = None,
    tag: TagOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")] = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Remove the runs that match every option given, from cassettes, logs and index.

    Kept, waiting, running and unshipped ones stay. So does what each run cost, by day, model and agent.
    """
    if not older_than and not tag:
        raise SetupError("Say which runs to remove: --older-than 30d, --tag NAME=VALUE or both. Try --dry-run first.")
    folder, cutoff = use_home(home), parse_time(older_than, bare_minutes=False) if older_than else None
    with connect(folder) as db:
        plan = prune.plan(db, folder, cutoff, parse_pairs(tag), ship=not dry_run)
        if not dry_run:
            with pruning_spans(folder, cutoff, parse_pairs(tag)):
                prune.remove(db, plan, folder)
    gone = [run for run in plan.runs.values() if not run.spared]
    if not dry_run:
        refresh(folder)
    spared = {run.run_id: run.spared for run in plan.runs.values() if run.spared}
    if style == "json":
        print_json({"dry_run": dry_run, "removed": [run.run_id for run in gone], "spared": spared})
    else:
        if dry_run:
            print(*(f"{run.run_id}\n" for run in gone), sep="", end="")
        out().print(f"{'Would remove' if dry_run else 'Removed'} {count(len(gone), 'run')}.")
        for reason, number in Counter(spared.values()).items():
            out().print(f"Spared {count(number, 'run')}: {reason}.")
