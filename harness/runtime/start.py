"""Start a live run: afresh, on a history that the caller kept, or as the next turn of a conversation."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.agent.config import AgentConfig
from harness.cassette.locate import note_later_run
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, SetupError
from harness.core.history import EMPTY, History
from harness.core.home import Home
from harness.core.ids import new_run_id
from harness.core.jsonio import MAX_DEPTH, Json, check_depth, encode, loads, well_formed
from harness.core.values import Api, Content
from harness.events import RunStarted, Warned
from harness.formats import FORMATS
from harness.formats.base import as_blocks
from harness.formats.translate import api_of, translate
from harness.runtime.live.effects import Live
from harness.runtime.recorder import new_cassette, release
from harness.runtime.replay import replay, require_our_loop
from harness.runtime.run import Run, RunLike, recording_of
from harness.runtime.wiring import Caller, current_run, live_run

Prompt = str | Json | Sequence[str | Json]


@dataclass(frozen=True)
class Task:
    prompt: Content
    history: History = EMPTY
    after: Recording | None = None
    is_masked: bool = False  # the history came from a cassette that hid part of it

    @classmethod
    async def of(cls, agent: AgentConfig, prompt: Prompt, after: RunLike | None, history: list[Json] | None) -> Task:
        if after is None:
            return cls(_content(prompt), _history(history, agent.endpoint.api))
        if history is not None:
            raise SetupError("Give after= or history=, not both.")
        earlier = require_our_loop(recording_of(after), "continued")
        if earlier.status == "running":
            raise SetupError(f"Run {earlier.id} is still running. Wait for it to end.")
        in_memory = after._history if isinstance(after, Run) else None
        known = in_memory or (earlier.ended.history if earlier.ended else (await replay(earlier))._history) or EMPTY
        api = earlier.specs[""].api if "" in earlier.specs else agent.endpoint.api
        is_masked = not in_memory and any(
            event.masked for event in ([earlier.ended] if earlier.ended else earlier.events)
        )
        return cls(_content(prompt), translate(known, FORMATS[api], FORMATS[agent.endpoint.api]), earlier, is_masked)

    def start(self, agent: AgentConfig, caller: Caller) -> RunStarted:
        after = self.after
        return RunStarted(
            agent.name,
            self.prompt,
            history=self.history,
            tags=(after.started.tags if after else {}) | caller.text_tags,
            origin="live" if agent.endpoint.is_real and not caller.under_test else "test",
            conversation_id=(after.started.conversation_id or after.id) if after else "",
            release=release(caller.home),
            outer_run_id=current_run.get(),
            run_id=new_run_id(),
        )


async def start(agent: AgentConfig, task: Task, caller: Caller) -> Run:
    started = task.start(agent, caller)
    open_cassette = partial(_cassette_for, started.run_id, task.after, caller.home)
    async with live_run(agent, caller, started.run_id, agent.limits, open_cassette) as run:
        run.live.emit(started)
        if task.after and "" in task.after.specs:
            run.live.spec_before[""] = task.after.specs[""]
        if task.is_masked:
            warn_of_masks(run.live, [""])
        return await run.finish(started, agent.limits)


def warn_of_masks(live: Live, agents: Sequence[str]) -> None:
    live.stale |= dict.fromkeys(agents, "part of the history is masked")
    live.emit(
        Warned("masked_history", "This run goes on from a masked history, so the model no longer sees all of it.")
    )


def _cassette_for(run_id: str, after: Recording | None, home: Home) -> Writer:
    """A conversation grows in one file, which holds each message once. If that is busy or not ours, it branches."""
    if after and after.path and after.path.parent == home.runs and after.path.exists():
        with suppress(CassetteError):
            writer = Writer(after.path)
            note_later_run(home, run_id, after.path)
            return writer
    return new_cassette(home, run_id)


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
    if not (messages is None or (isinstance(messages, list) and all(_is_message(each) for each in messages))):
        raise SetupError("history= takes a list of messages, each with a role, such as an earlier run's messages.")
    own = _own_copy(messages or [], "history=")
    return translate(History.of(own), FORMATS[api_of(own) or api], FORMATS[api])


def _is_message(message: object) -> bool:
    return isinstance(message, dict) and isinstance(message.get("role"), str)


def _own_copy(value: object, what: str) -> Any:
    """The caller may go on to change theirs."""
    try:
        check_depth(value, MAX_DEPTH)
        return loads(encode(well_formed(value)))
    except (TypeError, ValueError) as error:
        raise SetupError(f"{what} must be plain JSON: {error}.") from None
