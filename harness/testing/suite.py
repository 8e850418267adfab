"""Replay a folder of cassettes without pytest."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from harness.agent.config import AgentConfig
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError, Divergence, SetupError
from harness.core.formatting import printable
from harness.core.home import Home
from harness.runtime.keep import kept_path, store
from harness.runtime.recorded.live_tools import not_run
from harness.runtime.replay import ReplayMode, replay
from harness.runtime.run import recording_of
from harness.runtime.wiring import Caller
from harness.testing.causes import cause_of


@dataclass
class Verdict:
    cassette: str
    outcome: Literal["passed", "accepted", "diverged", "unreadable", "skipped"]
    message: str = ""
    cause: str | None = None
    untried: bool = False  # it holds an accepted change that no live model has seen
    seconds: float = 0.0
    not_run: list[str] = field(default_factory=list)  # live tools' calls whose input is masked


def find_cassettes(given: Sequence[Path], home: Home) -> list[Path]:
    """Files, kept names, and all that lies in folders. `cassettes/runs/` counts only if it is named."""
    found: list[Path] = []
    for path in given or [home.kept]:
        if path.is_dir():
            spared = home.runs.resolve() if not path.resolve().is_relative_to(home.runs.resolve()) else None
            found += sorted(_files_in(path, spared))
        elif given:
            found.append(path if path.is_file() or path.suffix else kept_path(home, str(path)))
    if not found:
        raise SetupError(
            f"There are no cassettes in {', '.join(map(str, given or [home.kept]))}. `harness keep` makes one."
        )
    return list(dict.fromkeys(found))


def _files_in(folder: Path, spared: Path | None) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.suffix == ".jsonl":
            yield path
        elif path.is_dir() and not path.is_symlink() and path.resolve() != spared:
            yield from _files_in(path, spared)


def agent_for(recording: Recording, agents: Sequence[AgentConfig]) -> AgentConfig | None:
    return next((agent for agent in agents if agent.name == recording.started.agent), None)


def why_skipped(recording: Recording, agents: Sequence[AgentConfig]) -> str | None:
    if recording.started.foreign:
        return "It is another program's traffic: use `harness replay FILE -- COMMAND`."
    if agents and not agent_for(recording, agents):
        return f"It was recorded from {recording.started.agent!r}, and no --agent has that name."
    return None


async def check(path: Path, agents: Sequence[AgentConfig], caller: Caller, mode: ReplayMode) -> Verdict:
    """With `mode.accept`, a cassette that diverges takes the change in, if it then replays to its end."""
    began = time.perf_counter()
    try:
        verdict = await _check(path, agents, caller, mode)
    except Divergence as divergence:
        verdict = Verdict(str(path), "diverged", str(divergence), cause_of(divergence))
    except CassetteError as error:
        verdict = Verdict(str(path), "unreadable", str(error))
    verdict.seconds = round(time.perf_counter() - began, 4)
    return verdict


async def _check(path: Path, agents: Sequence[AgentConfig], caller: Caller, mode: ReplayMode) -> Verdict:
    runs = read(path).runs
    if not runs:
        raise CassetteError(f"{path} holds no run.")
    skips = [why_skipped(recording, agents) for recording in runs]
    if all(skips):
        return Verdict(str(path), "skipped", skips[0] or "")
    verdict = Verdict(str(path), "passed")
    for position, recording in enumerate(runs):
        if skips[position]:
            continue
        agent, own = agent_for(recording, agents), mode.among(recording)
        try:
            verdict.not_run += not_run(recording_of(await replay(recording, agent, caller, replace(own, accept=False))))
        except Divergence as divergence:
            if not mode.accept:
                raise
            runs[position] = recording_of(await replay(recording, agent, caller, own))
            verdict.outcome, verdict.cause = "accepted", cause_of(divergence)
    if verdict.outcome == "accepted":
        store(path, runs)
    verdict.untried = any(recording.started.untried for recording in runs)
    return verdict


def write_junit(verdicts: Sequence[Verdict], path: Path) -> None:
    tags = {"diverged": "failure", "unreadable": "error", "skipped": "skipped"}
    outcomes: list[str] = [verdict.outcome for verdict in verdicts]
    counts = {"failures": "diverged", "errors": "unreadable", "skipped": "skipped"}
    root = ElementTree.Element("testsuites")
    totals = {name: str(outcomes.count(outcome)) for name, outcome in counts.items()}
    suite = ElementTree.SubElement(root, "testsuite", totals, name="harness", tests=str(len(verdicts)))
    for verdict in verdicts:
        attributes = {"classname": "cassettes", "name": _for_xml(verdict.cassette), "time": str(verdict.seconds)}
        case = ElementTree.SubElement(suite, "testcase", attributes)
        if verdict.outcome in tags:
            message = _for_xml(verdict.message)
            ElementTree.SubElement(case, tags[verdict.outcome], message=message.partition("\n")[0]).text = message
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def _for_xml(text: str) -> str:
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
