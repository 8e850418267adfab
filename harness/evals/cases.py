"""A case: what the user says, and what should come of it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.jsonio import Json, fingerprint
from harness.evals.hashing import CodeOf, by_text, stable_hash
from harness.runtime.recorded.cut import step_address
from harness.runtime.run import Run, RunLike
from harness.runtime.task import Prompt

NAME_CHARS = 40  # of a name that is taken from the prompt


@dataclass(frozen=True)
class Case:
    """It has a `prompt`, several `turns`, or a recorded `run` to go on from.

    After those, `user` is asked for each further turn until it gives None.
    """

    name: str
    prompt: Prompt | None = None
    _: KW_ONLY
    expected: Any = None
    turns: Sequence[Prompt] = ()
    user: Callable[[Any], Any] | None = None  # takes the Trial so far; sync or async
    max_turns: int = 20  # where there is a `user`
    history: list[Json] | None = None  # the messages before the first turn
    run: RunLike | None = None  # a turn of a recorded conversation; kept as its id, name or path
    at: int | str | None = None  # the first live step of that turn, by default 1
    tags: Mapping[str, object] = field(default_factory=dict)  # go on its runs
    metadata: Mapping[str, Any] = field(default_factory=dict)  # for deps= and scorers
    is_named_by_prompt: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise SetupError(f"A case needs a name, not {self.name!r:.60}.")
        if problem := self._problem():
            raise SetupError(f"The case {self.name!r:.80} {problem}.")
        if self.run is not None:
            object.__setattr__(self, "run", self.run.id if isinstance(self.run, Run) else os.fspath(self.run))
            object.__setattr__(self, "at", step_address(1 if self.at is None else self.at, "at"))

    @property
    def prompts(self) -> list[Prompt]:
        return list(self.turns) if self.prompt is None else [self.prompt]

    def name_behind(self, hide: Callable[[str], str]) -> str:
        """A name that was cut from the prompt is cut again after masking, since a mask cannot see half a secret."""
        prompt = str(self.prompts[0]) if self.is_named_by_prompt else ""
        return hide(self.name) if hide(prompt) == prompt else shorten(hide(prompt), NAME_CHARS)

    def _problem(self) -> str | None:
        if not isinstance(self.turns, list | tuple):
            return f"needs a list as its turns, not {self.turns!r:.60}"
        if self.prompt is not None and self.turns:
            return "has both a prompt and turns. Give one of them"
        if self.run is None and self.at is not None:
            return "has a step to start at, and no run"
        if self.run is None and not (self.prompts or self.user):
            return "has no prompt, turns or user"
        if self.run is not None and (self.prompts or self.history):
            return "starts in a recorded run, so it takes no prompt, turns or history"
        if not isinstance(self.run, Run | str | os.PathLike | None) or self.run in ("", "last"):
            return f"needs a run's id, kept name or path as its run, not {self.run!r:.60}"
        if unfit := [each for each in self.prompts if not _is_prompt(each)]:
            return f"needs text or a list of blocks for each turn, not {unfit[0]!r:.60}"
        if not (self.user is None or callable(self.user)) or self.max_turns < 1:
            return "needs a function of the trial as its user, and max_turns of 1 or more"
        if not (isinstance(self.tags, Mapping) and isinstance(self.metadata, Mapping)):
            return "needs names with values as its tags and metadata"
        if ours := [name for name in self.tags if str(name).startswith("eval.")]:
            return f"cannot set the tag {ours[0]}, since the eval sets those"
        return None


def _is_prompt(prompt: object) -> bool:
    return bool(prompt.strip() if isinstance(prompt, str) else isinstance(prompt, list | tuple | dict) and prompt)


def content_hashes(cases: Sequence[Case], code_of: CodeOf = by_text) -> dict[str, str]:
    """By name. A renamed case keeps its hash, unless only its name tells it from another."""
    contents = {case.name: _content_hash(case, code_of) for case in cases}
    if len(contents) < len(cases):
        name, times = Counter(case.name for case in cases).most_common(1)[0]
        raise SetupError(f"{times} cases are called {name!r}. Give each a name of its own.")
    shared = Counter(contents.values())
    return {
        name: content if shared[content] == 1 else fingerprint([content, name]) for name, content in contents.items()
    }


def _content_hash(case: Case, code_of: CodeOf) -> str:
    user = case.user and [case.user, case.max_turns]
    start = case.prompts if case.run is None else {"run": case.run, "at": case.at}
    try:
        return stable_hash([start, case.expected, user, case.history, case.tags, case.metadata], code_of)
    except (RecursionError, ValueError):
        raise SetupError(
            f"The case {case.name!r} holds a value that contains itself, or is nested too deeply."
        ) from None
