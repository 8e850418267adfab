"""The package as users get it: outside the checkout, and without the development extras."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


def built_wheel(folder):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    wheel, recordings = next(folder.glob("*.whl")), ROOT / "cassettes" / "examples"
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if "cassettes/" in name}
    assert shipped == {f"harness/cassettes/{path.relative_to(recordings)}" for path in recordings.rglob("*.*")}
    return wheel


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_and_the_shipped_files_work(source, tmp_path):
    venv, pins = tmp_path / "venv", ["--constraints", ROOT / "requirements.lock"]
    subprocess.run([*UV, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*UV, "pip", "install", "--python", venv, *pins, source(tmp_path)], check=True)

    def harness(*arguments):
        command = [venv / "bin" / "harness", *arguments, "--home", tmp_path]
        alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(command, cwd=tmp_path, env=alone, text=True)

    demo = harness("demo")
    assert 'get_weather(city="Austin")' in demo and "frugal is worse than calculator" in demo
    harness("dashboard", "spend", "--html", "spend.html")
    assert "<html" in (tmp_path / "spend.html").read_text()
