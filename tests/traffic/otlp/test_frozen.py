"""What a collector stores, made from spans of our own. Add to these files, and never edit one.

The first turn of a conversation is built. Its second turn, and a call whose message is in a log record, are pending.
"""

import gzip
import hashlib
import shutil
from pathlib import Path

import harness

FROZEN = Path(__file__).parents[2] / "cassette" / "frozen" / "traces"
CASSETTE, INBOX = FROZEN / "65bfeda53a6c0de06f3c20d583332.jsonl", FROZEN / "spans.sqlite.gz"


def test_they_are_unchanged():
    digests = [hashlib.sha256(path.read_bytes()).hexdigest()[:12] for path in (CASSETTE, INBOX)]
    assert digests == ["7e7091f0504e", "078402861bb8"]


def test_the_cassette_opens_whole():
    run = harness.load(CASSETTE)
    assert (run.output, run.steps, len(run.tool_calls), run.cost_usd) == ("It is in Leeds.", 2, 1, 0.0007)


def test_what_is_pending_in_the_inbox_is_built(home, sql):
    shutil.copy(CASSETTE, home.prepare(home.runs))
    (home.prepare(home.traces) / home.spans.name).write_bytes(gzip.decompress(INBOX.read_bytes()))
    query = "SELECT prompt, model_calls, tags['user'], conversation_id FROM runs ORDER BY prompt"
    logged, *turns = sql(query)
    assert turns == [("Thanks.", 1, "ann", CASSETTE.stem), ("Where is parcel P7?", 2, "ann", CASSETTE.stem)]
    assert logged[:3] == ("Hi", 1, None)
