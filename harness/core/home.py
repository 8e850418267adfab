"""The home folder, under which everything is stored."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_OWNER_AND_GROUP = 0o770  # less the umask


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def find(cls, given: str | os.PathLike[str] | None = None, *, near: Path | None = None) -> Home:
        """`given`, else HARNESS_HOME, else the nearest project folder upwards, else the working directory."""
        if named := given or os.environ.get("HARNESS_HOME"):
            return cls(Path(named).expanduser().absolute())
        here = near or Path.cwd()
        projects = (p for p in (here, *here.parents) if (p / "pyproject.toml").exists() or (p / ".git").exists())
        return cls(next(projects, here))

    @cached_property
    def kept(self) -> Path:
        return self.root / "cassettes"

    @cached_property
    def runs(self) -> Path:
        return self.kept / "runs"

    @cached_property
    def traces(self) -> Path:
        return self.root / "traces"

    @cached_property
    def database(self) -> Path:
        return self.traces / "traces.duckdb"

    @cached_property
    def spans(self) -> Path:
        return self.traces / "spans.sqlite"

    @cached_property
    def logs(self) -> Path:
        return self.traces / "logs"

    @cached_property
    def ledger(self) -> Path:
        return self.traces / "spend"

    @cached_property
    def sealed(self) -> Path:
        return self.traces / "sealed"

    @cached_property
    def approvals(self) -> Path:
        return self.traces / "approvals"

    @cached_property
    def executions(self) -> Path:
        return self.traces / "executions"

    @property
    def dashboards(self) -> Path:
        return self.root / "dashboards"

    @cached_property
    def prices(self) -> Path:
        return self.root / "prices.toml"

    def cassette(self, run_id: str) -> Path:
        return self.runs / f"{run_id}.jsonl"

    def prepare(self, folder: Path) -> Path:
        """Create a folder for transcripts or traces, closed to other users and kept out of the git repository."""
        private = self.runs if folder.is_relative_to(self.runs) else self.traces
        if not private.is_dir():
            private.mkdir(_OWNER_AND_GROUP, parents=True, exist_ok=True)
            (private / ".gitignore").write_text("*\n")
        folder.mkdir(_OWNER_AND_GROUP, parents=True, exist_ok=True)
        return folder
