"""Going on from a masked run: the masks that new text needs, and the originals that a live model must get."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from msgspec import Struct, structs

from harness import events as ev
from harness.agent.config import masked_agents
from harness.cassette.mask.masker import MASKED, Mask, Masker
from harness.cassette.mask.places import CUT, KEY, HiddenBy
from harness.cassette.mask.user_masks import digest_of
from harness.cassette.recording import Recording
from harness.cassette.sealed import KEY_VARIABLE, seal_key, unseal
from harness.core.errors import MaskedText
from harness.core.history import History, Shared
from harness.core.home import Home

_READ_BY_THE_MODEL = (ev.AgentStarted, ev.ModelReplied, ev.ToolFinished, ev.AnswerJudged, ev.ValueRecorded)
ALLOW_MASKED = f"To let it read {MASKED}, pass allow_masked=True or --allow-masked."


def has_user_masks(run: Recording) -> bool:
    """Where the run does not say which mask hid a text, it may have been a user's."""
    names = {name for entry in run.hidden for name in entry.partition(":")[2].split(",")}
    by_unknown_masks = not (run.rules.notes_masks or names) and any(event.masked for event in run.events)
    return bool(run.started.masks or names - {KEY, CUT} or by_unknown_masks)


def masks_for_new_text(run: Recording, given: Sequence[Mask], home: Home, what: str) -> list[Mask]:
    """The given masks, and the run's own if an agent in this process has them. Refuses a run that lacks some."""
    alive = (
        {digest_of(mask, home): mask for agent in masked_agents() for mask in agent.mask} if run.started.masks else {}
    )
    own = [alive[digest] for digest in run.started.masks if digest in alive]
    standing = {digest_of(mask, home) for mask in Masker(own, home=home).masks}  # with those of HARNESS_MASK
    has_all_its_own = standing and standing.issuperset(run.started.masks)
    if not (given or has_all_its_own) and has_user_masks(run):
        raise MaskedText(
            f"Run {run.id} is stored through masks, and {what} would be stored without them. "
            "Give them with mask=, --mask REGEX or HARNESS_MASK=FILE:NAME, or with --agent where it takes FILE:NAME."
        )
    return list(dict.fromkeys([*given, *own]))


def with_originals(run: Recording, in_memory: Sequence[ev.Event], masks: Sequence[Mask], home: Home) -> Recording:
    """The run as it was before its masks, as far as this process or its sealed file still knows that."""
    if not any(event.masked for event in run.events):
        return run
    known = {_place(event): event for event in (*unseal(run.id, home), *in_memory)}
    events = [known.get(_place(event), event) if event.masked else event for event in run.events]
    _require_hidden_again(run, events, Masker(masks, home=home))
    if run.ended and run.ended.masked and run.ended in events:  # whoever superseded it copied its masked history
        ends = [(stored, own) for stored, own in zip(run.events, events, strict=True) if isinstance(own, ev.RunEnded)]
        first = next(own for stored, own in ends if getattr(stored, "history", None) == run.ended.history)
        events[events.index(run.ended)] = structs.replace(run.ended, history=first.history, masked=first.masked)
    assert isinstance(events[0], ev.RunStarted)
    return replace(run, started=events[0], events=events)


def read_by_the_model(events: Iterable[ev.Event]) -> list[Any]:
    """Of the events that are masked, the parts that a history is built from."""
    parts = {"prompt", "history", "message", "feedback", "value"}
    masked = [event for event in events if event.masked and isinstance(event, _READ_BY_THE_MODEL)]
    results = [event.result.output for event in masked if isinstance(event, ev.ToolFinished)]
    return results + [getattr(event, part) for event in masked for part in parts if hasattr(event, part)]


def hides_users_text(run: Recording, value: Any) -> bool:
    """Whether a user's mask hid something in this part of a stored run. A key stays hidden from the model anyway."""
    if not has_user_masks(run):
        return False
    hidden_by = HiddenBy(run.hidden)
    return any({KEY} not in map(set, hidden_by[text]) for text in _masked_texts(value))


def require_originals(run: Recording, value: Any, home: Home) -> None:
    if not hides_users_text(run, value):
        return
    if not (home.sealed / run.id).is_file():
        way = f"Runs that are made with {KEY_VARIABLE} set keep the originals, encrypted."
    else:
        way = (
            f"{KEY_VARIABLE} is not the key that sealed them." if seal_key() else f"Set {KEY_VARIABLE} to unseal them."
        )
    raise MaskedText(
        f"A mask hid part of run {run.id}, and the model would not get the originals. {way} {ALLOW_MASKED}"
    )


def _require_hidden_again(run: Recording, originals: list[ev.Event], masker: Masker) -> None:
    """Other masks than the run's own would store its originals in the clear."""
    for stored, original in zip(run.events, originals, strict=True):
        if stored is not original and not isinstance(stored, ev.ModelRequested):
            texts = zip(_texts(stored), _texts(masker.value(original)), strict=False)
            if any(MASKED in before and MASKED not in now for before, now in texts):
                raise MaskedText(f"Run {run.id} is stored through a mask that this agent lacks. Add it to its mask=.")


def _place(event: ev.Event) -> tuple[str, str, float]:
    return event.type, event.at, event.time


def _masked_texts(value: Any) -> Iterator[str]:
    return (text for text in _texts(value) if MASKED in text)


def _texts(value: Any) -> Iterator[str]:
    match value:
        case str():
            yield value
        case History():
            yield from _texts(value.messages())
        case Shared():
            yield from _texts(value.value)
        case Struct():
            yield from _texts([getattr(value, name) for name in value.__struct_fields__ if name != "hidden"])
        case dict():
            yield from _texts([*value, *value.values()])
        case list() | tuple():
            for item in value:
                yield from _texts(item)
        case int() | float() if not isinstance(value, bool):
            yield str(value)  # a mask turns a number into a text
