"""harness installs beside today's frameworks, and oldest.lock holds the bounds that pyproject.toml states.

The frameworks are only resolved, and never installed. Their versions are pinned, so that a release of theirs cannot
fail a change of ours. Raise the pins before a release.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]

FRAMEWORKS = {  # each with the extras that cannot go beside it, which docs/other-programs.md lists
    "arize-phoenix==20.26.1": [],
    "crewai==1.15.44": ["mcp"],
    "google-adk==2.17.1": [],
    "langgraph==1.3.6": [],
    "logfire==6.2.0": [],
    "openai-agents==0.30.0": [],
    "pydantic-ai==2.85.0": [],
    "strands-agents==1.70.0": ["mcp"],
}


def resolve(framework, extras):
    """With the framework pinned, this fails wherever an installer would have lowered it."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--python-version=3.11", "pyproject.toml", "-"]
    options = [f"--extra={extra}" for extra in extras]
    return subprocess.run(command + options, input=framework, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("framework", "conflicting"), FRAMEWORKS.items(), ids=FRAMEWORKS)
def test_a_framework_keeps_its_version_beside_harness(framework, conflicting):
    resolved = resolve(framework, EXTRAS.keys() - conflicting)
    assert framework in resolved.stdout.splitlines(), resolved.stderr
    for extra in conflicting:
        assert "No solution found" in resolve(framework, [extra]).stderr, f"The docs can drop the conflict of {extra}."


def test_the_oldest_versions_that_are_tested_are_the_stated_bounds():
    pins = dict(re.findall(r"^(\S+)==(\S+)", Path(__file__).with_name("oldest.lock").read_text(), re.MULTILINE))
    for wanted in map(Requirement, [*PROJECT["dependencies"], *(each for its in EXTRAS.values() for each in its)]):
        bound = next((Version(each.version) for each in wanted.specifier if each.operator == ">="), None)
        assert bound, f"{wanted.name} needs a lower bound."
        pin = Version(pins.get(canonicalize_name(wanted.name), "0"))
        assert pin == bound, f"{wanted} is tested at {pin}. Delete its line in oldest.lock, and run `make lock`."
