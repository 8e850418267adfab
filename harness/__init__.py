"""An agent loop where every run can be replayed, queried with SQL and turned into a test.

The names below are the public interface, with the modules that docs/architecture.md lists. Each is imported when it
is first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.agent.context import Context as Context
    from harness.agent.outputs import attach as attach
    from harness.agent.tools import Tool as Tool
    from harness.agent.tools import tool as tool
    from harness.api import Agent as Agent
    from harness.api import fork_run as fork_run
    from harness.api import replay_run as replay_run
    from harness.database import connect as connect
    from harness.errors import CassetteError as CassetteError
    from harness.errors import Divergence as Divergence
    from harness.errors import HarnessError as HarnessError
    from harness.errors import RunError as RunError
    from harness.errors import SetupError as SetupError
    from harness.errors import ToolError as ToolError
    from harness.inspecting import diff as diff
    from harness.inspecting import why as why
    from harness.keeping import keep as keep
    from harness.run import Run as Run
    from harness.run import load as load
    from harness.values import Limits as Limits
    from harness.values import Price as Price
    from harness.values import ToolCall as ToolCall

_MODULES = {
    "agent.context": ["Context"],
    "agent.outputs": ["attach"],
    "agent.tools": ["Tool", "tool"],
    "api": ["Agent", "fork_run", "replay_run"],
    "database": ["connect"],
    "errors": ["CassetteError", "Divergence", "HarnessError", "RunError", "SetupError", "ToolError"],
    "inspecting": ["diff", "why"],
    "keeping": ["keep"],
    "run": ["Run", "load"],
    "values": ["Limits", "Price", "ToolCall"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
