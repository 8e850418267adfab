"""harness show"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.analysis.timeline import overview, timeline
from harness.analysis.transcript import Step, response_body, step_at
from harness.cassette.locate import locate
from harness.cassette.repricing import priced
from harness.cli.options import FormatOption, HomeOption, RunArgument, use_home
from harness.cli.output import out, print_json
from harness.cli.views import run_view, step_view
from harness.core.jsonio import Json
from harness.providers.prices import Prices
from harness.traffic.requests import Request

StepOption = Annotated[
    str | None, typer.Option("--step", metavar="N", help="A step, such as 3, or a sub-agent's, such as 3.1.2.")
]


def command(run: RunArgument, step: StepOption = None, style: FormatOption = "table", home: HomeOption = None) -> None:
    """Show a run's spans with their time and cost, or exactly what one step sent and got back."""
    folder, console = use_home(home), out()
    recording = priced(locate(run, folder), Prices.load(folder))
    if step is not None and style == "json":
        print_json(_as_json(step_at(recording, step)))
    elif step is not None:
        console.print(step_view(step_at(recording, step)))
    elif style == "json":
        print_json(vars(overview(recording)) | {"spans": timeline(recording)})
    else:
        console.print(run_view(recording, console.width))


def _as_json(step: Step) -> Json:
    """`request` and `response` are the bodies on the wire. Retries and summaries are among the `other_attempts`."""
    attempts = {
        attempt.request.id: {
            "purpose": attempt.request.purpose,
            "request": Request.of(attempt.request).body(),
            "response": response_body(attempt),
            "failure": attempt.failed and attempt.failed.failure,
            "tokens": attempt.tokens,
            "cost_usd": attempt.cost_usd,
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
