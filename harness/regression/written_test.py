"""The pytest test that `harness keep` prints: it makes every run of a cassette again, and checks each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from harness.agent.config import AgentConfig
from harness.cassette.recording import Recording
from harness.core.jsonio import Json
from harness.core.values import Limits
from harness.events import ApprovalDecided, RunResumed
from harness.formats import FORMATS
from harness.providers.models import DRY_RUN
from harness.runtime.run import Run
from harness.traffic.invocation import Invocation

_MAX_LITERAL = 2000  # characters; a longer prompt, such as one with an image, is read from the cassette
_NEEDS = {"import harness": "harness.", "from dataclasses import replace": "replace(agent"}


def written_program_test(invocation: Invocation, name: str, marker: Json) -> str:
    """`marker` has the marker's keywords."""
    given = repr(invocation.command) + ("" if invocation.folder == "." else f", cwd={invocation.folder!r}")
    body = [f"    ended = cassette_program({given})", f"    assert ended.status == {invocation.exit_status!r}"]
    return "\n".join(["import pytest", "", "", *_heading(name, marker, "cassette_program"), *body])


def written_test(
    runs: Sequence[Recording], name: str, import_line: str, agent: AgentConfig | None, marker: Json
) -> str:
    ids = {run.id for run in runs}
    own = [run for run in runs if run.started.outer_run_id not in ids]  # the others are started by a tool
    variables = {run.id: "run" if len(own) == 1 else f"run_{number}" for number, run in enumerate(own, 1)}
    paragraphs = (
        [*_making(run, f"{name}#{runs.index(run) + 1}", variables, agent), *_checking(run, variables[run.id])]
        for run in own
    )
    body = "\n\n".join("\n".join(f"    {line}" for line in lines) for lines in paragraphs)
    imports = [line for line, use in reversed(_NEEDS.items()) if use in body]
    imports += ["import pytest", "from harness.testing import expect", import_line]
    return "\n".join([*imports, "", "", *_heading(name, marker), body])


def _heading(name: str, marker: Json, fixture: str = "") -> list[str]:
    keywords = "".join(f", {keyword}={value!r}" for keyword, value in marker.items() if value)
    function = f"test_{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_') or 'kept'}"
    return [f"@pytest.mark.cassette({name!r}{keywords})", f"def {function}({fixture}):"]


def _making(run: Recording, reference: str, variables: dict[str, str], agent: AgentConfig | None) -> Iterator[str]:
    started, variable, subject, spec = run.started, variables[run.id], "agent", run.specs.get("")
    if agent and spec and spec.model != DRY_RUN and (spec.api, spec.model) != (agent.endpoint.api, agent.endpoint.name):
        subject = f"replace(agent, model={('' if spec.api == 'anthropic' else f'{spec.api}:') + spec.model!r})"
    stored = f"harness.load({reference!r}).events[0]"
    given = [repr(started.prompt) if len(repr(started.prompt)) <= _MAX_LITERAL else f"{stored}.prompt"]
    if run.earlier and run.earlier.id in variables:
        given.append(f"after={variables[run.earlier.id]}")
    elif started.history.length:
        given.append(f"history={FORMATS[spec.api if spec else 'anthropic'].unfold(started.history.messages())!r}")
    if started.limits:
        fields = (f"{name}={value!r}" for name, value in started.limits.items() if name in Limits.__struct_fields__)
        given.append(f"limits=harness.Limits({', '.join(fields)})")
    notes = ["add deps="] if started.had_deps or (agent and callable(agent.system) and not started.defined_at) else []
    notes += [f"this was {started.agent!r}"] if agent and started.agent != agent.name else []
    yield f"{variable} = {subject}.run({', '.join(given)})" + (f"  # {'; '.join(notes)}" if notes else "")
    for decisions in _decisions_by_resume(run):
        yield f"{variable} = {subject}.resume({variable}{f', approve={decisions!r}' if decisions else ''})"


def _decisions_by_resume(run: Recording) -> list[dict[str, bool | str]]:
    """Each has the decisions on the calls that were waiting when it began."""
    resumes: list[dict[str, bool | str]] = []
    waiting: set[str] = set()
    for position, event in enumerate(run.events):
        if isinstance(event, RunResumed):
            resumes.append({})
            waiting = {call.at for call in Recording(run.started, run.events[:position]).pending}
        elif isinstance(event, ApprovalDecided) and event.at in waiting and not event.superseded_by:
            resumes[-1][event.at] = event.approved or event.note or False
    return resumes


def _checking(run: Recording, variable: str) -> Iterator[str]:
    is_superseded = run.reason == "superseded"  # by the next turn, which has not yet run
    ending = ("waiting", "approval") if is_superseded else (run.status, run.reason)
    yield f"assert ({variable}.status, {variable}.reason) == {ending!r}"
    tools = ", ".join(repr(call.name) for call in Run(run).tool_calls)
    yield f"expect({variable}).called_exactly({tools}).steps_at_most({run.steps})"
    if run.status == "completed" and run.specs.get("") and run.specs[""].output_schema:
        yield f"expect({variable}).answered({run.output!r})"
    elif run.status == "completed":  # no new recording would repeat its words
        yield f"assert {variable}.output  # add what every good answer says"
