"""`@pytest.mark.cassette`. pytest loads this for every suite, so it imports the rest only for a test that is marked."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.testing.cassette_in_use import CassetteInUse
    from harness.testing.sdk import CassetteProxy, Changes
    from harness.traffic.proxy.program import Exit

_CASSETTE = pytest.StashKey["CassetteInUse"]()
_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("harness", "replay of agent runs").addoption
    add("--harness-record", choices=("missing", "diverged", "all"), help="Which cassettes to record live.")
    add("--harness-accept", action="store_true", help="Take changed prompts and descriptions in, with no live call.")
    add("--harness-live-tools", metavar="NAMES", help="Run today's code of these tools (a,b), or of 'all'.")


def pytest_configure(config: pytest.Config) -> None:
    usage = (
        "cassette(name=None, live_tools=False, mask=(), volatile=()): replay this test's runs from cassettes/NAME.jsonl"
    )
    config.addinivalue_line("markers", usage)


@pytest.fixture
def cassette_proxy(request: pytest.FixtureRequest) -> Iterator[CassetteProxy]:
    """Replay or record for code that calls an SDK itself. Build its client after this has set the base URLs."""
    from harness.testing import sdk

    item, (live_tools, masks, volatile) = request.node, _settings(request.node)
    record = request.config.getoption("harness_record")
    with sdk.cassette_proxy(_path_for(item), record, masks, volatile, live_tools) as proxy:
        yield proxy
        proxy.failed = not item.stash.get(_PASSED, False)
    item.user_properties += _review_facts(_path_for(item), proxy.changes)


@pytest.fixture
def cassette_program(request: pytest.FixtureRequest) -> Iterator[Callable[..., Exit]]:
    """A function that runs a command against the cassette, and gives its status, stdout and the end of its stderr."""
    from harness.core.errors import HarnessError
    from harness.core.home import Home
    from harness.regression.causes import cause_of
    from harness.regression.programs import KeptProgram
    from harness.traffic.proxy.program import Program
    from harness.traffic.proxy.recorded_tools import AllowedTools, in_the_marker

    item, option, (names, masks, volatile) = request.node, request.config.getoption, _settings(request.node)
    home = Home.find(near=request.config.rootpath)
    live_tools = AllowedTools(names, in_the_marker)
    kept = KeptProgram(
        _path_for(item), home, option("harness_record"), option("harness_accept"), live_tools, masks, volatile
    )

    def run(command: Sequence[object], *, cwd: str = ".", env: dict[str, str] | None = None, stdin: str = "") -> Exit:
        if isinstance(command, str) or kept.before or kept.after:
            pytest.fail("cassette_program runs one command in a test, given as a list of words.", pytrace=False)
        try:
            return kept.run(Program(list(map(str, command)), home.root / cwd, env or {}, stdin, quiet=True))
        except HarnessError as error:
            item.user_properties += [("harness.cause", cause_of(kept.divergence))] if kept.divergence else []
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    yield run
    item.user_properties += [("harness.program", True)] * bool(kept.divergence or kept.is_untried)
    if item.stash.get(_PASSED, False):
        kept.save()
        item.user_properties += [("harness.untried", True)] * kept.is_untried
        item.user_properties += [("harness.without_tools", True)] * (not (names or kept.after))
        changes = list(zip_longest(kept.before, kept.after)) if kept.before and kept.after else []
        item.user_properties += _review_facts(kept.path, changes)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    marker = item.get_closest_marker("cassette")
    if marker and {"cassette_proxy", "cassette_program"}.isdisjoint(getattr(item, "fixturenames", ())):
        item.stash[_CASSETTE] = _cassette_for(item, **{k: v for k, v in marker.kwargs.items() if k != "name"})
        item.stash[_CASSETTE].insert()  # before the fixtures, which may run agents too
    yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    cassette = item.stash.get(_CASSETTE, None)
    try:
        yield
        if cassette:
            cassette.finish()
            _require_the_markers_tools(item, cassette)
        item.stash[_PASSED] = True
    except Exception:
        if cassette and cassette.error:  # whatever else went wrong followed from this
            raise pytest.fail.Exception(str(cassette.error), pytrace=False) from None
        raise
    finally:
        if cassette:
            item.user_properties += _facts(cassette)  # reports carry these, also from pytest-xdist's workers


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    try:
        yield
    finally:
        if _CASSETTE in item.stash:
            item.stash[_CASSETTE].eject()
            del item.stash[_CASSETTE]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for outcome in ("", "error") for report in terminalreporter.getreports(outcome))
    at_teardown = (report for report in reports if getattr(report, "when", "") == "teardown")  # these have every fact
    facts = [fact for report in at_teardown for fact in report.user_properties]
    if not (names := [name for name, _ in facts if name.startswith("harness.")]):
        return
    from harness.core.formatting import count
    from harness.regression.causes import NO_TOOL_CODE, UNTRIED, grouped, how_to_update

    def told(wanted: str) -> list[str]:
        return [str(fact) for name, fact in facts if name == f"harness.{wanted}"]

    lines = grouped(told("cause"))
    if untried := names.count("harness.untried"):
        lines.append(f"{count(untried, 'cassette')} {UNTRIED}")
    if lines:
        lines.append(how_to_update("", ["COMMAND"]) if "harness.program" in names else how_to_update())
    if told("cause"):
        lines.append("--harness-record=diverged goes live too. --harness-accept takes the change in, untried.")
    absent = sorted({*told("absent_tool")} - {*told("live_tool")})
    lines += told("not_run") + [f"No cassette has a tool called {name!r} to run live." for name in absent]
    lines += told("change")
    if "harness.without_tools" in names:
        lines.append(f"{NO_TOOL_CODE} --harness-live-tools=all runs them.")
    if lines:
        terminalreporter.section("cassettes")
        terminalreporter.line("\n".join(lines))


def _cassette_for(item: pytest.Item, live_tools: Any = False, mask: Any = (), volatile: Any = ()) -> CassetteInUse:
    from harness.testing.cassette_in_use import CassetteInUse

    option = item.config.getoption
    live_tools, masks = _names(option("harness_live_tools") or live_tools), _as_list(mask)
    file = os.path.relpath(item.path, item.config.invocation_params.dir)
    command = "pytest " + shlex.quote(f"{file}::{item.nodeid.partition('::')[2]}")
    return CassetteInUse(
        _path_for(item),
        command,
        option("harness_record"),
        option("harness_accept"),
        live_tools,
        masks,
        _as_list(volatile),
    )


def _settings(item: pytest.Item) -> tuple[Any, list[Any], list[Any]]:
    """The live tools, the masks and what is volatile."""
    given = marker.kwargs if (marker := item.get_closest_marker("cassette")) else {}
    live_tools = _names(item.config.getoption("harness_live_tools") or given.get("live_tools", False))
    return live_tools, _as_list(given.get("mask", ())), _as_list(given.get("volatile", ()))


def _require_the_markers_tools(item: pytest.Item, cassette: CassetteInUse) -> None:
    marker = item.get_closest_marker("cassette")
    wanted, known = _names(marker and marker.kwargs.get("live_tools")), cassette.tool_names
    if not isinstance(wanted, bool) and (unknown := set(wanted or ()) - known):
        pytest.fail(f"There is no tool {min(unknown)!r} to run live, only: {', '.join(sorted(known))}.", pytrace=False)


def _as_list(mask: Any) -> list[Any]:
    return [mask] if isinstance(mask, str | re.Pattern) or callable(mask) else list(mask)


def _names(live_tools: Any) -> Any:
    """Names, or True for all."""
    return live_tools == "all" or live_tools.split(",") if isinstance(live_tools, str) else live_tools


def _path_for(item: pytest.Item) -> Path:
    """By default `cassettes/PATH_OF_THE_MODULE/TEST.jsonl`. Each set of parameters has a cassette of its own."""
    from harness.core.home import Home
    from harness.runtime.keep import kept_path

    marker = item.get_closest_marker("cassette")
    given = marker and (marker.args[0] if marker.args else marker.kwargs.get("name"))
    module, _, test = item.nodeid.partition("::")
    test, _, parameters = test.removesuffix("]").partition("[")
    folder = "/".join(map(_file_name, module.removesuffix(".py").removeprefix("tests/").split("/")))
    name = given or f"{folder}/{_file_name(test.replace('::', '.'))}"
    is_its_own = given and hasattr(item, "callspec") and marker in item.callspec.marks
    if parameters and not is_its_own:
        name = f"{name.removesuffix('.jsonl')}-{_file_name(parameters)}"
    return kept_path(Home.find(near=item.config.rootpath), name)


def _file_name(text: str) -> str:
    """Two texts never share a name, even where the file system ignores case."""
    safe = re.sub(r"[^A-Za-z0-9_.=-]+", "_", text).strip(".=-")[:60]
    if safe == text and text == text.lower() and text:
        return safe
    return f"{safe or '_'}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


def _facts(cassette: CassetteInUse) -> list[tuple[str, object]]:
    from harness.core.errors import Divergence
    from harness.regression.causes import cause_of

    facts: dict[str, object] = {
        "harness.cause": isinstance(cassette.error, Divergence) and cause_of(cassette.error),
        "harness.untried": cassette.is_untried,
        "harness.without_tools": cassette.ran_no_tool_code,
    }
    wanted = set() if isinstance(cassette.live_tools, bool) else set(cassette.live_tools)
    listed = {
        "harness.not_run": [f"{cassette.path.name}: {warning}" for warning in cassette.not_run],
        "harness.live_tool": sorted(wanted & cassette.tool_names),
        "harness.absent_tool": sorted(wanted - cassette.tool_names),
    }
    found = [(name, fact) for name, fact in facts.items() if fact] + [(n, each) for n in listed for each in listed[n]]
    return found + _review_facts(cassette.path, cassette.changes)


def _review_facts(path: Path, changes: Changes) -> list[tuple[str, object]]:
    facts: list[tuple[str, object]] = []
    if changes:
        from harness.regression.behaviour import behaviour_change

        before, after = ([run for run in side if run] for side in zip(*changes, strict=True))
        facts.append(("harness.change", f"{os.path.relpath(path)} was rewritten.\n{behaviour_change(before, after)}"))
    return facts
