"""The package as users get it: outside the checkout, and without the development extras."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


def built_wheel(folder):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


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
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert 'get_weather(city="Austin")' in harness("demo")
    harness("dashboard", "spend", "--html", "spend.html")
    assert "<html" in (tmp_path / "spend.html").read_text()
