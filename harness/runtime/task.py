"""What a run is started with: a prompt, and the history or the earlier turn that it continues."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

from harness.agent.config import AgentConfig
from harness.agent.unapproved import unapproved_calls
from harness.cassette import recent
from harness.cassette.locate import by_whole_id, locate
from harness.cassette.recording import Recording
from harness.core.errors import SetupError
from harness.core.history import EMPTY, History
from harness.core.home import Home
from harness.core.ids import new_run_id
from harness.core.jsonio import MAX_DEPTH, Json, check_depth, encode, loads, well_formed
from harness.core.threads import in_a_thread
from harness.core.values import Api, Content
from harness.events import RunStarted
from harness.formats import FORMATS
from harness.formats.base import as_blocks
from harness.formats.translate import adopt, translate
from harness.providers.models import Model
from harness.runtime.overrides import name_of
from harness.runtime.recorded.foreign import require_content
from harness.runtime.recorder import release
from harness.runtime.replay import replay
from harness.runtime.run import Run, RunLike, recording_of
from harness.runtime.scope import current_scope
from harness.runtime.wiring import Caller

Prompt = str | Json | Sequence[str | Json]


@dataclass(frozen=True)
class Task:
    prompt: Content
    history: History = EMPTY
    after: Recording | None = None
    is_masked: bool = False  # the history came from a cassette that hid part of it
    stored_history: History | None = None  # `history` as the cassette of `after` holds it
    limits: Json | None = None  # those that this run has for itself; likewise `model`
    model: str | Model | None = None

    @classmethod
    async def of(cls, agent: AgentConfig, prompt: Prompt, after: RunLike | None, history: list[Json] | None) -> Task:
        if after is None:
            return cls(_content(prompt), _history(history, agent.endpoint.api))
        if history is not None:
            raise SetupError("Give after= or history=, not both.")
        task = cls(_content(prompt))
        if isinstance(after, Run):
            return await task.continuing(recording_of(after), agent, after._history)
        return await task.continuing(await in_a_thread(partial(_last_turn, after)), agent)

    async def continuing(self, earlier: Recording, agent: AgentConfig, in_memory: History | None = None) -> Task:
        """`in_memory` is the earlier run's history before it was masked, where the caller still has it."""
        if require_content(earlier, "continued").status == "running":
            raise SetupError(f"Run {earlier.id} is still running. Wait for it to end.")
        ended = earlier.ended if earlier.ended and earlier.ended.history.length else None
        known = in_memory or await final_history(earlier)
        api = earlier.specs[""].api if "" in earlier.specs else agent.endpoint.api
        is_masked = not in_memory and any(event.masked for event in ([ended] if ended else earlier.events))
        history = translate(known, FORMATS[api], FORMATS[agent.endpoint.api])
        stored = ended.history if ended and history is known else None
        return replace(self, history=history, after=earlier, is_masked=is_masked, stored_history=stored)

    def left_waiting(self) -> set[str]:
        """The ids of the runs that waited for approval when this one's history was taken from them."""
        if self.after and self.after.steps:  # a turn that took no step has superseded nothing
            return {self.after.id} if self.after.held_calls else set()
        return {run_id for _, run_id in unapproved_calls(self.history)}

    def start(self, agent: AgentConfig, caller: Caller) -> RunStarted:
        after, scope = self.after, current_scope()
        return RunStarted(
            agent.name,
            self.prompt,
            history=self.history,
            tags={**scope.tags, **(after.started.tags if after else {}), **caller.text_tags},
            origin="live" if agent.endpoint.is_real and not caller.under_test else "test",
            conversation_id=after.conversation_id if after else "",
            after_run_id=after.id if after else None,
            defined_at=agent.defined_at,
            rerouted=agent.rerouted,
            had_deps=caller.deps is not None,
            limits=self.limits or None,
            model=name_of(self.model) if self.model else None,
            had_model_object=not isinstance(self.model, str | None),
            release=release(caller.home),
            outer_run_id=scope.run_id,
            sandbox=scope.sandbox or (after.started.sandbox if after else ""),
            run_id=new_run_id(),
        )


async def final_history(run: Recording) -> History:
    """A run that was killed has none on record, so it is replayed."""
    return run.history if run.history.length or run.started.foreign else (await replay(run))._history or EMPTY


def _last_turn(after: str | PathLike[str]) -> Recording:
    home = Home.find()
    return by_whole_id(os.fspath(after), home, recent.read) or locate(after, home)


def _content(prompt: Prompt) -> Content:
    pieces = [prompt] if isinstance(prompt, str | dict) else prompt
    if not (isinstance(pieces, list | tuple) and all(isinstance(piece, str | dict) for piece in pieces)):
        raise SetupError(f"A prompt is text, or a list of text and blocks such as attach(path), not {prompt!r:.200}.")
    said = [piece for piece in pieces if isinstance(piece, dict) or piece.strip()]
    if not said:
        raise SetupError("The prompt is empty.")
    blocks = [block for piece in said for block in (as_blocks(piece) if isinstance(piece, str) else [piece])]
    content: Content = _own_copy(prompt if isinstance(prompt, str) else blocks, "The prompt")
    return content


def _history(messages: list[Json] | None, api: Api) -> History:
    if messages is None:
        return EMPTY
    own = _own_copy(messages, "history=")
    try:
        return adopt(own, FORMATS[api])
    except ValueError as error:
        raise SetupError(f"history= takes messages with roles, such as an earlier run's, but {error}.") from None


def _own_copy(value: object, what: str) -> Any:
    """The caller may go on to change theirs."""
    try:
        check_depth(value, MAX_DEPTH)
        return loads(encode(well_formed(value)))
    except (TypeError, ValueError) as error:
        raise SetupError(f"{what} must be plain JSON: {error}.") from None
