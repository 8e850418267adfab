"""harness demo"""

from __future__ import annotations

import itertools
import shlex
import shutil
import sys
import sysconfig
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.text import Text

from harness.analysis.diagnosis import findings
from harness.analysis.timeline import overview
from harness.cassette.locate import locate
from harness.cassette.recording import Recording
from harness.cli.agents import load_agent
from harness.cli.debug.bisect import show_bisection
from harness.cli.debug.patterns import show_patterns
from harness.cli.judge.quality_views import show_groups, show_verdicts
from harness.cli.options import HomeOption, use_home
from harness.cli.output import out, print_rows, text
from harness.cli.views import span_tree
from harness.core.background import wait_for
from harness.core.home import Home
from harness.evals.bisect import Bisection, Bisector
from harness.evals.scoring import as_scorers
from harness.examples import refunds
from harness.examples._demo import PRICED_AS, RECORDED_MODEL, fill
from harness.reports.patterns.report import patterns
from harness.reports.quality.report import quality
from harness.runtime.keep import kept_path
from harness.runtime.run import recording_of
from harness.store.database import connect
from harness.store.filters import RunFilter

_SHOWN = {"weather": "one tool call", "picnic": "two tool calls at once", "paris": "a run that went wrong"}
_QUERY = "SELECT agent, sum(cost_usd) AS usd FROM runs GROUP BY agent ORDER BY usd DESC"
_NEXT = {
    "why paris": "What went wrong",
    "diff paris paris-fork": "A fork that mends it",
    "show picnic --step 2": "What the model saw",
    "quality correct --by variant": "The cases that got worse",
    "cost picnic": "Where the money went",
    "ui": "All of it in a browser",
}


def command(home: HomeOption = None) -> None:
    """Replay real runs with no key, and show traces, scores and cost. They go to traces/demo, apart from your own."""
    demo = fill(use_home(home))
    _say(text(f"Real runs of a small local model, {RECORDED_MODEL}, replayed offline."))
    _say(text(f"Dollars are an illustration: its real tokens at the rates of {PRICED_AS}.", "dim"))
    for name, title in _SHOWN.items():
        cassette = kept_path(demo, name)
        replayed = load_agent(locate(cassette, demo).started.agent, RECORDED_MODEL).replay(cassette)
        _heading(f"{name}: {title}")
        _show(recording_of(replayed))
    _show_eval(demo)
    _show_patterns(demo)
    _show_bisection()
    _show_cost(demo)
    _show_next(demo)


def _show(run: Recording) -> None:
    facts, console = overview(run), out()
    _say(Text.assemble(("Prompt: ", "bold"), text(facts.prompt)))
    console.print(span_tree(run, console.width))
    _say(Text.assemble(("Answer: ", "bold"), text(facts.output)))
    for finding in findings(run)[:1]:
        _say(Text.assemble(("Why: ", "bold red"), text(finding.summary)))


def _show_eval(demo: Home) -> None:
    _heading("An eval: is the cashier as good without its calculator?")
    _say(text("Both variants ran on that model. These are all their trials, scored against the right sums.", "dim"))
    with connect(demo) as database:
        report = quality(database, "correct", "variant")
    show_verdicts(report.comparisons)
    show_groups(report.groups, "variant", [])
    _say(text("The unpriced calls lost their connection and were retried, so their usage is unknown.", "dim"))


def _show_patterns(demo: Home) -> None:
    _heading("A pattern: what do those failures have in common?")
    _say(text("harness patterns correct", "cyan"))
    with connect(demo) as database:
        show_patterns(patterns(database, "correct", RunFilter()))


def _show_bisection() -> None:
    """In a home that is thrown away, so that no scripted run is counted among the real ones."""
    _heading("A bisection: at which step was a run lost?")
    _say(text("Forks need a live model, so a script plays one here. It looks up the wrong account 1 time in 3.", "dim"))
    with TemporaryDirectory() as folder, ExitStack() as afterwards:
        afterwards.callback(use_home, Home.find().root)
        use_home(Path(folder))
        agent = replace(refunds.agent, model=refunds.scripted_model())
        runs = (agent.run(refunds.PROMPT) for _ in itertools.count())
        lost = recording_of(next(run for run in runs if run.tool_calls[-1].name != "refund"))
        bisector = Bisector(lost, agent, as_scorers([refunds.resolved])[0], live_tools=True)
        show_bisection(wait_for(bisector.finish(Bisection.of(lost))), lost)


def _show_cost(demo: Home) -> None:
    _heading("Every run is in DuckDB")
    _say(text(_QUERY, "cyan"))
    with connect(demo) as database:
        result = database.sql(_QUERY)
        print_rows(result.columns, result.fetchall())


def _show_next(demo: Home) -> None:
    program, console = _program(), out()
    commands = {f"{words} --home {_typed(demo.root)}": purpose for words, purpose in _NEXT.items()}
    commands['run cashier "What do 3 pens cost?" --model test'] = "Your own run, no key"
    _heading("Next")
    width = max(map(len, commands.values()))
    for words, purpose in commands.items():
        console.print(Text.assemble((f"{purpose:<{width}}  ", "dim"), text(f"{program} {words}", "cyan")))


def _program() -> str:
    """What starts this installation, whose virtual environment may not be active."""
    script, found = Path(sysconfig.get_path("scripts"), "harness"), shutil.which("harness")
    if not script.exists():
        return f"{_typed(Path(sys.executable))} -m harness"
    return "harness" if found and script.samefile(found) else _typed(script)


def _typed(path: Path) -> str:
    is_below = path.parent != Path.cwd() and path.is_relative_to(Path.cwd())
    return shlex.quote(str(path.relative_to(Path.cwd()) if is_below else path))


def _heading(title: str) -> None:
    out().print(Text.assemble("\n", (title, "bold underline")))


def _say(line: Text) -> None:
    out().print(line, soft_wrap=False)
