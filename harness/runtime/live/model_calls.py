"""Ask a live model. Every attempt is recorded, and those that may pass another time are made again."""

from __future__ import annotations

import asyncio
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count

from msgspec import structs

from harness.agent.config import AgentConfig
from harness.agent.effects import ModelCall, ModelOutcome
from harness.cassette.loop_versions import LOOP_VERSION
from harness.cassette.mask.masker import allowed_headers
from harness.core.history import Shared
from harness.core.ids import new_id
from harness.core.values import Failure
from harness.events import (
    ModelFailed,
    ModelFinished,
    ModelRequested,
    TextDelta,
    TextDiscarded,
    ThinkingDelta,
    Warned,
)
from harness.formats import FORMATS
from harness.formats.failures import retry_delay
from harness.providers.models import RemoteModel
from harness.providers.prices import Prices
from harness.providers.response import Response
from harness.providers.table import ATTEMPT_HEADER
from harness.runtime.live.guards import out_of_time, seconds_left, stop_if_unrecorded
from harness.runtime.overrides import LEFT_OUT
from harness.runtime.recorder import Recorder
from harness.runtime.scope import current_scope
from harness.runtime.spending import prices_for

MAX_WAIT = 60.0  # seconds between attempts, whatever Retry-After says


def backoff(attempt: int) -> float:
    return round(min(0.5 * 2.0 ** min(attempt - 1, 10), 16.0) * random.uniform(0.75, 1.0), 3)


class ModelCalls:
    def __init__(self, recorder: Recorder, prices: Prices) -> None:
        self._recorder, self._prices = recorder, prices
        self._warned_of: set[str] = set()

    async def ask(self, model_call: ModelCall, attempts_before: int = 0) -> ModelOutcome:
        for attempt in count(1):
            outcome = await self._attempt(model_call, attempts_before + attempt, attempt <= model_call.agent.retries)
            failed = outcome.result if isinstance(outcome.result, ModelFailed) else None
            if not failed or (failed.retry_in is None and failed.failure.kind != "deadline"):
                break
            left = seconds_left(model_call.deadline)
            if model_call.deadline and (failed.retry_in is None or failed.retry_in >= (left or 0)):
                raise out_of_time(self._recorder, model_call.deadline, model_call.at)
            await asyncio.sleep(failed.retry_in or 0)
        return outcome

    async def _attempt(self, model_call: ModelCall, attempt: int, may_retry: bool) -> ModelOutcome:
        at, agent, model, emit = model_call.at, model_call.agent, model_call.agent.endpoint, self._recorder.emit
        request = ModelRequested(
            new_id(), model.api, model.provider(), self._params(model_call), model_call.history,
            protocol=agent.protocol, purpose=model_call.purpose, slot=model_call.slot, attempt=attempt,
            loop_version=LOOP_VERSION, quirks=model.quirks, at=at,
            server=model.server() if isinstance(model, RemoteModel) else "",
        )  # fmt: skip
        stored = await self._recorder.emit_text(request)
        stop_if_unrecorded(self._recorder)
        has_streamed = False

        def on_delta(kind: str, text: str) -> None:
            nonlocal has_streamed
            has_streamed = True
            emit(TextDelta(text, at=at) if kind == "text" else ThinkingDelta(text, at=at))

        response = Response(FORMATS[model.api], on_delta if model_call.purpose == "turn" else None, keep_echo=False)
        response.is_masked = bool(current_scope().masks)
        try:
            with self._recorder.inside(stored):
                async with asyncio.timeout(seconds_left(model_call.deadline)):
                    await model.send(request, response)
        except BaseException as error:
            timed_out = isinstance(error, TimeoutError) and model_call.deadline is not None
            kind = "deadline" if timed_out else "error" if isinstance(error, Exception) else "interrupted"
            response.failure = Failure(kind, str(error) or "The call was abandoned before its reply was complete.")
            if not timed_out:
                raise
        finally:
            result = self._conclude(agent, request, response, may_retry)
            if has_streamed and isinstance(result, ModelFailed):
                emit(TextDiscarded(at=at))
            await self._recorder.emit_text(result)
        return ModelOutcome(request, result, model_call.history, is_live=True)

    def _params(self, model_call: ModelCall) -> Shared:
        """As the provider takes them. The user hears once of each that it does not."""
        model, given = model_call.agent.endpoint, model_call.params.value
        if left_out := model_call.agent.rerouted.get(LEFT_OUT):
            told = f"Not sent to {model.name}, since they were written for another provider's format: {left_out}."
            self._warn_once(Warned("foreign_settings", told, at=model_call.at))
        if not isinstance(model, RemoteModel) or (accepted := model.accepted_params(given)) is given:
            return model_call.params
        for name in sorted(given.keys() - accepted.keys()):
            self._warn_once(
                Warned("refused_param", f"{model.name} refuses {name}, so it is not sent.", at=model_call.at)
            )
        return Shared(accepted)

    def _warn_once(self, warning: Warned) -> None:
        if warning.message not in self._warned_of:
            self._warned_of.add(warning.message)
            self._recorder.emit(warning)

    def _conclude(self, agent: AgentConfig, request: ModelRequested, response: Response, retry: bool) -> ModelFinished:
        location = agent.endpoint.vertex_location() if isinstance(agent.endpoint, RemoteModel) else None
        result = prices_for(agent, self._prices).bill(request, response.result(request.id), location)
        result.copied = ATTEMPT_HEADER in response.headers  # our own proxy played it back, so nobody paid
        result.at, result.headers = request.at, allowed_headers(response.headers)
        if isinstance(result, ModelFailed):
            result.failure = _with_advice(result.failure, request)
            asked = retry_delay(result.envelope) or _retry_after(result.headers)
            if retry and result.failure.retryable:
                result.retry_in = backoff(request.attempt) if asked is None else min(max(asked, 0.0), MAX_WAIT)
        else:  # rate-limit headers on every reply would outweigh the replies
            result.headers = {name: value for name, value in result.headers.items() if name.endswith("request-id")}
        return result


def _with_advice(failure: Failure, request: ModelRequested) -> Failure:
    """OpenAI's newest models refuse tools on Chat Completions, and some refuse it altogether."""
    if request.api != "openai" or not re.search(r"v1/responses|Responses API", failure.message):
        return failure
    return structs.replace(failure, message=f'{failure.message} Use the model "openai-responses:{request.model}".')


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if headers.get(name, "").replace(".", "", 1).isdecimal():
            return float(headers[name]) / per_second
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return None
