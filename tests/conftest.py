import os
import re
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from harness.cli import main
from harness.core.home import Home
from harness.testing import ScriptedModel

pytest_plugins = ["pytester"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

# A background job starts with these ignored. Child processes would inherit that, and outlive the signals sent to them.
for ignored in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(ignored) is signal.SIG_IGN:
        signal.signal(ignored, signal.default_int_handler)

TRAFFIC = Path(__file__).parents[2] / "shared" / "traffic"


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    """An empty home folder, in an environment that names no provider, key or collector."""
    before = dict(os.environ)
    for name in before:
        if re.match(r"(ANTHROPIC|OPENAI|DEEPSEEK|GOOGLE|GEMINI|OTEL|HARNESS|AWS)_", name):
            del os.environ[name]
    root = tmp_path_factory.mktemp("home")
    os.environ["HARNESS_HOME"] = str(root)
    yield Home(root)
    os.environ.clear()
    os.environ.update(before)


@dataclass
class Result:
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(arg) for arg in args])
        return Result(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def moves():
    """Put moves here for the model behind ANTHROPIC_BASE_URL."""
    script = []
    with ScriptedModel(lambda body: script.pop(0)).serve() as url:
        os.environ["ANTHROPIC_BASE_URL"] = url
        yield script


@pytest.fixture(scope="session")
def traffic():
    if not TRAFFIC.is_dir():
        pytest.skip("../shared/traffic is absent")
    return TRAFFIC


@pytest.fixture
def frameworks_python():
    """Of an environment that has the frameworks, and not harness."""
    if not (python := Path(__file__).parents[1] / ".venv" / "frameworks" / "bin" / "python").exists():
        pytest.skip("needs `make .venv/frameworks/installed`")
    return python
