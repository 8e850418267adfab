"""The options that an agent's methods take."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from harness.cassette.mask.masker import Mask
from harness.core.errors import SetupError
from harness.core.jsonio import Json, well_formed
from harness.core.values import Content, Limits
from harness.events import Sink
from harness.providers.models import Model
from harness.runtime.decisions import Decisions
from harness.runtime.live.approval import Approver
from harness.runtime.run import Run, RunLike
from harness.runtime.wiring import Caller


class RunOptions(TypedDict, total=False):
    deps: Any  # reaches tools and a callable system prompt, through Context
    tags: Mapping[str, object] | None
    after: RunLike | None  # the run that this one continues
    history: list[Json] | None  # or the messages that it continues
    limits: Limits | None  # its fields replace the agent's, for this run only
    model: str | Model | None  # likewise
    approve: Approver | None
    on_event: Sink | None  # is called on the event loop; its first event has the run's id
    allow_masked: bool  # let the model read «masked» where the originals are gone


class ReplayOptions(TypedDict, total=False):
    live_tools: Collection[str] | bool  # run today's code of these tools, or of all
    until: int | str | None
    mask: Sequence[Mask]  # beside the agent's; likewise `volatile`
    volatile: Sequence[Mask]
    deps: Any
    on_event: Sink | None


class ResumeOptions(TypedDict, total=False):
    limits: Limits | None
    approve: Approver | Decisions  # True, False or a reason, by each waiting call's address
    who: object  # whose decisions they are, recorded as text
    tags: Mapping[str, object] | None  # the run's own, where a mask hid them from its cassette
    deps: Any
    on_event: Sink | None
    allow_masked: bool


class ForkOptions(TypedDict, total=False):
    model: str | None
    base_url: str | None
    system: Content | None
    results: Mapping[str, Content] | None  # edited tool results, by address such as "2.1"
    recorded_tools: bool
    live_tools: Collection[str]  # run these again on the copied calls, to rebuild the state that they made
    deps: Any
    tags: Mapping[str, object] | None
    approve: Approver | None
    on_event: Sink | None
    mask: Sequence[Mask]  # for a masked run that is forked without its agent
    allow_masked: bool


_KINDS: dict[str, tuple[Any, str]] = {
    "after": (Run | str | PathLike, "a Run, an id or a path"),
    "approve": (Callable, "a function of a ToolCall"),
    "limits": (Limits, "a harness.Limits"),
    "mask": (list | tuple, "a list"),
    "volatile": (list | tuple, "a list"),
    "on_event": (Callable, "a function of an event"),
    "tags": (Mapping, "a dict"),
}


def caller_of(options: Mapping[str, Any], allowed: type, earlier: RunLike | None = None) -> Caller:
    if unknown := options.keys() - allowed.__annotations__:
        raise TypeError(f"There is no option {min(unknown)!r}. The options are: {', '.join(allowed.__annotations__)}.")
    for name, (kind, described) in _KINDS.items():
        if options.get(name) is not None and not isinstance(options[name], kind):
            raise SetupError(f"{name}= takes {described}, not {options[name]!r:.200}.")
    who = None if options.get("who") is None else well_formed(str(options["who"]))
    return Caller(
        **{name: options[name] for name in ("deps", "approve", "on_event", "tags", "allow_masked") if name in options},
        masks=options.get("mask") or (),
        volatile=options.get("volatile") or (),
        earlier=earlier if isinstance(earlier, Run) else None,
        who=who,
    )
