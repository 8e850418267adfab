"""The names that the user docs show, as read from whichever release of harness is imported.

To pin a release, run this in its checkout: `python tests/released/surface.py > tests/released/COMMIT.json`.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import os
import re
import tempfile
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from typing import Unpack, get_args, get_origin

import msgspec
import typer

import harness
from harness import cost, events, pytest_plugin
from harness.cli import COMMANDS, _app, main
from harness.testing import Fault, Reply, ScriptedModel, call
from harness.ui.server import _PAGES

# Most lists may gain names anywhere. One whose title ends like this may only grow at its end, or only shrink.
IN_ORDER, REQUIRED = " in order", " required"

MODULES = ["", ".cost", ".evals", ".shipping", ".testing", ".toolbox", ".vcrpy"]
FREE_FORM = {"request", "response", "input", "params", "tags", "messages", "events"}


def surface():
    """Lists of names, by title. It makes a few runs in the home folder."""
    found = defaultdict(dict)
    runs = _make_runs()
    for part in (_python(), _commands(), _settings(), _sql(), _returned(*runs), _printed(*runs), _telemetry(*runs)):
        for title, names in part:
            found[title] |= dict.fromkeys(names)
    return {title: list(names) if title.endswith(IN_ORDER) else sorted(names) for title, names in sorted(found.items())}


def _python():
    public = {f"harness.events.{name}": each for name, each in vars(events).items() if _is_event(each)}
    for name in MODULES:
        with contextlib.suppress(ModuleNotFoundError):  # an earlier release lacks some
            module = importlib.import_module(f"harness{name}")
            names = getattr(module, "__all__", ["Persister"])  # the first release's harness.vcrpy has no __all__
            public |= {f"harness{name}.{each}": getattr(module, each) for each in names}
    public["harness.testing.expect()"] = type(harness.testing.expect(harness.load("last")))
    for path, value in public.items():
        owner, _, name = path.rpartition(".")
        yield owner, [name]
        yield from _parameters(path, value)
        if inspect.isclass(value):
            yield f"{path} bases", [base.__name__ for base in value.__mro__[1:] if base in public.values()]
            members = _public_names(value) if not issubclass(value, Exception) else []
            yield path, [each for each in members if value is events.Event or not _inherited_field(value, each)]
            for member in members:
                if inspect.isfunction(method := getattr(value, member)):
                    yield from _parameters(f"{path}.{member}", method)


def _is_event(value):
    return inspect.isclass(value) and issubclass(value, events.Event)


def _inherited_field(cls, name):
    return _is_event(cls) and hasattr(events.Event, name)


def _public_names(value):
    return [name for name in dir(value) if not name.startswith("_")]


def _parameters(path, function):
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    except ValueError:  # an exception with no __init__ of its own
        return
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"{path}(){IN_ORDER}", [each.name for each in named if each.kind != each.KEYWORD_ONLY]
    yield f"{path}(){REQUIRED}", [each.name for each in named if each.default is each.empty]
    if not _is_event(function):  # whose fields are listed already
        yield f"{path}() keywords", [each.name for each in named if each.kind == each.KEYWORD_ONLY]
    for each in parameters:
        if each.kind == each.VAR_KEYWORD and "Unpack" in str(each.annotation):
            unpacked = eval(each.annotation, function.__globals__)
            assert get_origin(unpacked) is Unpack
            yield f"{path}() keywords", get_args(unpacked)[0].__annotations__


def _commands():
    for name in (name for group in COMMANDS.values() for name in group):
        parameters = typer.main.get_command(_app([name])).commands[name].params
        flags = [flag for each in parameters for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")]
        yield "commands", [name]
        yield f"command {name}", flags
        yield f"command {name}{REQUIRED}", [each.opts[0] for each in parameters if each.required]


def _settings():
    source = "".join(path.read_text() for path in Path(harness.__file__).parent.rglob("*.py"))
    yield "variables", re.findall(r'"(HARNESS_[A-Z_]+)"', source)
    yield "pytest options", re.findall(r'"(--harness-[a-z-]+)"', inspect.getsource(pytest_plugin.pytest_addoption))
    yield "viewer addresses", _PAGES


def _sql():
    functions = "SELECT function_name, parameters FROM duckdb_functions() WHERE NOT internal"
    columns = "SELECT table_name, column_name || ' ' || data_type FROM duckdb_columns() WHERE NOT internal"
    with harness.connect() as db:
        for table, column in db.execute(f"{columns} AND schema_name = 'main' ORDER BY column_index").fetchall():
            yield f"table {table}{IN_ORDER}", [column]
        macros = dict(db.execute(functions).fetchall())
        week = "'2026-03-01', '2026-03-08'"
        for use in ("cost_by('agent')", f"cost_change('agent', {week}, '2026-03-15')", f"cost_change_onsets({week})"):
            name = use.partition("(")[0]
            yield f"macro {name}{IN_ORDER}", macros[name]
            described = db.execute(f"DESCRIBE FROM {use}").fetchall()
            yield f"table {name}(){IN_ORDER}", [f"{column} {kind}" for column, kind, *_ in described]


def _make_runs():
    """Between them they have a retry, a tool's error, an approval, a sub-agent, a cache miss and a limit."""

    @harness.tool(approval=True)
    def look(page: int) -> str:
        return "word " * [0, 3000][page]

    price, usage = harness.Price(2, 10, 0.2, 2.5), {"input_tokens": 5000, "output_tokens": 5}
    helper = harness.Agent(ScriptedModel(["Found."]), name="helper", price=price).as_tool()

    def run(*moves, **options):
        agent = harness.Agent(ScriptedModel(moves), tools=[look, helper], price=price, **options)
        return agent.run("Go.", approve=lambda _: True, tags={"customer": "acme"})

    first = [call("look", page=1), call("helper", task="Find it.")]
    good = run(Fault(529, retry_after=0), Reply(*first, usage=usage), Reply("Done.", usage=usage), cache=False)
    return good, run(call("look", page=2), limits=harness.Limits(steps=1))


def _returned(good, bad):
    values = {"harness.why": harness.why(bad), "harness.diff": harness.diff(good, bad), "harness.load": good}
    values |= {"harness.cost.of_run": cost.of_run(good), "harness.cost.what_if": cost.what_if(cache="1h")}
    values |= {f"harness.cost.{f.__name__}": f() for f in (cost.spend, cost.compare, cost.cache_misses, cost.advice)}
    for path, value in values.items():
        yield from _keys(f"{path}() returns ", value)


def _printed(good, bad):
    commands = ["runs", "show GOOD", "show GOOD --step 1", "why BAD", "why --all", "diff GOOD BAD", "dashboard"]
    costs = ["", " GOOD", " --compare previous", " --cache-misses", " --what-if cache=1h", " --advice"]
    for command in [*commands, "dashboard tools", *(f"cost{options}" for options in costs)]:
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
            main([*command.replace("GOOD", good.id).replace("BAD", bad.id).split(), "--format", "json"])
        printed = json.loads(out.getvalue())
        yield from _keys(f"json of {command} ", printed)
        if command == "dashboard":
            yield "dashboards", [each["name"] for each in printed]


def _keys(path, value):
    if isinstance(value, list | tuple):
        for each in value:
            yield from _keys(path, each)
    elif isinstance(value, dict | msgspec.Struct) or dataclasses.is_dataclass(value):
        fields = value if isinstance(value, dict) else {name: getattr(value, name) for name in _public_names(value)}
        yield path.strip(), [name for name, each in fields.items() if not callable(each)]
        for name in fields.keys() - FREE_FORM if "field" not in fields else ():  # a change holds any two values
            yield from _keys(f"{path}.{name}", fields[name])


def _telemetry(*runs):
    with harness.connect() as db:
        for name, attributes in db.execute("SELECT name, json_keys(attributes) FROM spans").fetchall():
            yield f"span {name.split()[0]}", attributes
    for run in runs:
        for line in Path(os.environ["HARNESS_HOME"], "traces", "logs", f"{run.id}.jsonl").read_text().splitlines():
            yield f"log {json.loads(line)['event']}", json.loads(line)


def documented(lists):
    """Only what the checkout's user docs name: a list's owner, such as a function or a command, and each entry."""
    pages = [Path("README.md"), *(page for page in Path("docs").glob("*.md") if page.stem != "architecture")]
    words = set(re.findall(r"--[\w-]+|\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", _read(pages), re.DOTALL))))

    def is_shown(name):
        return set(re.findall(r"--[\w-]+|\w+", name)) <= words

    for title, names in lists.items():
        owner = re.match(r"harness[\w.]*", title)
        if owner and (owner[0].startswith("harness.events.") or not is_shown(owner[0].rpartition(".")[2])):
            continue
        if title.endswith(REQUIRED):
            yield title, names
        elif shown := list((takewhile if title.endswith(IN_ORDER) else filter)(is_shown, names)):
            yield title, shown


def _read(pages):
    return "\n".join(page.read_text() for page in pages)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_HOME"] = folder
        lists = dict(documented(surface()))
    print("{\n" + ",\n".join(f"{json.dumps(title)}: {json.dumps(names)}" for title, names in lists.items()) + "\n}")
