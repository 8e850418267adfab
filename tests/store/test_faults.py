"""Whatever happens to the database, nothing is lost and nothing counts twice."""

import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from harness.core.errors import HarnessError
from harness.core.home import Home
from harness.store import access, batch, folder, indexer, progress
from harness.store.database import connect, refresh
from tests.store.made import ask, store

COUNTS = "SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM model_calls), (SELECT count(*) FROM spans)"


def counts(runs):
    return [(runs, runs, 2 * runs)]


@contextmanager
def python(code, *args):
    command = [sys.executable, "-c", code, *map(str, args)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def held_open(home, *, read_only):
    code = f"""
import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only={read_only})
print(flush=True), input(), print(db.sql("SELECT count(prompt) FROM runs").fetchall())
"""
    with python(code, home.database) as child:
        child.stdout.readline()
        yield child


@pytest.fixture
def indexed(home):
    store(home, "a")
    refresh(home)
    return home


def test_another_writer_costs_a_run_a_warning_and_a_query_a_clear_error(indexed, monkeypatch, caplog):
    monkeypatch.setattr(access, "PATIENCE", 0.1)
    store(indexed, "b")
    with held_open(indexed, read_only=False) as holder:
        refresh(indexed)
        assert "is locked" in caplog.text
        with pytest.raises(HarnessError, match=f"open for writing.*PID {holder.pid}"):
            connect(indexed)
    assert ask(indexed, COUNTS) == counts(2)


def test_another_reader_blocks_nothing_and_keeps_its_snapshot(indexed):
    with held_open(indexed, read_only=True) as holder:
        store(indexed, "b")
        assert ask(indexed, COUNTS) == counts(2)
        assert holder.communicate("\n")[0] == "[(1,)]\n"


def test_a_notebook_may_connect_again_without_closing(indexed):
    connections = [connect(indexed)]
    for run_id in "bc":
        store(indexed, run_id)
        connections.append(connect(indexed))
    assert [db.cursor().sql(COUNTS).fetchall() for db in connections] == [counts(1), counts(2), counts(3)]
    for db in connections:
        db.close()


def test_a_refresh_does_not_wait_long_for_another_indexer(indexed, monkeypatch, caplog):
    monkeypatch.setattr(access, "PATIENCE", 0.1)
    code = "import fcntl, sys; fcntl.flock(f := open(sys.argv[1]), fcntl.LOCK_EX); print(flush=True); input()"
    with python(code, indexed.traces / "index.lock") as other:
        other.stdout.readline()
        refresh(indexed)
    assert "Another process is indexing" in caplog.text


def drop_a_table(path):
    with duckdb.connect(path) as db:
        db.execute("DROP TABLE spans")


DAMAGE = {
    "deleted": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "text": lambda path: path.write_text("not a database\n" * 5000),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "blocks overwritten": lambda path: path.write_bytes(path.read_bytes()[:600_000].ljust(path.stat().st_size, b"x")),
    "log overwritten": lambda path: Path(f"{path}.wal").write_bytes(b"x" * 5000),
    "table dropped": drop_a_table,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_rebuilt(indexed, damage):
    DAMAGE[damage](indexed.database)
    assert ask(indexed, COUNTS) == counts(1)
    store(indexed, "b")
    assert ask(indexed, COUNTS) == counts(2)


def test_a_view_of_the_users_own_stays(indexed):
    with duckdb.connect(indexed.database) as db:
        db.execute("CREATE VIEW mine AS SELECT count(*) FROM runs")
    store(indexed, "b")
    assert ask(indexed, "FROM mine") == [(2,)]


def test_a_read_only_home_answers_queries(indexed):
    # Permissions do not bind root, which gives them up once it has imported all that it needs.
    code = f"""
import os, sys
from harness.store.database import connect
connect(sys.argv[1]).close()
os.getuid() or os.setuid(65534)
for home in sys.argv[2:]:
    print(connect(home).sql({COUNTS!r}).fetchall())
"""
    store(indexed, "b")
    with tempfile.TemporaryDirectory() as root:
        homes = never, current, behind = [Home(Path(root, name)) for name in ("never", "current", "behind")]
        for home in homes:
            store(home, "a")
        refresh(current), refresh(behind), store(behind, "b")
        for path in (Path(root), *Path(root).rglob("*")):
            path.chmod(0o555)
        with python(code, indexed.root, *(home.root for home in homes)) as child:
            assert child.stdout.read().splitlines() == [str(counts(runs)) for runs in (1, 1, 2)]
        assert not never.traces.exists()


def test_a_full_disk_is_a_clear_error_and_spoils_nothing(indexed):
    code = """
import resource, sys
from harness.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
sys.stderr = sys.stdout
main(["runs", "--home", sys.argv[1]])
"""
    store(indexed, "b")
    with python(code, indexed.root) as child:
        assert "Free some space" in child.stdout.read()
        assert child.wait() == 2
    assert ask(indexed, COUNTS) == counts(2)


def test_ctrl_c_keeps_the_work_so_far(home, monkeypatch, capsys):
    def load(home, name):
        names.append(name[0])
        if names == ["a", "b", "c"]:
            raise KeyboardInterrupt
        return real_load(home, name)

    names, real_load = [], folder.load
    monkeypatch.setattr(folder, "load", load)
    monkeypatch.setattr(indexer, "BATCH_BYTES", 1)
    monkeypatch.setattr(batch, "MAX_WORKERS", 1)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    for run_id in "abcd":
        store(home, run_id)
    with pytest.raises(KeyboardInterrupt):
        connect(home)
    assert "Indexing cassettes: 0 of 4" in capsys.readouterr().err
    assert ask(home, COUNTS) == counts(4)
    assert names == ["a", "b", "c", "c", "d"]


@pytest.mark.parametrize("processes", [1, 2])
def test_sigkill_at_random_moments_of_indexing(home, processes):
    code = f"""
from harness.store.database import connect
from harness.store import batch, indexer
indexer.BATCH_BYTES, batch.MAX_WORKERS, commit = 1, {processes}, indexer.Indexer._commit
indexer.Indexer._commit = lambda *args: print(flush=True) or commit(*args)
connect()
"""
    for number in range(150):
        store(home, f"r{number}")
    chance = random.Random(3)
    for _ in range(4):
        with python(code) as child:
            assert child.stdout.readline() and child.stdout.readline()
            time.sleep(chance.uniform(0, 0.1))
    assert ask(home, COUNTS) == counts(150)


def test_many_processes_and_threads_record_and_query_at_once(home):
    def record_and_query(name):
        for number in range(3):
            store(home, f"{name}-{number}")
            assert ask(home, f"SELECT count(*) FROM model_calls WHERE run_id LIKE '{name}-%'") == [(number + 1,)]

    def in_a_process(name):
        with python(code, name) as child:
            assert child.stdout.read().split() == ["1", "2", "3"]

    code = """
import sys
from harness.core.home import Home
from tests.store.made import ask, store
for number in range(3):
    store(Home.find(), f"{sys.argv[1]}-{number}")
    print(ask(None, f"SELECT count(*) FROM model_calls WHERE run_id LIKE '{sys.argv[1]}-%'")[0][0])
"""
    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(job, f"{job.__name__}{n}") for job in (in_a_process, record_and_query) for n in range(4)]
    assert [job.result() for job in jobs] == [None] * 8
    assert ask(home, COUNTS) == counts(24)
