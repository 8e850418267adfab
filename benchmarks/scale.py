"""How fast runs are indexed, and how a home with 100,000 runs and 2 million spans answers.

    python benchmarks/scale.py                  # about ten minutes and 4 GB of disk
    python benchmarks/scale.py --runs 5000      # a quick look
    python benchmarks/scale.py --home DIR       # keep the data, and reuse it the next time

`--phoenix PYTHON SCRIPT` compares indexing with Arize Phoenix: PYTHON has Phoenix installed, and SCRIPT is
phoenix_ingest.py. Phoenix listens on every interface, so it runs in a network namespace that has only loopback.
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scale_data import fill

from harness.analysis.dashboards import find_dashboards
from harness.core.home import Home

HARNESS = [sys.executable, "-m", "harness"]
QUERY = "SELECT model, count(*), sum(cost_usd) FROM model_calls GROUP BY model"
REPEATS = 3


def timed(home: Home, *command: str) -> tuple[float, float]:
    """The peak memory in MiB of its largest process, and the seconds from start to exit."""
    began = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"HARNESS_HOME": str(home.root)})
    return wait_for(child), time.perf_counter() - began


def wait_for(child: subprocess.Popen[bytes], *, check: bool = True) -> float:
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if check and child.returncode:
        raise SystemExit(f"{child.args!r} failed")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def report(name: str, seconds: float, mebibytes: float | None = None, note: str = "") -> None:
    print(f"{name:38}{seconds:8.2f} s{f'{mebibytes:6.0f} MiB' if mebibytes else '':>12}  {note}", flush=True)


def index(home: Home, name: str, spans: int) -> float:
    """The whole command is timed, until the spans can be queried."""
    home.database.unlink(missing_ok=True)
    os.sync()  # or it would share the machine with the writing of the cassettes
    mebibytes, seconds = timed(home, *HARNESS, "sql", "SELECT count(*) FROM spans")
    report(name, seconds, mebibytes, f"{spans / seconds:,.0f} spans a second")
    return spans / seconds


def against_phoenix(scratch: Path, python: str, script: str) -> None:
    """Both get traces of 100 spans with 2 KB tool results. Phoenix's start is not timed, and ours is."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*isolated, python, str(Path(script).resolve()), "--traces", "50"]
    printed = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, check=True).stdout
    theirs = json.loads(printed.splitlines()[-1])
    note = f"{theirs['spans_per_s']:,.0f} spans a second"
    report(f"Phoenix, {theirs['queryable']:,} spans", theirs["queryable_wall_s"], theirs["final_rss_mib"], note)
    home = Home(scratch / "traces-of-100")
    spans = fill(home, runs=2000, steps=50, result_chars=2000)
    ours = statistics.median(index(home, f"harness, {spans:,} spans", spans) for _ in range(REPEATS))
    print(f"{ours / theirs['spans_per_s']:.0f} times Phoenix\n")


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
        memories, times = zip(*(timed(home, *command) for _ in range(REPEATS)), strict=True)
        report(name, statistics.median(times), max(memories))
    max(home.runs.glob("*.jsonl")).touch()
    mebibytes, seconds = timed(home, *HARNESS, "sql", QUERY)
    report("harness sql, one run changed", seconds, mebibytes)


def viewer(home: Home) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*HARNESS, "ui", "--home", str(home.root), "--port", str(port), "--no-open"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        pages = {"runs": "/", "runs by cost": "/?sort=cost", "runs, searched": "/?q=needle"}
        pages["one run"] = f"/runs/{max(home.runs.glob('*.jsonl')).stem}"
        pages |= {f"dashboard {name}": f"/dashboards/{name}" for name in find_dashboards(home)}
        for name, path in pages.items():
            report(f"viewer: {name}", statistics.median(page_seconds(port, path) for _ in range(REPEATS)))
    finally:
        server.terminate()
        print(f"The viewer peaked at {wait_for(server, check=False):.0f} MiB.")


def page_seconds(port: int, path: str) -> float:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for _ in range(100):
        try:
            connection.connect()
            break
        except ConnectionRefusedError:
            time.sleep(0.1)
    began = time.perf_counter()
    connection.request("GET", path)
    with connection.getresponse() as response:
        if not response.read() or response.status != 200:
            raise SystemExit(f"{path} gave status {response.status}")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100_000, help="20 spans each; 0 skips this part")
    parser.add_argument("--home", type=Path)
    parser.add_argument("--phoenix", nargs=2, metavar=("PYTHON", "SCRIPT"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.phoenix:
            against_phoenix(Path(scratch), *args.phoenix)
        if args.runs:
            home = Home((args.home or Path(scratch)).absolute())
            if not home.runs.exists():
                index(home, f"Indexing {args.runs:,} runs", fill(home, args.runs, steps=10, result_chars=500))
            commands(home)
            viewer(home)


if __name__ == "__main__":
    main()
