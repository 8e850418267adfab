"""Recordings with today's prices for the calls that were recorded without a cost."""

from __future__ import annotations

from dataclasses import replace

from harness.cassette.recording import Recording
from harness.events import ModelFinished
from harness.providers.prices import Prices


def priced(run: Recording, prices: Prices) -> Recording:
    billed = {a.request.id: prices.bill(a.request, a.result) for a in run.spent if a.result and a.cost_usd is None}
    if not billed:
        return run
    return replace(run, events=[billed.get(e.id, e) if isinstance(e, ModelFinished) else e for e in run.events])
