"""Change a recorded run's tags: `harness.tag`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from harness.cassette.locate import by_whole_id, turns_up_to
from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores import TagRecord
from harness.cassette.scores_file import tags_of
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import well_formed
from harness.runtime.protection import masks_for_new_text
from harness.runtime.run import Run, RunLike, recording_of
from harness.runtime.score import MAX_NAME_CHARS, annotate

MAX_VALUE_CHARS = 1_000

Changes = Mapping[str, str | None]  # by name; None takes the tag off


def tag(run: RunLike, tags: Mapping[str, object], *, whole: bool = False, mask: Sequence[Mask] = ()) -> None:
    """Add or replace tags, and take off those whose value is None. With `whole`, on every turn of its conversation.

    They go through `mask`, HARNESS_MASK and the run's own masks. A masked run with none of them at hand is refused.
    """
    if isinstance(run, Run) and run._replayed:
        _checked(tags)  # a replay leaves no trace
    else:
        masks = [*mask, *(run._masks if isinstance(run, Run) else ())]
        change_tags(recording_of(run), tags, Home.find(), masks, whole=whole)


def change_tags(
    run: Recording, tags: Mapping[str, object], home: Home, masks: Sequence[Mask], *, whole: bool
) -> list[Recording]:
    """Returns the runs that it applied to. A refusal comes before any of them is changed."""
    changes, turns = _checked(tags), _conversation(run, home) if whole else [run]
    planned = [each for turn in turns for each in _with_inner_runs(turn, changes, home)]
    has_text = any(changes.values())
    all_masks = [masks_for_new_text(each, masks, home, "the tags") if has_text else masks for each, _ in planned]
    for (each, its_changes), its_masks in zip(planned, all_masks, strict=True):
        masker, current = Masker(its_masks, home=home), tags_of(each)
        for name, value in its_changes.items():
            if value is not None or masker.text(name) in current:  # or a name that needs a mask might be stored
                annotate(each, TagRecord(name=name, value=value), masker, home)
    return [each for each, _ in planned]


def _checked(tags: Mapping[str, object]) -> Changes:
    if not isinstance(tags, Mapping):
        raise SetupError(f"Tags are a dict, such as {{'customer': 'acme'}}, not {tags!r:.60}.")
    changes: Changes = well_formed({str(name): None if value is None else str(value) for name, value in tags.items()})
    for name, value in changes.items():
        if len(name) > MAX_NAME_CHARS or len(value or "") > MAX_VALUE_CHARS:
            raise SetupError(f"A tag's name may have {MAX_NAME_CHARS} characters, and its value {MAX_VALUE_CHARS:,}.")
        if not name.strip() or (value is not None and not value.strip()):
            raise SetupError(f"The tag {name}={value} lacks a name or a value. None or --remove takes a tag off.")
        if name.startswith("eval."):
            raise SetupError(f"The tag {name} cannot be changed, since evals find their trials by such tags.")
    return changes


def _conversation(run: Recording, home: Home) -> list[Recording]:
    filed = read(run.path).runs if run.path and run.path.is_file() else []
    turns = [*turns_up_to(run, home), *(each for each in filed if each.conversation_id == run.conversation_id)]
    return list({turn.id: turn for turn in turns}.values())


def _with_inner_runs(run: Recording, changes: Changes, home: Home) -> Iterator[tuple[Recording, Changes]]:
    """The runs that its tools started are on the same bill, so they follow, but for tags that they were given."""
    yield run, changes
    for run_id in dict.fromkeys(spend.inner_run_id for spend in run.inner_spend):
        if inner := by_whole_id(run_id, home):
            own = {name for name, value in inner.started.tags.items() if value != run.started.tags.get(name)}
            yield inner, {name: value for name, value in changes.items() if name not in own}
