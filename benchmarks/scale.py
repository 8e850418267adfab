"""How fast runs are indexed, and how a home with 100,000 runs and 2 million spans answers.

python benchmarks/scale.py                              # about ten minutes and 4 GB of disk
python benchmarks/scale.py --runs 5000 --scores 5000    # a quick look
python benchmarks/scale.py --home DIR                   # keep the data, and reuse it the next time
"""

from __future__ import annotations

import argparse
import http.client
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from scale_data import fill

from harness.core.home import Home
from harness.reports.dashboards.panels import find_dashboards

HARNESS = [sys.executable, "-m", "harness"]
QUERY = "SELECT model, count(*), sum(cost_usd) FROM model_calls GROUP BY model"
REPEATS = 3
TURNS = 7


def timed(home: Home, *command: str, memory: bool = False) -> tuple[float | None, float]:
    """With `memory`, the peak MiB of all its processes together. Then the seconds from start to exit."""
    began, peak = time.perf_counter(), 0.0
    child = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"HARNESS_HOME": str(home.root)})
    while memory and child.poll() is None:
        peak = max(peak, resident_mebibytes(child))
        time.sleep(0.25)  # looking is not free
    if child.wait():
        raise SystemExit(f"{command!r} failed")
    return peak or None, time.perf_counter() - began


def resident_mebibytes(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return float(sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 2**20)
    return 0.0


def report(name: str, seconds: float, mebibytes: float | None = None, note: str = "") -> None:
    print(f"{name:38}{seconds:8.2f} s{f'{mebibytes:6.0f} MiB' if mebibytes else '':>12}  {note}", flush=True)


def index(home: Home, name: str, rows: int, table: str = "spans", *, memory: bool = False) -> float:
    """The whole command is timed, until the rows can be queried. Returns the rows a second."""
    home.database.unlink(missing_ok=True)
    os.sync()  # or it would share the machine with the writing of the cassettes
    check = f"SELECT CASE WHEN count(*) <> {rows} THEN error('rows are missing') END FROM {table}"
    mebibytes, seconds = timed(home, *HARNESS, "sql", check, memory=memory)
    report(name, seconds, mebibytes, f"{rows / seconds:,.0f} {table} a second")
    return rows / seconds


def scores(scratch: Path, most: int) -> None:
    """Indexing is linear if ten times the scores take no longer for each."""
    rates = []
    for number in (most // 10, most):
        home = Home(scratch / f"{number}-scores")
        fill(home, number // 2, steps=2, result_chars=500, scores_per_run=2)
        rates.append(index(home, f"Indexing {number:,} scores", number // 2 * 2, "scores"))
    print(f"Ten times the scores take {10 * rates[0] / rates[1]:.1f} times as long.\n")


def against_a_small_home(large: Home, scratch: Path) -> None:
    """The two homes take turns, so that both meet the same load."""
    small, spare = Home(scratch / "100-runs"), Home(scratch / "spare")
    fill(small, 100, steps=10, result_chars=500, scores_per_run=0.1)
    fill(spare, TURNS, steps=10, result_chars=500)
    new_runs = sorted(spare.runs.glob("*.jsonl"))

    def query(home: Home, case: str, turn: int) -> float:
        if case == "one new run":
            shutil.copy(new_runs[turn], home.runs)
        return timed(home, *HARNESS, "sql", QUERY)[1]

    for case in ("one new run", "nothing new"):
        for home in (small, large):
            query(home, "warm-up", 0)
        pairs = [(query(small, case, turn), query(large, case, turn)) for turn in range(TURNS)]
        in_small, in_large = map(statistics.median, zip(*pairs, strict=True))
        report(f"harness sql, {case}", in_large, note=f"{in_large / in_small:.2f} times that with 100 runs")
    for path in new_runs:
        (large.runs / path.name).unlink()


def commands(home: Home) -> None:
    wanted = {
        "python -c 'import duckdb'": [sys.executable, "-c", "import duckdb"],
        "harness.connect(), a query": [
            sys.executable,
            "-c",
            f"import harness; harness.connect().sql({QUERY!r}).show()",
        ],
        "harness sql": [*HARNESS, "sql", QUERY],
        "harness runs": [*HARNESS, "runs"],
        "harness runs --search": [*HARNESS, "runs", "--search", "needle"],
        **{f"harness dashboard {name}": [*HARNESS, "dashboard", name] for name in find_dashboards(home)},
    }
    for name, command in wanted.items():
        mebibytes, _ = timed(home, *command, memory=True)
        report(name, statistics.median(timed(home, *command)[1] for _ in range(REPEATS)), mebibytes)


def viewer(home: Home) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*HARNESS, "ui", "--home", str(home.root), "--port", str(port), "--no-open"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        token = server.stdout.readline().strip().rpartition("=")[2]
        pages = {"runs": "/", "runs by cost": "/?sort=cost", "runs, searched": "/?q=needle"}
        pages["one run"] = f"/runs/{max(home.runs.glob('*.jsonl')).stem}"
        pages["one conversation"] = pages["one run"].replace("/runs/", "/conversations/")
        pages |= {"conversations": "/?whole=1", "next unscored": f"{pages['one run']}/next", "quality": "/quality"}
        pages |= {f"dashboard {name}": f"/dashboards/{name}" for name in find_dashboards(home)}
        for name, path in pages.items():
            report(f"viewer: {name}", statistics.median(page_seconds(port, token, path) for _ in range(REPEATS)))
    finally:
        print(f"The viewer holds {resident_mebibytes(psutil.Process(server.pid)):.0f} MiB.")
        server.terminate()
        server.wait()


def page_seconds(port: int, token: str, path: str) -> float:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.connect()
    began = time.perf_counter()
    connection.request("GET", path, headers={"Cookie": f"harness-{port}={token}"})
    with connection.getresponse() as response:
        if not response.read() or response.status not in (200, 302):
            raise SystemExit(f"{path} gave status {response.status}")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100_000, help="20 spans each; 0 skips this part")
    parser.add_argument("--scores", type=int, default=100_000, help="two for each run; 0 skips this part")
    parser.add_argument("--home", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.scores:
            scores(Path(scratch), args.scores)
        if args.runs:
            home = Home((args.home or Path(scratch)).absolute())
            if not home.runs.exists():
                fill(home, args.runs, steps=10, result_chars=500, scores_per_run=0.1)
            if not home.database.exists():
                index(home, f"Indexing {args.runs:,} runs", args.runs * 20, memory=True)
            against_a_small_home(home, Path(scratch))
            commands(home)
            viewer(home)


if __name__ == "__main__":
    main()
