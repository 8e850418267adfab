"""Each page's examples run in order, in an empty folder and with no key.

A block marked `run` must succeed, or end with the status in `exit=N`. One marked `file=NAME` is saved under that name.
"""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "traces" / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]

# One process for a page, so that a Python block sees the names of those before it, and a shell block their exports.
RUNNER = """
import ast, os, subprocess, sys
from pathlib import Path

sys.path.insert(0, os.getcwd())
for line, language, options, code in ast.literal_eval(Path(sys.argv[1]).read_text()):
    print(f"--- the block at line {line}", flush=True)
    if "file" in options:
        Path(options["file"]).write_text(code)
    elif language == "python":
        exec(compile(code, f"line {line}", "exec"), sys.modules["__main__"].__dict__)
    else:
        script = f"trap 'env -0 > {sys.argv[1]}.env' EXIT\\n{code}"
        status = subprocess.run(["bash", "-euo", "pipefail", "-c", script]).returncode
        assert status == int(options.get("exit", 0)), f"the block at line {line} exited with {status}"
        os.environ.update(pair.split("=", 1) for pair in Path(f"{sys.argv[1]}.env").read_text().split("\\0") if pair)
"""


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def examples(page):
    for fence in (token for token in tokens(page) if token.type == "fence" and " " in token.info):
        language, *words = fence.info.split()
        options = dict(word.partition("=")[::2] for word in words)
        assert language in ("python", "bash") and options.keys() <= {"run", "exit", "file"}, fence.info
        yield fence.map[0] + 1, language, options, fence.content


def anchors(page):
    parsed = tokens(page)
    titles = (parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name_of)
def test_examples_run(page, tmp_path, request):
    (blocks := tmp_path / "blocks").write_text(repr(list(examples(page))))
    (project := tmp_path / "project").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HARNESS_", "PYTEST_"))}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if page.name == "langgraph.md":  # its `python` has the framework, and not harness
        environment["PATH"] = f"{request.getfixturevalue('frameworks_python').parent}{os.pathsep}{environment['PATH']}"

    ran = subprocess.run(
        [sys.executable, "-c", RUNNER, blocks],
        cwd=project,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )

    assert ran.returncode == 0, ran.stdout[-6000:]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [
        child.attrs.get("href") or child.attrs["src"] for child in inline if child.type in ("link_open", "image")
    ]
    for path, _, anchor in (target.partition("#") for target in targets if "://" not in target):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        assert not anchor or anchor in anchors(linked), f"{path}#{anchor}"


def test_the_reference_has_every_command_and_public_name():
    modules = ["harness", *(f"harness.{name}" for name in ("cost", "evals", "shipping", "testing", "toolbox", "vcrpy"))]
    names = [name for module in modules for name in import_module(module).__all__]
    names += [command for group in COMMANDS.values() for command in group]
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in names if f"`{name}`" not in reference] == []


def test_the_readme_links_every_page():
    assert [page.name for page in PAGES[3:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
