"""Packages that only an extra installs."""

from importlib import import_module
from typing import Any

from harness.core.errors import ToolError


def import_extra(module: str, extra: str) -> Any:
    """A missing package fails the run, since no model can mend that."""
    try:
        return import_module(module)
    except ImportError as error:
        advice = f"Install the {extra} extra: pip install 'replay-harness[{extra}]'."
        raise ToolError(f"Cannot import {module} ({error}). {advice}", kind="missing_extra", fatal=True) from None
