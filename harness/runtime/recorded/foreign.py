"""What our loop needs of another program's run, or an imported one, to go on from it."""

from __future__ import annotations

import shlex

from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.formats import FORMATS


def require_content(run: Recording, done: str) -> Recording:
    if "content" in run.started.lacks:
        raise SetupError(
            f"Run {run.id} is from a trace with no messages in it, so it cannot be {done}. "
            "Have your instrumentation capture message content."
        )
    return run


def require_forkable(run: Recording, at: str) -> None:
    """Our loop rebuilds the steps before `at` from a prompt, tool calls and results, so nothing else may be in them."""
    if not (require_content(run, "forked").started.foreign and run.model_attempts):
        return
    if why := _obstacle(run, at):
        way = shlex.join(["harness", "fork", run.id, "--at", at, "--", "COMMAND"])
        advice = "Fork an earlier step or turn." if "requests" in run.started.lacks else f"Fork the program:\n  {way}"
        raise SetupError(f"Our loop cannot take over run {run.id} at step {at}: {why}. {advice}")


def require_tool_schemas(run: Recording) -> None:
    """Without an agent, a fork offers the model the recorded tools."""
    if run.started.foreign and (unknown := {each.call.name for each in run.calls.values()} - run.tool_names):
        raise SetupError(f"Run {run.id} calls {min(unknown)}, and its source does not describe it. Fork with --agent.")


def _obstacle(run: Recording, at: str) -> str | None:
    first = run.model_attempts[0].request
    if "." in at:
        return "that step is in another conversation"
    is_only_the_prompt = first.history.length == run.started.history.length + 1
    if not is_only_the_prompt or any(part.result for part in FORMATS[first.api].parts(first.history.message)):
        return "the run does not begin with a user's message"
    for step in map(str, range(1, min(int(at), run.steps + 1))):
        calls = [each for each in run.calls.values() if address.parent(each.at) == step]
        if not calls:
            return f"step {step} calls no tool, so our loop would end there"
        if open_call := next((each for each in calls if not each.final), None):
            return f"no result of {open_call.call.name} at {open_call.at} was recorded, so it could run twice"
    return None
