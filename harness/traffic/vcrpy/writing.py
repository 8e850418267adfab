"""Runs as a cassette that stock vcrpy replays."""

from __future__ import annotations

import gzip
from collections.abc import Sequence
from email.utils import formatdate
from http.client import responses
from pathlib import Path
from typing import Any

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
from harness.traffic.requests import Request, base_url, without_credentials
from harness.traffic.responses import JSON, serve
from harness.traffic.vcrpy.reading import ATTEMPT_HEADER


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
    return len(requests)


def _interactions(runs: Sequence[Recording]) -> tuple[list[Any], list[Json]]:
    finished = [(a.request, a.result) for run in runs for a in run.model_attempts if a.result]
    return [_request(request) for request, _ in finished], [_response(*pair) for pair in finished]


def _request(event: ModelRequested) -> Any:
    path = FORMATS[event.api].path_for(event.params.value)
    url = event.url or without_credentials(base_url(event.api).rstrip("/") + path)
    return vcr.request.Request("POST", url, encode(Request.of(event).body()), {"content-type": JSON})


def _response(request: ModelRequested, result: ModelFinished) -> Json:
    served = serve(request.api, result, stream=result.streamed)
    headers = served.headers | {"date": formatdate(result.time, usegmt=True), ATTEMPT_HEADER: request.id}
    return {
        "status": {"code": served.status, "message": responses.get(served.status, "Error")},
        "headers": {name: [value] for name, value in headers.items()},
        "body": {"string": served.body},
    }
