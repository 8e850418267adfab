"""A run as its caller sees it."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.cassette.calls import PendingCall
from harness.cassette.locate import locate
from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of, tags_of
from harness.core.errors import RunError
from harness.core.history import History
from harness.core.home import Home
from harness.core.jsonio import Json
from harness.core.values import Status, Tokens, ToolCall
from harness.events import Event
from harness.formats import FORMATS
from harness.providers.models import Model


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`output` and `messages` are as the model gave them. The rest is as stored, and so masked."""

    _recording: Recording
    output: Any = None  # the answer: text, or a value of the agent's output_type
    _history: History | None = field(default=None)
    _masks: Sequence[Mask] = ()  # so that a score's comment is masked as the run was
    _replayed: bool = False
    _tags: Mapping[str, str] = field(default_factory=dict)  # before they were masked
    _originals: Sequence[Event] = ()  # likewise, of the events that a user's mask changed
    _model: Model | None = None  # the object that was given as model= for this run

    @property
    def id(self) -> str:
        return self._recording.id

    @property
    def trace_id(self) -> str:
        return self._recording.started.trace_id

    @property
    def conversation_id(self) -> str:
        return self._recording.conversation_id

    @property
    def status(self) -> Status:
        return self._recording.status

    @property
    def reason(self) -> str:
        """One word for why it has that status, such as `answered`, `steps` or `provider_error`."""
        return self._recording.reason

    @property
    def detail(self) -> str:
        """The same in a sentence, for a run that did not complete."""
        return self._recording.detail

    @property
    def steps(self) -> int:
        return self._recording.steps

    @property
    def tokens(self) -> Tokens:
        """With those of the runs that its tools started, as `cost_usd` and the limits are."""
        return Tokens.sum([self._recording.tokens, *(each.tokens for each in self._recording.inner_spend)])

    @property
    def cost_usd(self) -> float | None:
        """Without what is unknown of the `unpriced_calls`, and None if nothing is known."""
        own, inner = self._recording.cost_usd, [each.cost_usd for each in self._recording.inner_spend if each.cost_usd]
        return round((own or 0.0) + sum(inner), 12) if inner else own

    @property
    def unpriced_calls(self) -> int:
        return self._recording.unpriced_calls + sum(each.cost_usd is None for each in self._recording.inner_spend)

    @property
    def cassette(self) -> Path:
        """Raises a RunError if the user chose to carry on unrecorded, and none could be made."""
        if self._recording.path is None:
            raise RunError(f"Run {self.id} was not recorded.")
        return self._recording.path

    @property
    def events(self) -> list[Event]:
        return list(self._recording.events)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """In the order that the models asked for them, sub-agents' calls after the call to their agent."""
        return [each.call for each in self._recording.calls.values() if each.attempts]

    @property
    def pending(self) -> list[PendingCall]:
        """The calls that waited for approval when this object was made, each with `at`, `name` and `input`."""
        return copy.deepcopy(self._recording.pending)

    @property
    def messages(self) -> list[Json]:
        """The history as plain JSON, which `history=` takes back."""
        history = self._history or self._recording.history
        spec = self._recording.specs.get("")
        messages = history.messages()
        return copy.deepcopy(FORMATS[spec.api].unfold(messages) if spec else messages)

    @property
    def scores(self) -> dict[str, float]:
        """By name, as they are now: the mean of each scorer's latest."""
        return {name: each.value for name, each in scores_of(self._recording).items() if each.value is not None}

    @property
    def tags(self) -> dict[str, str]:
        """As they are now, with those that were given afterwards."""
        return tags_of(self._recording)

    def raise_for_status(self) -> Run:
        if self.status != "completed":
            raise RunError(f"Run {self.id} {self.status} ({self.reason}). {self.detail} Try `harness why {self.id}`.")
        return self

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.status} ({self.reason}) output={self.output!r:.200}>"


RunLike = Run | str | os.PathLike[str]


def recording_of(run: RunLike) -> Recording:
    return run._recording if isinstance(run, Run) else locate(run, Home.find())


def load(run: RunLike) -> Run:
    """A stored run, by id, part of an id, `last`, kept name or path."""
    recording = recording_of(run)
    return Run(recording, recording.output)
