"""Indexing in child processes gives the same rows wherever it is called from, and never runs the caller again."""

import asyncio
import os
import subprocess
import sys

import pytest

from harness.store import indexer
from tests.store.made import ask, store

COUNT = "SELECT count(*) FROM model_calls"


@pytest.fixture(autouse=True)
def three_batches(home, monkeypatch):
    monkeypatch.setattr(indexer, "BATCH_BYTES", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    for run_id in "abc":
        store(home, run_id)


def test_a_script_without_a_main_guard_runs_once_and_its_modules_are_not_imported(tmp_path):
    (tmp_path / "agent.py").write_text(f"""
import os, harness
from harness.store import folder, indexer
print("once", file=open("journal", "a"))
indexer.BATCH_BYTES, os.cpu_count, folder.load = 1, lambda: 2, None
open("msgspec.py", "w").write("print('shadow', file=open('journal', 'a'))")
print(harness.connect().sql({COUNT!r}).fetchall())
""")
    ran = subprocess.run([sys.executable, "agent.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr, (tmp_path / "journal").read_text()) == ("[(3,)]\n", "", "once\n")


@pytest.mark.parametrize("in_a_thread", [False, True], ids=["notebook", "viewer"])
async def test_it_works_beside_a_running_event_loop(home, files_read, in_a_thread):
    assert (await asyncio.to_thread(ask, home, COUNT) if in_a_thread else ask(home, COUNT)) == [(3,)]
    assert files_read == []


@pytest.mark.parametrize(
    ("name", "script"),
    [("python", None), ("python", "exit 1"), ("python", "echo Welcome"), ("uwsgi", 'touch "$0.started"')],
    ids=["gone", "failing", "talkative", "embedded"],
)
def test_without_a_working_python_the_caller_reads(home, files_read, monkeypatch, tmp_path, caplog, name, script):
    if script:
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / name))
    assert (ask(home, COUNT), files_read, caplog.text) == ([(3,)], ["a", "b", "c"], "")
    assert not list(tmp_path.glob("*.started"))
