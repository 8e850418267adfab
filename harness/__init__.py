"""An agent loop where every run can be replayed, queried with SQL and turned into a test.

The names below are the public interface, with the modules that docs/architecture.md lists. Each is imported when it
is first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.agent.attachments import attach as attach
    from harness.agent.context import Context as Context
    from harness.agent.tools import Tool as Tool
    from harness.agent.tools import tool as tool
    from harness.core.errors import CassetteError as CassetteError
    from harness.core.errors import Divergence as Divergence
    from harness.core.errors import HarnessError as HarnessError
    from harness.core.errors import RunError as RunError
    from harness.core.errors import SetupError as SetupError
    from harness.core.errors import ToolError as ToolError
    from harness.core.values import Limits as Limits
    from harness.core.values import Price as Price
    from harness.core.values import ToolCall as ToolCall
    from harness.reports.api import diff as diff
    from harness.reports.api import why as why
    from harness.runtime.agent import Agent as Agent
    from harness.runtime.agent import fork_run as fork_run
    from harness.runtime.agent import replay_run as replay_run
    from harness.runtime.keep import keep as keep
    from harness.runtime.run import Run as Run
    from harness.runtime.run import load as load
    from harness.runtime.score import score as score
    from harness.runtime.tag import tag as tag
    from harness.store.database import connect as connect
    from harness.traffic.proxy.startup.harness_startup.calls import recorded as recorded

_MODULES = {
    "agent.context": ["Context"],
    "agent.attachments": ["attach"],
    "agent.tools": ["Tool", "tool"],
    "runtime.agent": ["Agent", "fork_run", "replay_run"],
    "store.database": ["connect"],
    "core.errors": ["CassetteError", "Divergence", "HarnessError", "RunError", "SetupError", "ToolError"],
    "reports.api": ["diff", "why"],
    "runtime.keep": ["keep"],
    "runtime.score": ["score"],
    "runtime.tag": ["tag"],
    "runtime.run": ["Run", "load"],
    "traffic.proxy.startup.harness_startup.calls": ["recorded"],
    "core.values": ["Limits", "Price", "ToolCall"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
