"""harness import"""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import track

from harness.cassette import scores_file
from harness.cli.options import FormatOption, HomeOption, TagOption, parse_pairs, use_home
from harness.cli.output import complain, err, print_json, print_rows, text
from harness.core.errors import CassetteError, SetupError
from harness.core.formatting import count
from harness.core.home import Home
from harness.store.database import refresh
from harness.store.fetch import fetch
from harness.store.filters import parse_time
from harness.traffic.importing import Imported, Importer, UnknownFormat, files_under
from harness.traffic.unrecorded_requests import UnrecordedRequests

_COLUMNS = ("run_id", "new", "model_calls", "other_requests", "source", "unread_calls")
_MOST_ROWS = 10  # of a table


def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Cassettes, OTLP traces, transcripts, scores files, folders, or URLs of shipped runs.",
        ),
    ],
    since: Annotated[
        str | None, typer.Option(help="From a URL, only what was shipped since: 7d, 12h or a date.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The agent's name in the new runs. By default, the file's.")] = None,
    score: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Make a score of a transcript's field. May be repeated.")
    ] = None,
    tag: TagOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Import cassettes, vcrpy files, traces and transcripts as conversations. Importing a file again adds nothing."""
    folder, urls = use_home(home), [source for source in sources if "://" in source]
    paths = [Path(source).expanduser() for source in sources if source not in urls]
    if since and not urls:
        raise SetupError("--since applies to a URL of shipped cassettes, such as file:///srv/cassettes.")
    if (tag or name or score) and not paths:
        raise SetupError("--tag, --name and --score apply to files. Shipped runs stay as they are.")
    failed = sum(_fetch(folder, url, since, "table" if paths else style) for url in urls)
    failed += _import(paths, Importer(folder, parse_pairs(tag), name, score or ()), style) if paths else 0
    refresh(folder)
    raise typer.Exit(2 if failed else 0)


def _fetch(home: Home, url: str, since: str | None, style: str) -> int:
    """How many files failed."""
    fetched = fetch(home, url, parse_time(since) if since else None)
    for problem in fetched.problems:
        complain(CassetteError(problem))
    if style == "json":
        print_json(fetched)
    err().print(f"Fetched {count(len(fetched.new), 'cassette')}; {fetched.unchanged:,} already here.")
    _add_notes(fetched.scores, fetched.warnings)
    return len(fetched.problems)


def _import(paths: list[Path], importer: Importer, style: str) -> int:
    """How many files failed."""
    files = list(files_under(paths))
    imported: list[Imported] = []
    failed, skipped = 0, list[Path]()
    for file in track(files, "Importing", console=err(), transient=True, disable=not err().is_terminal):
        try:
            imported.append(importer.add(file))
        except CassetteError as error:
            if isinstance(error, UnknownFormat) and file not in paths:
                skipped.append(file)
            else:
                complain(error)
                failed += 1
    if skipped:
        others = f" Nor are {count(len(skipped) - 1, 'other file')}." if len(skipped) > 1 else ""
        err().print(text(f"Skipped {skipped[0]}: it is not a cassette.{others}", "dim"))
    if not (imported or failed):
        raise CassetteError(f"There are no cassettes in {', '.join(map(str, paths))}.")
    _report([each for each in imported if each.source.suffix != scores_file.SUFFIX], failed, style)
    _add_notes(sum(each.scores for each in imported), [warning for each in imported for warning in each.warnings])
    return failed


def _report(imported: list[Imported], failed: int, style: str) -> None:
    rows = [_row(each) for each in imported]
    if style == "table" and len(rows) > _MOST_ROWS:
        err().print(text("`harness runs` lists the runs, and --format json gives a row for each file.", "dim"))
    elif rows or style == "json":
        print_rows(_COLUMNS, rows, style)
    new = [each for each in imported if each.is_new]
    left = {
        "already here": sum(bool(each.run_ids) for each in imported) - len(new),
        "with no model call": sum(not each.run_ids for each in imported),
        "failed": failed,
    }
    summary = f"Imported {count(len(new), 'file')} with {count(sum(each.model_calls for each in new), 'model call')}"
    err().print("; ".join([summary, *(f"{number:,} {what}" for what, number in left.items() if number)]) + ".")
    if conversations := sum((each.conversations for each in imported), Counter[str]()):
        err().print(f"Conversations: {', '.join(f'{number:,} {what}' for what, number in conversations.items())}.")
    for line in sum((each.unrecorded_requests for each in imported), UnrecordedRequests()).lines():
        err().print(text(line))


def _row(file: Imported) -> tuple[object, ...]:
    run_id, unrecorded_requests = next(iter(file.run_ids), None), file.unrecorded_requests
    return (
        run_id,
        file.is_new,
        file.model_calls,
        unrecorded_requests.total(),
        str(file.source),
        unrecorded_requests.model_calls.total() + file.unread_spans,
    )


def _add_notes(new_scores: int, warnings: list[str]) -> None:
    if new_scores:
        err().print(f"Added {count(new_scores, 'score')}.")
    for warning in dict.fromkeys(warnings):
        err().print(text(f"Warning: {warning}", "yellow"))
