"""The factory that --deps names, from which each cassette gets deps of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from harness.core.errors import SetupError
from harness.core.loading import load_object
from harness.runtime.live.execution import call


class DepsFactory:
    """A function, sync or async. If it has a parameter called `tags`, it is given the run's."""

    def __init__(self, reference: str | None) -> None:
        self._reference = reference
        self._function: Callable[..., Any] = load_object(reference) if reference else lambda: None
        self.takes_tags = False
        with suppress(TypeError, ValueError):  # some built-in types have no signature
            self.takes_tags = "tags" in inspect.signature(self._function).parameters

    async def make(self, tags: Mapping[str, str]) -> Any:
        """A sync factory runs on a thread, so it may use `asyncio.run` or `agent.run`."""
        try:
            return await call(partial(self._function, tags=dict(tags)) if self.takes_tags else self._function)
        except Exception as error:
            raise SetupError(f"--deps {self._reference} failed: {type(error).__name__}: {error}") from error
