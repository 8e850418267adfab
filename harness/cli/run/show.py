"""harness show"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.analysis.loading import load_run, load_turns
from harness.analysis.timeline import approvals, overview, timeline
from harness.analysis.transcript import Step, all_messages, is_incomplete, response_body, step_at
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.cli.conversation import WholeOption, all_turns, conversation_view, other_turns
from harness.cli.options import FormatOption, HomeOption, RunArgument, use_home
from harness.cli.output import out, print_json
from harness.cli.views import lines, run_view, step_view
from harness.core.errors import SetupError
from harness.core.jsonio import Json
from harness.traffic.requests import Request

StepOption = Annotated[
    str | None, typer.Option("--step", metavar="N", help="A step, such as 3, or a sub-agent's, such as 3.1.2.")
]


def command(
    run: RunArgument,
    step: StepOption = None,
    whole: WholeOption = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Show a run's spans with their time and cost, or exactly what one step sent and got back."""
    if whole and step is not None:
        raise SetupError("--step does not go with --whole. Name the turn's own run, which --whole shows.")
    folder, console = use_home(home), out()
    recording = load_run(run, folder)
    if step is not None and style == "json":
        print_json(_step_json(step_at(recording, step)))
    elif step is not None:
        console.print(step_view(step_at(recording, step)))
    elif whole and style == "json":
        turns = load_turns(recording, folder)
        rest = {"conversation_id": recording.conversation_id, "turns": list(map(_run_json, turns))}
        print_json(vars(overview(*turns)) | rest | _messages_json(turns))
    elif whole:
        console.print(conversation_view(load_turns(recording, folder), console.width))
    elif style == "json":
        turns = load_turns(recording, folder) if recording.started.foreign else [recording]
        print_json(_run_json(recording) | _messages_json(turns))
    else:
        turns = load_turns(recording, folder)
        said = all_turns(recording, turns) if recording.started.foreign else None
        console.print(lines([run_view(recording, console.width), said, other_turns(recording, turns)]))


def _messages_json(turns: list[Recording]) -> Json:
    return {"messages": all_messages(turns)} if turns[0].started.foreign else {}


def _run_json(run: Recording) -> Json:
    """A run that has no approvals or no scores, or that lacks nothing, has no such key."""
    optional = {"approvals": list(approvals(run)), "scores": list(scores_of(run).values()), "lacks": run.started.lacks}
    return vars(overview(run)) | {"spans": timeline(run)} | {key: rows for key, rows in optional.items() if rows}


def _step_json(step: Step) -> Json:
    """`request` and `response` are the bodies on the wire. Retries and summaries are among the `other_attempts`."""
    attempts = {
        attempt.request.id: {
            "purpose": attempt.request.purpose,
            "request": Request.of(attempt.request).body(),
            "response": response_body(attempt),
            "failure": attempt.failed and attempt.failed.failure,
            "tokens": attempt.tokens,
            "cost_usd": attempt.cost_usd,
            "usage_incomplete": is_incomplete(attempt),
            "duration_ms": attempt.duration_ms,
        }
        for attempt in step.attempts
    }
    tools = [
        {"at": t.start.at, "call": t.start.call, "result": t.finish and t.finish.result, "duration_ms": t.duration_ms}
        for t in step.tools
    ]
    main = attempts.pop(step.attempt.request.id)
    rest = {"other_attempts": list(attempts.values()), "tools": tools, "notes": step.notes}
    return {"step": step.at, "agent": step.agent} | main | rest
