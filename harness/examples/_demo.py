"""The demo's home folder, filled from the recordings that ship with the package."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from harness.cassette.mask.masker import Masker
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.writer import save
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.events import Event, ModelFinished, RunStarted
from harness.providers.prices import Prices
from harness.runtime.keep import kept_path
from harness.runtime.score import copy_scores
from harness.traffic.importing import Importer

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = _PACKAGE / "cassettes"
RECORDINGS = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "cassettes" / "examples"
_KEPT = ("weather", "picnic", "paris", "paris-fork")
RECORDED_MODEL = "SmolLM2-1.7B-Instruct"
PRICED_AS = "claude-sonnet-5"


def fill(users: Home) -> Home:
    """A home folder inside the user's traces/, where git and their own index both overlook it."""
    demo = Home(users.traces / "demo")
    try:
        users.prepare(demo.root)
        demo.prepare(demo.runs)
    except OSError as error:
        raise CassetteError(f"Cannot make {demo.root}: {error.strerror}. Choose another place with --home.") from None
    for name in _KEPT:
        (run,) = read(RECORDINGS / f"{name}.jsonl").runs
        events = list(_priced(run))
        save(kept_path(demo, name), events)
        if not demo.cassette(run.id).exists():  # the user may have continued it since
            save(demo.cassette(run.id), events)
    for path in sorted((RECORDINGS / "totals").glob("*.jsonl")):
        runs, kept = read(path).runs, kept_path(demo, f"evals/totals/{path.stem}")
        save(kept, (event for run in runs for event in _priced(run)))
        copy_scores(runs, kept, Masker([]))
        Importer(demo).add(kept)
    return demo


def _priced(run: Recording) -> Iterator[Event]:
    """A local model has no price. The tag says whose was borrowed, wherever the run is shown."""
    price = Prices().find("anthropic", PRICED_AS, when=run.started.time)
    prices = Prices({RECORDED_MODEL: price} if price else {})
    requests = {attempt.request.id: attempt.request for attempt in run.model_attempts}
    for event in run.events:
        if isinstance(event, RunStarted):
            defined_at = event.defined_at or f"harness.examples.{event.agent}:agent"  # older recordings do not say
            yield structs.replace(
                event, tags={**event.tags, "prices": f"illustration: {PRICED_AS}"}, defined_at=defined_at
            )
        else:
            yield prices.bill(requests[event.id], event) if isinstance(event, ModelFinished) else event
