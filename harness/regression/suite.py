"""Replay a folder of cassettes without pytest."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from harness.agent.config import AgentConfig
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError, Divergence, SetupError
from harness.core.home import Home
from harness.events import RunStarted
from harness.regression.behaviour import behaviour_change
from harness.regression.causes import cause_of
from harness.regression.deps import DepsFactory
from harness.regression.junit import JUnitCase, JUnitOutcome
from harness.runtime.keep import kept_path, store
from harness.runtime.recorded.live_tools import not_run
from harness.runtime.replay import ReplayMode, replay
from harness.runtime.run import Run, recording_of
from harness.runtime.wiring import Caller

_IN_JUNIT: dict[str, JUnitOutcome] = {"diverged": "failure", "unreadable": "error", "skipped": "skipped"}


@dataclass
class Verdict:
    cassette: str
    outcome: Literal["passed", "accepted", "diverged", "unreadable", "skipped"]
    message: str = ""
    cause: str | None = None
    untried: bool = False  # it holds an accepted change that no live model has seen
    seconds: float = 0.0
    not_run: list[str] = field(default_factory=list)  # live tools' calls whose input is masked

    def for_junit(self) -> JUnitCase:
        return JUnitCase("cassettes", self.cassette, self.seconds, _IN_JUNIT.get(self.outcome, "passed"), self.message)


def find_cassettes(given: Sequence[Path], home: Home) -> list[Path]:
    """Files, kept names, and all that lies in folders. `cassettes/runs/` and `cassettes/evals/` count only if named."""
    found: list[Path] = []
    for path in given or [home.kept]:
        if path.is_dir():
            found += sorted(_files_in(path, spared={home.runs.resolve(), (home.kept / "evals").resolve()}))
        elif given:
            found.append(path if path.is_file() or path.suffix else kept_path(home, str(path)))
    if not found:
        raise SetupError(
            f"There are no cassettes in {', '.join(map(str, given or [home.kept]))}. `harness keep` makes one."
        )
    return list(dict.fromkeys(found))


def shown_path(path: str | Path) -> str:
    return str(path).removeprefix(f"{Path.cwd()}/")


def _files_in(folder: Path, spared: set[Path]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.suffix == ".jsonl":
            yield path
        elif path.is_dir() and not path.is_symlink() and path.resolve() not in spared:
            yield from _files_in(path, spared)


def agent_for(recording: Recording, agents: Sequence[AgentConfig]) -> AgentConfig | None:
    return next((agent for agent in agents if agent.name == recording.started.agent), None)


def why_skipped(recording: Recording, agents: Sequence[AgentConfig]) -> str | None:
    if recording.started.foreign:
        return "It is another program's traffic: use `harness test FILE -- COMMAND`."
    if agents and not agent_for(recording, agents):
        return f"It was recorded from {recording.started.agent!r}, and no --agent has that name."
    return None


async def replay_or_accept(
    recording: Recording, agent: AgentConfig | None, caller: Caller, mode: ReplayMode, today: RunStarted | None = None
) -> tuple[Run, Divergence | None]:
    """The run, and the divergence that `mode.accept` took in. A strict try comes first, to spare what still matches."""
    mode = mode.among(recording)
    try:
        return await replay(recording, agent, caller, replace(mode, accept=False), today), None
    except Divergence as divergence:
        if not mode.accept:
            raise
        return await replay(recording, agent, caller, mode, today), divergence


async def check(
    path: Path, agents: Sequence[AgentConfig], deps: DepsFactory, mode: ReplayMode, caller: Caller
) -> Verdict:
    """With `mode.accept`, a cassette that diverges takes the change in, if it then replays to its end."""
    with verdict_on(path) as verdict:
        await _check(verdict, agents, deps, mode, caller)
    return verdict


@contextmanager
def verdict_on(path: Path) -> Iterator[Verdict]:
    """It is timed, and says "passed" unless the block changes it or raises."""
    verdict, began = Verdict(str(path), "passed"), time.perf_counter()
    try:
        yield verdict
    except Divergence as divergence:
        verdict.outcome, verdict.message, verdict.cause = "diverged", str(divergence), cause_of(divergence)
    except CassetteError as error:
        verdict.outcome, verdict.message = "unreadable", str(error)
    verdict.seconds = round(time.perf_counter() - began, 4)


async def _check(
    verdict: Verdict, agents: Sequence[AgentConfig], deps: DepsFactory, mode: ReplayMode, caller: Caller
) -> None:
    runs = read(path := Path(verdict.cassette)).runs
    if not runs:
        raise CassetteError(f"{path} holds no run.")
    skips = [why_skipped(recording, agents) for recording in runs]
    if all(skips):
        verdict.outcome, verdict.message = "skipped", skips[0] or ""
        return
    deps_by_conversation = await _deps_for(runs, skips, deps)
    for position, recording in enumerate(runs):
        if skips[position]:
            continue
        caller = replace(caller, deps=deps_by_conversation[recording.conversation_id], already_run={})
        try:
            run, accepted = await replay_or_accept(recording, agent_for(recording, agents), caller, mode)
        except Divergence as divergence:
            if len(runs) > 1:
                divergence.explanation += f"\nThis is run {position + 1} of {len(runs)} in the cassette."
            raise
        verdict.not_run += not_run(recording_of(run))
        if accepted:
            runs[position] = recording_of(run)
            verdict.outcome, verdict.cause = "accepted", cause_of(accepted)
    if verdict.outcome == "accepted":
        before = read(path).runs
        store(path, runs, caller.masks)
        verdict.message = behaviour_change(before, read(path).runs)
    verdict.untried = any(recording.started.untried for recording in runs)


async def _deps_for(runs: list[Recording], skips: list[str | None], deps: DepsFactory) -> dict[str, Any]:
    """By conversation. A cassette's runs share one object, unless it depends on tags in which they differ."""
    by_tags, by_conversation = dict[frozenset[tuple[str, str]], Any](), dict[str, Any]()
    for run, skip in zip(runs, skips, strict=True):
        if not skip and run.conversation_id not in by_conversation:
            tags = frozenset(run.started.tags.items() if deps.takes_tags else ())
            if tags not in by_tags:
                by_tags[tags] = await deps.make(run.started.tags)
            by_conversation[run.conversation_id] = by_tags[tags]
    return by_conversation
