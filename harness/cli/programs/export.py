"""`harness export`. Each format's libraries are slow to import, so only the wanted one is."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from harness.cassette.locate import captured_with, locate_all
from harness.cassette.recording import Recording
from harness.cli.options import HomeOption, use_home
from harness.cli.output import err, text
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.core.home import Home


def command(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="For --vcr and --otlp.")] = None,
    vcr: Annotated[Path | None, typer.Option(metavar="FILE", help="Write RUN as a vcrpy cassette.")] = None,
    otlp: Annotated[bool, typer.Option("--otlp", help="Send RUN's spans to OTEL_EXPORTER_OTLP_ENDPOINT.")] = False,
    parquet: Annotated[
        str | None, typer.Option(metavar="DEST", help="Add all runs' tables to a folder or an S3 URL.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Export a run to vcrpy or an OTLP collector, or all runs to Parquet."""
    if bool(run) != bool(vcr or otlp) or not (run or parquet):
        raise SetupError(
            "Write `harness export RUN --vcr FILE`, `harness export RUN --otlp` or `harness export --parquet DEST`."
        )
    folder = use_home(home)
    runs = locate_all(run, folder) if run else []
    runs = captured_with(runs[0]) if len(runs) == 1 else runs
    if vcr:
        _to_vcr(runs, vcr)
    if otlp:
        _to_otlp(runs)
    if parquet:
        _to_parquet(folder, parquet)


def _to_vcr(runs: list[Recording], path: Path) -> None:
    from harness.traffic.vcrpy.writing import write_vcr

    if path.suffix == ".jsonl":
        raise SetupError(f"{path} is named like a harness cassette. End a vcrpy file's name in .yaml or .json.")
    err().print(text(f"Wrote {count(write_vcr(runs, path), 'model call')} to {path}."))


def _to_otlp(runs: list[Recording]) -> None:
    from harness.telemetry.otlp import export_spans

    for run in runs:
        err().print(text(f"Sent {count(export_spans(run), 'span')} of trace {run.started.trace_id}."))


def _to_parquet(home: Home, dest: str) -> None:
    from harness.store.database import export_parquet

    exported = export_parquet(home, dest)
    err().print(f"Exported {count(exported.runs, 'run')} in {count(exported.files, 'file')}.")
