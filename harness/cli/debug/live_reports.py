"""harness test --live-model. Each way of testing prints its report, and returns the exit status."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cli.output import diff_text, err, out, print_json, print_rows, text
from harness.core.formatting import count, dollars
from harness.core.values import sum_known
from harness.evals.scoring import as_scorers, load_scorer
from harness.regression.each_step import StepRetried, StepSide, retry_steps, todays_agent
from harness.regression.live_model import LiveTest, RunSummary, TaskRetried, retry_tasks
from harness.regression.suite import shown_path
from harness.regression.update import Update, update_cassettes
from harness.runtime.agent import Agent

_UNRECORDED = "A call that the recording lacks is no regression. --live-tools NAME runs that tool."


def report_tasks(test: LiveTest, paths: list[Path], scorer_names: list[str], allow_unrecorded: bool, style: str) -> int:
    scorers = as_scorers([load_scorer(reference) for reference in scorer_names])
    tasks = asyncio.run(retry_tasks(test, paths, scorers))
    if style == "json":
        print_json(tasks)
    else:
        _print_tasks(tasks)
    after = [run for task in tasks for run in task.after]
    completed, verdicts = sum(run.status == "completed" for run in after), Counter(run.verdict for run in after)
    _say(f"{completed} of {count(len(after), 'live run')} completed, for {_total_cost(after)}.", "bold")
    _say(_tally(verdicts), "bold")
    if verdicts["not_comparable"] and not allow_unrecorded:
        _say(f"{_UNRECORDED} --allow-unrecorded lets it pass.", "yellow")
    if scorers:
        _say(f"With the scorers' own calls, about {dollars(test.budget.spent_usd)} of the budget is used.", "dim")
    else:
        _say("The answers were not judged. --scorer does that.", "dim")
    if not_run := test.repeat * len(tasks) - len(after):
        why = "The budget ran out" if test.budget.is_spent else "A conversation broke off"
        _say(f"{why} with {count(not_run, 'run')} to go.", "yellow")
    if not_judged := bool(after) and verdicts.keys() == {"not_comparable"}:
        _say("No run could be compared, so nothing was tested. --live-tools lets the tools run.", "yellow")
    allowed = {"passed", "not_comparable"} if allow_unrecorded else {"passed"}
    return int(bool(not_run or not_judged or verdicts.keys() - allowed))


def report_updates(test: LiveTest, paths: list[Path], scorer_names: list[str], style: str) -> int:
    scorers, updates = as_scorers([load_scorer(reference) for reference in scorer_names]), list[Update]()

    async def follow() -> None:
        async for update in update_cassettes(test, paths, scorers):
            updates.append(update)
            if style != "json" and update.outcome != "unchanged":
                _print_update(update)

    asyncio.run(follow())
    if style == "json":
        print_json(updates)
    outcomes = Counter(update.outcome for update in updates)
    _say(f"{_tally(outcomes)}. With the scorers' own calls, about {dollars(test.budget.spent_usd)} is spent.", "bold")
    if any(run.verdict == "not_comparable" for update in updates for task in update.tasks for run in task.after):
        _say(_UNRECORDED, "yellow")
    return int(bool(outcomes["not_updated"]))


def _print_update(update: Update) -> None:
    if update.outcome == "updated":
        out().print(text(f"{shown_path(update.cassette)} passed, and was replaced.", "bold green"))
        out().print(diff_text(update.message))
    else:
        out().print(text(f"{shown_path(update.cassette)} stays as it was. {update.message}", "yellow"))


def report_steps(test: LiveTest, paths: list[Path], bare_model: Agent | None, style: str) -> int:
    runs: dict[str, Recording] = {}
    for path in paths:
        kept = read(path).runs
        runs |= {shown_path(path) + (f"#{n}" if len(kept) > 1 else ""): run for n, run in enumerate(kept, 1)}
    for name, run in runs.items():
        if not (bare_model or todays_agent(run, test.agents)):
            _say(f"{name}: skipped. No --agent made it, and there is no --model to ask.", "yellow")
    steps = asyncio.run(retry_steps(test, runs, bare_model))
    if style == "json":
        print_json([{"cassette": cassette} | asdict(step) for cassette, step in steps])
    else:
        _print_steps(steps)
    asked = [(step.before, step.after) for _, step in steps if step.after]
    agreements = Counter(step.agreement for _, step in steps)
    _say(f"{count(len(steps), 'step')}: {_tally(agreements)}", "bold")
    if asked:
        before, after = map(_total_cost, zip(*asked, strict=True))
        _say(f"Cost of the steps that were asked again. Recorded: {before}. Now: {after}.", "bold")
    if agreements["not_asked"]:
        _say(f"The budget ran out with {count(agreements['not_asked'], 'step')} to go.", "yellow")
    return int(bool(agreements.keys() - {"same", "worded_otherwise"}))


def _print_tasks(tasks: list[TaskRetried]) -> None:
    rows = [
        ("", f"after #{number}", *_cells(run)) if number else (shown_path(task.cassette), "before", *_cells(run))
        for task in tasks
        for number, run in enumerate([task.before, *task.after])
    ]
    print_rows(("cassette", "", "outcome", "tools", "steps", "cost", "scores", "run"), rows)
    for task in tasks:
        for run in (run for run in task.after if run.verdict != "passed"):
            said = f"{shown_path(task.cassette)}, run {run.run_id}: {_words(run.verdict)}. {run.why}"
            out().print(text(said, "red" if run.verdict == "regressed" else "yellow"))


def _cells(run: RunSummary) -> tuple[object, ...]:
    scores = ", ".join(f"{name} {'unscored' if value is None else f'{value:g}'}" for name, value in run.scores.items())
    return f"{run.status} ({run.reason})", " → ".join(run.tools), run.steps, _total_cost([run]), scores, run.run_id


def _print_steps(steps: list[tuple[str, StepRetried]]) -> None:
    for cassette, step in steps:
        if step.after and step.agreement != "same":
            style = "dim" if step.agreement == "worded_otherwise" else "bold red"
            out().print(text(f"{cassette}, step {step.step}: {_words(step.agreement)}", style))
            for label, side in (("recorded", step.before), ("now", step.after)):
                out().print(text(f"  {label:>8}  {side.decision}  {_total_cost([side])}"))
            out().print(text(f"  harness show {step.live_run_id} --step {step.live_step}", "dim"))


def _total_cost(parts: Sequence[StepSide | RunSummary]) -> str:
    return dollars(sum_known(part.cost_usd for part in parts), sum(part.unpriced_calls for part in parts))


def _tally(counts: Counter[Any]) -> str:
    return ", ".join(f"{times} {_words(name)}" for name, times in counts.most_common())


def _words(name: str | None) -> str:
    return str(name).replace("_", " ")


def _say(line: str, style: str) -> None:
    err().print(text(line, style))
