"""Follow a live run in the terminal: its progress, its answer, and a closing line."""

from __future__ import annotations

import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from rich.prompt import Confirm
from rich.text import Text

from harness import events as ev
from harness.analysis.timeline import overview
from harness.analysis.transcript import describe, signature
from harness.cassette.recording import Recording
from harness.cli.output import STATUS_STYLES, err, out, print_json, text
from harness.cli.views import totals
from harness.core.formatting import shorten
from harness.core.home import Home
from harness.core.jsonio import dumps
from harness.core.values import ToolCall
from harness.formats.base import as_text
from harness.runtime.run import Run, recording_of


class Watcher:
    """Progress goes to stderr, and only the answer to stdout."""

    def __init__(self, style: str = "table") -> None:
        self._style, self._console = style, err()
        self._run_id = ""
        self._said = ""  # by the run's own agent, in its latest step
        self._is_mid_line = False
        self._ended: ev.RunEnded | None = None

    def __call__(self, event: ev.Event) -> None:
        self._run_id = event.run_id
        if event.copied:
            return
        match event:
            case ev.TextDelta() | ev.ThinkingDelta() if "." not in event.at:
                is_text = isinstance(event, ev.TextDelta)
                self._console.print(text(event.text, "" if is_text else "dim italic"), end="")
                self._said += event.text if is_text else ""
                self._is_mid_line = True
            case ev.ModelRequested() if "." not in event.at:
                self._said = ""
            case ev.ModelFailed(retry_in=float()):
                self._note(f"! {event.at} {event.failure.kind}, trying again in {event.retry_in:.1f} s", "yellow")
            case ev.ToolStarted():
                self._note(f"→ {event.at} {shorten(signature(event.call), 160)}", "magenta")
            case ev.ToolFinished():
                result = event.result
                self._note(f"← {event.at} {shorten(as_text(result.output), 160)}", "red" if result.error else "dim")
            case ev.RunEnded():
                self._ended = event
                self._end_line()
            case ev.Compacted() | ev.Nudged() | ev.Warned() | ev.AnswerJudged(feedback=str()):
                self._note(f"! {shorten(describe(event) or '', 200)}", "yellow")

    def follow(self, start: Callable[[], Run]) -> Recording:
        """Ctrl-C and SIGTERM leave an interrupted run."""
        try:
            with _sigterm_as_ctrl_c():
                recording = recording_of(start())
        except KeyboardInterrupt:
            if not self._run_id:
                raise
            recording = recording_of(self._run_id)
        self._report(recording)
        return recording

    def ask(self, call: ToolCall) -> bool | None:
        """With nobody at the terminal, the run waits."""
        if not sys.stdin.isatty():
            return None
        self._end_line()
        question = text(f"Allow {call.name} with {dumps(call.input)}?", "bold cyan")
        try:
            return Confirm.ask(question, console=self._console, default=False)
        except EOFError:
            return None

    def _report(self, recording: Recording) -> None:
        output = self._ended.output if self._ended else recording.output
        is_on_screen = sys.stdout.isatty() and sys.stderr.isatty() and output == self._said
        report(recording, self._style, None if is_on_screen else output)

    def _note(self, line: str, style: str) -> None:
        self._end_line()
        self._console.print(text(line, style))

    def _end_line(self) -> None:
        if self._is_mid_line:
            self._console.print()
            self._is_mid_line = False


def report(recording: Recording, style: str, output: object) -> None:
    facts = overview(recording)
    if style == "json":
        print_json(facts)
    elif output is not None:
        out().print(text(output if isinstance(output, str) else dumps(output, indent=2)))
    if facts.detail:
        err().print(text(facts.detail, STATUS_STYLES[facts.status]))
    status = facts.status if facts.status == "completed" else f"{facts.status} ({facts.reason})"
    err().print(
        Text.assemble(text(status, STATUS_STYLES[facts.status]), text(f" · {totals(facts)} · ", "dim"), facts.run_id)
    )


def finish(recording: Recording, home: Home, agent: str | None, **options: str | None) -> None:
    """Index the run, say what to do next, and exit by its status. `options` are those that a resume must repeat."""
    from harness.store.database import refresh

    refresh(home)
    if recording.status == "waiting":
        given = {"agent": agent or "AGENT"} | options
        words = [word for name, value in given.items() if value for word in (f"--{name.replace('_', '-')}", value)]
        for call in recording.pending:
            err().print(text(f"Waiting at {call.at}: {call.name} with {dumps(call.input)}", "cyan"))
            command = shlex.join(["harness", "resume", recording.id, *words, "--approve", "--call", call.at])
            err().print(text(f"Next: {command} (or --deny)"))
    elif recording.status != "completed":
        err().print(text(f"Next: harness why {recording.id}"))
    raise typer.Exit(int(recording.status != "completed"))


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
