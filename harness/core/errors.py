"""The errors that harness raises. Each says what happened, where, and what to do next."""

from __future__ import annotations

from typing import Any


class HarnessError(Exception):
    """The base of all our errors. The command line prints its message, with no traceback."""


class SetupError(HarnessError, ValueError):
    """A mistake in an agent, a setting or an argument."""


class MaskedText(SetupError):
    """Going on would store what a run's masks hide, or give a model «masked» in its place."""


class CassetteError(HarnessError):
    """A cassette cannot be found, read or written."""


class RunError(HarnessError):
    """Raised by `Run.raise_for_status` for a run that did not complete."""


class Divergence(HarnessError, AssertionError):
    """Today's run parted from the recording at `step`, in `field`."""

    def __init__(self, step: str, field: str, recorded: Any, actual: Any, explanation: str = "") -> None:
        super().__init__(step, field, recorded, actual, explanation)
        self.step, self.field, self.recorded, self.actual = step, field, recorded, actual
        self.explanation = explanation
        self.fields = [field]  # with any others of the agent that differ too

    def __str__(self) -> str:
        return f"Diverged at step {self.step} in {self.field}\n{self.explanation}".rstrip()


class ToolError(Exception):
    """Raise this in a tool to tell the model what went wrong.

    A `retryable` error is tried again as often as the tool's `retries` allow. A `fatal` one fails the run.
    """

    def __init__(self, message: str, *, kind: str = "tool_error", retryable: bool = False, fatal: bool = False) -> None:
        super().__init__(message)
        self.kind, self.retryable, self.fatal = kind, retryable, fatal
