"""How an agent's end, by whatever cause, is told to the record and to the agent that called it."""

from __future__ import annotations

import os
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.agent.effects import Halt
from harness.core.errors import HarnessError
from harness.core.jsonio import dumps, well_formed
from harness.core.values import ToolResult
from harness.events import AgentEnded

_PACKAGE = str(Path(__file__).parents[1])
_OUR_FRAMES = tuple(f"{_PACKAGE}{os.sep}{part}" for part in ("agent", f"runtime{os.sep}live"))


def ending_of(error: BaseException, at: str, text_so_far: Any = None) -> AgentEnded:
    if isinstance(error, Halt):
        output = text_so_far if isinstance(text_so_far, str) else None
        return AgentEnded(error.status, error.reason, error.detail, output, at=at)
    if not isinstance(error, Exception):
        return AgentEnded("interrupted", "cancelled", "The run was cancelled.", at=at)
    return AgentEnded("failed", "error", str(error) if isinstance(error, HarnessError) else trace_of(error), at=at)


def result_of(ended: AgentEnded, agent: str) -> ToolResult:
    if ended.status != "completed":
        return ToolResult(f"The agent {agent} gave no answer ({ended.reason}). {ended.detail}", "agent_stopped")
    return ToolResult(ended.output if isinstance(ended.output, str) else dumps(ended.output))


def most_pressing(errors: Sequence[BaseException]) -> BaseException:
    """Of what ended parallel calls: by kind and reach, then in call order, and never by which came first."""

    def rank(error: BaseException) -> tuple[int, ...]:
        return (1, not error.abrupt, len(error.scope), error.status != "failed") if isinstance(error, Halt) else (0,)

    return min(errors, key=rank)


def trace_of(error: BaseException) -> str:
    """From the user's first frame on, with paths from the working directory so that a cassette can be shared."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_OUR_FRAMES):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    for folder in (Path.cwd(), Path(_PACKAGE).parent):
        text = text.replace(f'File "{folder}{os.sep}', 'File "')
    return str(well_formed(text[-20_000:]))
