"""On a real file system that is full or read-only, reading works, writing says why not, and nothing is spoilt."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.faults import on_a_disk

UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.parametrize(
    ("how", "cause", "indexed"),
    [("full", "No space left on device", [[2, 4], [5, 10]]), ("read-only", "Read-only file system", [[2, 4]])],
)
def test_every_command(tmp_path, how, cause, indexed):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", tmp_path]).returncode:
        pytest.skip("this system allows no mount namespace")
    ran = subprocess.run([*UNSHARE, sys.executable, on_a_disk.__file__, how, tmp_path], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    report = json.loads(ran.stdout)
    assert {line: said for line, (status, said) in report["reading"].items() if status} == {}
    for line, (status, said) in report["writing"].items():
        [error] = [each for each in said.splitlines() if each.startswith("Error: ")]
        assert (status, cause in error) == (2, True), line
    assert report["indexed"] == indexed
