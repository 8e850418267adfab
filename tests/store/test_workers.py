"""Indexing in child processes gives the same rows, and never runs the caller again."""

import os
import subprocess
import sys
from multiprocessing import spawn
from types import SimpleNamespace

import pytest

from harness.store import indexer
from tests.store.made import ask, contents, store

COUNT = "SELECT count(*) FROM model_calls"


@pytest.fixture(autouse=True)
def four_batches_in_a_notebook(home, monkeypatch):
    monkeypatch.setattr(indexer, "BATCH_BYTES", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(__spec__=None))
    for run_id in "abcd":
        store(home, run_id, calls=2, priced=False)


async def test_children_give_the_same_rows_and_warnings_beside_an_event_loop(home, files_read, monkeypatch, caplog):
    home.prices.write_text("[small]\ninput = 1\noutput = 1\n")
    home.cassette("b").with_suffix(".scores").write_text("nonsense\n")
    from_children = contents(home)
    assert files_read == [] and "1 damaged line" in caplog.text
    home.database.unlink()
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    assert contents(home) == from_children


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "agent.py").write_text(f"""
import os, harness
from harness.store import indexer, progress
print("once", file=open("journal", "a"))
indexer.BATCH_BYTES, os.cpu_count, progress.QUIET_SECONDS = 1, lambda: 2, 1000
print(harness.connect().sql({COUNT!r}).fetchall())
""")
    ran = subprocess.run([sys.executable, "agent.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr, (tmp_path / "journal").read_text()) == ("[(8,)]\n", "", "once\n")


@pytest.mark.parametrize("name", ["python", "uwsgi"], ids=["failing", "embedded"])
def test_without_a_working_python_the_caller_reads(home, files_read, monkeypatch, tmp_path, caplog, name):
    program = tmp_path / name
    program.write_text(
        f'#!/bin/sh\ncase "$*" in *resource_tracker*) exec {sys.executable} "$@";; esac\ntouch "$0.ran"\n'
    )
    program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))
    monkeypatch.setattr(spawn, "get_executable", lambda: os.fsencode(program))
    assert (ask(home, COUNT), files_read, caplog.text) == ([(8,)], list("abcd"), "")
    assert program.with_suffix(".ran").exists() == (name == "python")
