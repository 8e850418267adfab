"""A trial: one conversation on one case, as scorers see it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any

from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.recording import Recording
from harness.core.errors import HarnessError
from harness.core.values import ToolCall
from harness.evals.cases import Case
from harness.events import AgentEnded, Event, RunStarted, Transient
from harness.runtime.run import Run, recording_of
from harness.runtime.scope import entering

GONE = object()  # the deps of a trial that was read from its cassette

# Reasons for a run's end that say nothing of the agent.
_OUTSIDE_CAUSES = ("provider_error", "budget", "daily_usd", "unpriced", "cassette_error")


class NotRecorded(HarnessError):
    """A scorer asked for something that lived only while the trial ran."""


@contextmanager
def noting_outages() -> Iterator[list[str]]:
    """Collects why runs that start inside were cut off, also those that tools and users' functions start."""
    outages: list[str] = []

    def listen(event: Event) -> None:
        if isinstance(event, AgentEnded) and event.reason in _OUTSIDE_CAUSES:
            outages.append(event.detail or event.reason)

    with entering(listener=listen):
        yield outages


def as_it_happened(events: list[Event]) -> Recording | None:
    """From the events that a run's listener heard, which is before the masks do."""
    stored = [event for event in events if not isinstance(event, Transient)]
    return Recording(stored[0], stored) if stored and isinstance(stored[0], RunStarted) else None


@dataclass(frozen=True)
class Score:
    """What a scorer returns to say more than a value. `at` names a step or call, in `turn` or else the last turn."""

    value: float | bool
    comment: str = ""
    _: KW_ONLY
    at: str | None = None
    turn: int | None = None  # counted from 1
    label: str = ""  # the kind of failure in a few words, which `harness patterns` groups by
    passed: bool | None = None
    judge_run_id: str | None = None  # makes it model-labelled


class Trial:
    """`scores` and `unscored` are by the scorer's name, and the latter says why."""

    def __init__(
        self, case: Case, runs: Sequence[Run] = (), deps: Any = None, number: int = 1, masks: Sequence[Mask] = ()
    ) -> None:
        self.case, self.number, self.runs, self.masks = case, number, list(runs), masks
        self.scores: dict[str, Score] = {}
        self.unscored: dict[str, str] = {}
        self.outages: list[str] = []  # of all the runs that it has started
        self.copied_turns = 0  # those of a recorded conversation, before the one that it starts in
        self.is_rescored = False  # an eval made it earlier
        self.is_stored = True  # its scores go beside its cassette
        self.broken_scorers: set[str] = set()  # the names of those that raised
        self.cleanup_error: str | None = None
        self._deps = deps
        # Unmasked where the trial has just run, so that a mask changes no score.
        self.turns = [recording_of(run) for run in runs]

    @property
    def name(self) -> str:
        """Its case's, as reports show it."""
        return self.case.name_behind(self.hide)

    def hide(self, text: str) -> str:
        return Masker(self.masks).text(text)

    @property
    def run(self) -> Run:
        """The last turn."""
        return self.runs[-1]

    @property
    def own_runs(self) -> list[Run]:
        return self.runs[self.copied_turns :]

    @property
    def output(self) -> Any:
        if reason := self.why_altered():
            raise NotRecorded(f"{reason} trial.run.output is the stored answer.")
        return self.run.output

    @property
    def deps(self) -> Any:
        if self._deps is GONE:
            raise NotRecorded("It needs the trial's deps, which are not recorded.")
        return self._deps

    @deps.setter
    def deps(self, deps: Any) -> None:
        self._deps = deps

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Of all turns, in order."""
        return [each.call for turn in self.turns for each in turn.calls.values()]

    @property
    def failed_scores(self) -> list[str]:
        return [name for name, score in self.scores.items() if score.passed is False]

    def add_turn(self, run: Run, unmasked: Recording | None = None) -> None:
        self.runs.append(run)
        self.turns.append(unmasked or recording_of(run))

    @property
    def is_masked(self) -> bool:
        return any(turn.ended and turn.ended.masked for turn in self.turns)

    def why_altered(self) -> str | None:
        """How a rescored trial differs from the one that its eval's scorers saw."""
        if not self.is_rescored:
            return None
        if self.is_masked:
            return "A mask hid part of it when it was stored."
        spec = self.turns[-1].specs.get("")
        return "Its typed answer is stored as JSON." if spec and spec.output_schema else None

    def why_cut_off(self) -> str | None:
        """What ended it early through no fault of the agent's. A sub-agent's outage counts too."""
        for turn in self.turns[self.copied_turns :]:
            if turn.status == "waiting" and turn is self.turns[-1]:
                return f"{turn.detail} Give --approve or --deny, or approve= in Python."
            if turn.status in ("interrupted", "running") and turn is self.turns[-1]:
                return turn.detail or "It is still running."
            endings = {ended.at: ended for ended in turn.all(AgentEnded)}
            if cause := next((ended for ended in endings.values() if ended.reason in _OUTSIDE_CAUSES), None):
                return cause.detail
        return next(iter(self.outages), None)

    def why_failed(self) -> str | None:
        """The agent's own crash or limit, if one ended it."""
        if self.run.status == "completed":
            return None
        last_line = self.run.detail.strip().rpartition("\n")[2]
        return f"The run {self.run.status} ({self.run.reason}). {last_line}".strip()

    def __repr__(self) -> str:
        results = {name: score.value for name, score in self.scores.items()} | dict.fromkeys(self.unscored)
        return f"<Trial {self.number} of {self.case.name!r} {results}>"
