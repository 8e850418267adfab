import json
from itertools import count

import pytest

from tests.traffic.otlp.samples import request


@pytest.fixture
def saved(tmp_path):
    """Saves spans or log records as a file of one request."""
    numbers = count()

    def save(*items):
        (path := tmp_path / f"spans-{next(numbers)}.jsonl").write_text(json.dumps(request(*items)) + "\n")
        return path

    return save


@pytest.fixture
def sql(cli):
    def rows(query):
        result = cli("sql", query, "--format", "json")
        assert result.exit_code == 0, result.stderr
        return [tuple(row.values()) for row in json.loads(result.stdout)]

    return rows
