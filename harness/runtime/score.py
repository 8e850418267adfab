"""Note how good a run was: `harness.score`. Later tags are masked, stored, shipped and copied the same way."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import structs

from harness.cassette import scores_file
from harness.cassette.identity import suffix
from harness.cassette.locate import cassette_of
from harness.cassette.mask.masker import MASKED, Mask, Masker
from harness.cassette.recording import Recording
from harness.cassette.scores import Annotation, ScoreRecord, TagRecord, value_and_verdict
from harness.core.errors import CassetteError, MaskedText, SetupError
from harness.core.home import Home
from harness.core.jsonio import well_formed
from harness.runtime.protection import masks_for_new_text
from harness.runtime.run import Run, RunLike, recording_of
from harness.shipping.shipper import ship

A = TypeVar("A", bound=Annotation)

MAX_NAME_CHARS = 200
MAX_COMMENT_CHARS = 100_000


def score(
    run: RunLike,
    name: str,
    value: float | bool,
    *,
    comment: str | None = None,
    who: object = None,
    at: str | int | None = None,
    passed: bool | None = None,
    mask: Sequence[Mask] = (),
) -> None:
    """Higher is better. A bool is 1 or 0, and also sets `passed`. `at` names the step or call that it is about.

    It replaces an earlier score of the same name by the same `who`. The text goes through `mask`, HARNESS_MASK and
    the run's own masks. For a masked run with none of them at hand, the value is stored and the text is refused.
    """
    number, verdict = value_and_verdict(name, value, passed)
    record = ScoreRecord(
        name=name,
        value=number,
        passed=verdict,
        comment=str(comment or ""),
        who=None if who is None else str(who),
        at="" if at is None else str(at),
    )
    if isinstance(run, Run) and run._replayed:
        _check(record, run._recording)  # a replay leaves no trace
    else:
        add_score(recording_of(run), record, Home.find(), [*mask, *(run._masks if isinstance(run, Run) else ())])


def add_score(run: Recording, record: ScoreRecord, home: Home, masks: Sequence[Mask] = ()) -> ScoreRecord:
    """Check, mask, store, announce and ship it. Returns it as stored, with its run's id and its time."""
    _check(record, run)
    refusal = None
    try:
        if record.comment or record.label or record.who:
            masks = masks_for_new_text(run, masks, home, "the score's text")
    except MaskedText as error:
        # A digest still tells reviewers apart, so that one's value does not replace another's.
        who = record.who and MASKED + suffix(well_formed(record.who), home)
        record = structs.replace(record, comment="", label="", who=who)
        refusal = MaskedText(f"{error} Its value was stored.")
    stored = annotate(run, record, Masker(masks, home=home), home)
    _announce(stored, run, home)
    if refusal:
        raise refusal
    return stored


def annotate(run: Recording, record: A, masker: Masker, home: Home) -> A:
    """Mask a score or a tag, store it beside the run's cassette, and ship it."""
    if run.path is None or not run.path.is_file():
        verb = "tagged" if isinstance(record, TagRecord) else "scored"
        raise CassetteError(f"Run {run.id} cannot be {verb}, since it was not recorded or has been pruned.")
    stored = scores_file.append(run.path, _masked(structs.replace(record, run_id=run.id), masker))
    original = cassette_of(run.id, home) or run.path
    if original != run.path:  # it was read from a copy, such as a kept one, and copies are not indexed
        scores_file.merge(original, [stored])
    ship(home, scores_file.scores_path(original))
    return stored


def _masked(record: A, masker: Masker) -> A:
    if isinstance(record, TagRecord):
        return structs.replace(record, name=masker.text(record.name), value=record.value and masker.label(record.value))
    name, comment, label, who = map(well_formed, (record.name, record.comment, record.label, record.who))
    return structs.replace(
        record,
        name=masker.identifier(name),
        comment=masker.text(comment),
        label=masker.text(label),
        who=who and masker.label(who),
    )


def copy_scores(runs: Sequence[Recording], cassette: Path, masker: Masker) -> None:
    """For a cassette that has just been written from these runs: their scores and tags replace any beside it."""
    scores_file.replace(cassette, [_masked(record, masker) for run in runs for record in scores_file.records_of(run)])


def _check(record: ScoreRecord, run: Recording) -> None:
    if not isinstance(record.name, str) or not record.name.strip():
        raise SetupError(f"A score needs a name, such as 'resolved', not {record.name!r:.60}.")
    limits = {"name": MAX_NAME_CHARS, "who": MAX_NAME_CHARS, "label": MAX_NAME_CHARS, "comment": MAX_COMMENT_CHARS}
    for field, limit in limits.items():
        if len(getattr(record, field) or "") > limit:
            raise SetupError(f"A score's {field} may have at most {limit:,} characters.")
    if record.at and not record.at_run_id and not run.has_address(record.at):
        raise SetupError(f"Run {run.id} has no step or call {record.at!r:.60}. `harness show {run.id}` lists them.")


def _announce(record: ScoreRecord, run: Recording, home: Home) -> None:
    from harness.telemetry.scores import emit_score  # OpenTelemetry and structlog are slow to import

    if record.value is not None:
        details: dict[str, Any] = {"passed": record.passed, "comment": record.comment, "who": record.who}
        emit_score(home, run.started, record.name, record.value, at="" if record.at_run_id else record.at, **details)
