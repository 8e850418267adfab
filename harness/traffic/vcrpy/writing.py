"""Runs as a cassette that stock vcrpy replays."""

from __future__ import annotations

import gzip
import os
from collections.abc import Iterator, Sequence
from email.utils import formatdate
from http.client import responses
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import vcr
from vcr.persisters.filesystem import CassetteNotFoundError
from vcr.serialize import serialize
from vcr.serializers import jsonserializer, yamlserializer

from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError
from harness.core.files import write_whole
from harness.core.jsonio import Json, encode
from harness.events import ModelFinished, ModelRequested
from harness.formats import FORMATS
from harness.providers.gemini_client import versioned_url
from harness.providers.table import GEMINI, default_provider
from harness.traffic.exchanges import RecordedExchange, recorded_exchanges
from harness.traffic.requests import without_credentials
from harness.traffic.responses import JSON, serve


class Persister:
    """Lets vcrpy read harness cassettes: `my_vcr.register_persister(Persister)`."""

    @staticmethod
    def load_cassette(cassette_path: str | Path, serializer: Any) -> tuple[list[Any], list[Json]]:
        if not Path(cassette_path).is_file():
            raise CassetteNotFoundError
        return _interactions(read(Path(cassette_path)).runs)

    @staticmethod
    def save_cassette(cassette_path: str | Path, cassette_dict: Json, serializer: Any) -> None:
        raise CassetteError(
            f"vcrpy cannot write the harness cassette {cassette_path}. "
            'Use record_mode="none", and record with `harness record`.'
        )


def write_vcr(runs: Sequence[Recording], path: Path) -> int:
    """JSON if the path says so, and otherwise YAML. Returns the number of calls."""
    requests, answers = _interactions(runs)
    serializer = jsonserializer if path.name.endswith((".json", ".json.gz")) else yamlserializer
    data = serialize({"requests": requests, "responses": answers}, serializer).encode()
    try:
        write_whole(path, gzip.compress(data) if path.suffix == ".gz" else data)
    except OSError as error:
        raise CassetteError(f"Cannot write {path}: {error.strerror}.") from None
    return sum(request.method == "POST" for request in requests)


def _interactions(runs: Sequence[Recording]) -> tuple[list[Any], list[Json]]:
    pairs = [pair for exchange in recorded_exchanges(runs) for pair in _with_poll(exchange)]
    return [request for request, _ in pairs], [response for _, response in pairs]


def _with_poll(exchange: RecordedExchange) -> Iterator[tuple[Any, Json]]:
    """A call that went on in the background is followed by the one poll that brings its result."""
    sent, result, url = exchange.event, exchange.result, _url(exchange.event)
    was_polled = exchange.first_answer is not result
    request = vcr.request.Request("POST", url, encode(exchange.request.body()), {"content-type": JSON})
    yield request, _response(sent, exchange.first_answer, sent.time if was_polled else result.time)
    if was_polled:
        parts = urlsplit(url)
        poll = parts._replace(path=f"{parts.path}/{exchange.reply_id}").geturl()
        yield vcr.request.Request("GET", poll, None, {}), _response(sent, result, result.time)


def _url(sent: ModelRequested) -> str:
    """Our own loop stores none, so its calls get the one that the format's SDK would use."""
    provider = default_provider(sent.api)
    base = (provider.url_from_environment() or provider.url).rstrip("/")
    if provider is GEMINI:
        base = versioned_url(base, os.environ.get("GOOGLE_GENAI_API_VERSION") or "v1")
    return sent.url or without_credentials(base + FORMATS[sent.api].path_for(sent.params.value))


def _response(sent: ModelRequested, result: ModelFinished, time: float) -> Json:
    served = serve(sent.api, result, stream=result.streamed)
    headers = served.headers | {"date": formatdate(time, usegmt=True)}
    return {
        "status": {"code": served.status, "message": responses.get(served.status, "Error")},
        "headers": {name: [value] for name, value in headers.items()},
        "body": {"string": served.body},
    }
