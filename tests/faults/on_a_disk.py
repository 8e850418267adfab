"""python on_a_disk.py full|read-only FOLDER, in a mount namespace: prints what each command does on such a disk."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import harness
from harness import shipping
from harness.cli import main

RUN = "run weather Oslo? --model test"
READING = ["runs", "show last", "why last", "replay last", "cost", "dashboard spend", "diff last last"]
WRITING = [
    RUN,
    "fork last --at 1 --agent weather --model test",
    "keep last kept",
    "import ../other/cassettes",
    "import file://{other}/bucket",
    "export --parquet lake",
    "export last --vcr last.yaml",
    "dashboard spend --html spend.html",
]


def command(line):
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        try:
            main([word.format(other=other) for word in line.split()])
        except SystemExit as ended:
            return ended.code or 0, said.getvalue()


def fill(spare_pages):
    with suppress(OSError), Path("filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**20))
    os.truncate("filler", Path("filler").stat().st_size - os.sysconf("SC_PAGESIZE") * spare_pages)


def indexed():
    with harness.connect() as db:
        return db.sql("SELECT count(DISTINCT run_id), count(*) FROM model_calls").fetchall()[0]


if __name__ == "__main__":
    is_full, disk, other = sys.argv[1] == "full", Path(sys.argv[2], "disk"), Path(sys.argv[2], "other")
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    os.chdir(disk)
    os.environ |= {"HARNESS_HOME": str(other), "HARNESS_SHIP_TO": str(other / "bucket")}
    command(RUN), shipping.flush()
    os.environ |= {"HARNESS_HOME": str(disk), "HARNESS_SHIP_TO": ""}
    command(RUN), command(RUN)
    next(disk.glob("cassettes/runs/*.jsonl")).touch()  # so that the index is behind
    fill(0) if is_full else subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    report = {
        "reading": {line: command(line) for line in READING},
        "writing": {line: command(line) for line in WRITING},
    }
    report["indexed"] = [indexed()]
    if is_full:
        for spare_pages in (2, 8, 70):  # room for the run, and for some of what indexing writes
            fill(spare_pages), command(RUN)
        Path("filler").unlink()
        report["indexed"].append(indexed())
    print(json.dumps(report))
