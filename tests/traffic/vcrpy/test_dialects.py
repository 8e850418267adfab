"""One small conversation in each wire format, saved in each way that projects save cassettes."""

import gzip
import json
from pathlib import Path

import pytest
import vcr
import yaml
from vcr.serialize import serialize
from vcr.serializers import jsonserializer, yamlserializer

from harness.cassette.locate import locate
from harness.events import Warned
from harness.formats import FORMATS
from harness.traffic.importing import Importer

CASSETTES = Path(__file__).parent / "cassettes"
COSTS = {"anthropic": 0.001005, "openai": 0.00085, "openai-responses": 0.00085, "gemini": 0.0001355}


def in_memory(path):
    """The two lists that vcrpy holds."""
    requests, responses = [], []
    for each in yaml.load(path.read_bytes(), yaml.CSafeLoader)["interactions"]:
        sent, received = each["request"], dict(each["response"])
        body = json.dumps(sent["parsed_body"]) if "parsed_body" in sent else None
        requests.append(vcr.request.Request(sent["method"], sent["uri"], body, sent["headers"]))
        text = json.dumps(received.pop("parsed_body")) if "parsed_body" in received else received["body"]["string"]
        responses.append(received | {"body": {"string": text}})
    return {"requests": requests, "responses": responses}


def with_responses(path, change):
    lists = in_memory(path)
    return serialize(lists | {"responses": list(map(change, lists["responses"]))}, yamlserializer).encode()


def gzipped(response):
    return response | {"body": {"string": gzip.compress(response["body"]["string"].replace("\n", "\r\n").encode())}}


def older_httpx(response):
    status, headers = response["status"]["code"], response["headers"]
    return {"content": response["body"]["string"], "status_code": status, "headers": headers}


def two_lists(path):
    lists = in_memory(path)
    return gzip.compress(yaml.dump(lists | {"requests": [each._to_dict() for each in lists["requests"]]}).encode())


DIALECTS = {
    "parsed_body": Path.read_bytes,
    "yaml": lambda path: serialize(in_memory(path), yamlserializer).encode(),
    "json": lambda path: serialize(in_memory(path), jsonserializer).encode(),
    "gzipped bodies": lambda path: with_responses(path, gzipped),
    "older httpx": lambda path: with_responses(path, older_httpx),
    "two lists": two_lists,
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("api", FORMATS)
def test_it_imports_as_the_same_run(api, dialect, home, tmp_path):
    (path := tmp_path / "weather.yaml").write_bytes(DIALECTS[dialect](CASSETTES / f"{api}.yaml"))
    imported = Importer(home).add(path)
    run = locate(imported.run_ids[0], home)

    assert (run.started.prompt, run.status, run.output) == ("Weather in Zürich?", "completed", "It is sunny.")
    assert (run.started.time, run.specs[""].system, run.tool_names) == (1764583200, "Be brief.", {"get_weather"})
    assert [(a.request.api, a.request.at, a.request.attempt, a.request.history.length) for a in run.model_attempts] == [
        (api, "1", 1, 1),
        (api, "2", 1, 3),
        (api, "2", 2, 3),
    ]
    [tool] = run.tool_attempts
    assert (tool.start.call.input, tool.finish.result.output) == ({"city": "Zürich"}, "Sunny")
    assert (run.tokens.input, run.tokens.cache_read, run.tokens.output) == (150, 100, 35)
    assert (run.cost_usd, run.unpriced_calls) == (COSTS[api], 0)
    assert (imported.unrecorded_requests.model_calls.total(), imported.unrecorded_requests.total()) == (1, 1)
    assert [warning.kind for warning in run.all(Warned)] == ["unread_calls"]
    assert "a-secret" not in run.path.read_text()
