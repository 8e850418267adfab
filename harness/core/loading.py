"""References such as `file.py:name` or `module:name`: import what one names, or find the one for an object."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.core.errors import HarnessError, SetupError
from harness.core.jsonio import fingerprint


def load_object(reference: str) -> Any:
    location, _, name = reference.rpartition(":")
    if not location or not name:
        raise SetupError(f"{reference!r} names nothing to load. Write file.py:name or module:name.")
    module = load_module(location)
    if not hasattr(module, name):
        raise SetupError(f"{location} has no {name!r}.")
    return getattr(module, name)


def load_module(location: str) -> ModuleType:
    try:
        if location.endswith(".py"):
            return _load_file(Path(location).expanduser().resolve())
        _make_importable(Path.cwd())
        return importlib.import_module(location)
    except HarnessError:
        raise
    except Exception as error:
        raise SetupError(f"Cannot load {location}: {type(error).__name__}: {error}") from error


def module_being_run() -> dict[str, Any]:
    """The variables of the nearest module whose top level is running."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals if frame else {}


def reference_to(value: object, variables: dict[str, Any], root: Path) -> str | None:
    """A file is named from `root`, so that a cassette holds no path of the machine that made it."""
    name = next((name for name, each in list(variables.items()) if each is value), None)
    if not (name and variables.get("__file__")):
        return None
    is_in_package = variables.get("__package__") and variables.get("__spec__")
    return f"{variables['__spec__'].name if is_in_package else os.path.relpath(variables['__file__'], root)}:{name}"


@cache
def _load_file(path: Path) -> ModuleType:
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_{fingerprint(str(path))}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not (path.is_file() and spec and spec.loader):
        raise SetupError(f"There is no file {path}.")
    _make_importable(path.parent)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
