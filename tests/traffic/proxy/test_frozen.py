"""Cassettes that the proxy made, of each kind and with known faults. Add to them, and never edit one."""

import hashlib
from pathlib import Path

import pytest

from harness.cassette.locate import locate
from harness.events import Unknown
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.server import Proxy
from tests.traffic.proxy import frozen_programs
from tests.traffic.proxy.stand_ins import UNWRAPPED

FROZEN = Path(__file__).parents[2] / "cassette" / "frozen" / "traffic"

# The start of the file's SHA-256, what the program was told, its steps, its cost and its unpriced calls.
CASSETTES = {
    "closed-stream": ("4d231bbd4a32", 1, 1, 0.00045, 1),
    "harness-agent": ("a048af44c5a9", "Hello.", 1, 0.00045, 0),
    "lookup-and-retry": ("132387eedc7d", (7, [429, 200]), 1, 0.00035, 0),
    "masked-date": ("12d48fb93952", "Hello.", 1, 0.00045, 0),
    "masked-key": ("5dbbb872be6b", "Hello.", 1, 0.00045, 0),
    "shared-opening": ("6691b7efea6a", "Hello.", 2, 0.0009, 0),
    "thread-and-markers": ("f76778e7948f", "Hello.", 2, 0.0009, 0),
    "responses-in-background": ("a45c20491d8d", ("queued", "It is sunny in Oslo."), 2, 0.0007, 0),
    "responses-conversation": ("0f4f81b1ed84", True, 2, 0.0007, 0),
    "gemini": ("f708219df7be", True, 2, 0.00011, 0),
    "harness-agent-counted-once": ("a0cdec5fc33c", "Hello.", 1, 0.0, 0),
    "recorded-tools": ("84ae0c0ec257", True, 2, 0.000969, 0),
}


@pytest.mark.parametrize("name", CASSETTES)
def test_it_opens_whole_and_replays_to_the_program_that_made_it(name, home, upstream):
    path, (digest, told, *facts) = FROZEN / f"{name}.jsonl", CASSETTES[name]
    assert hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest().startswith(digest)
    run = locate(path, home)
    assert [run.steps, run.cost_usd, run.unpriced_calls] == facts
    assert not run.all(Unknown)

    with Proxy(playback := ProxyPlayback(run, live_tools=UNWRAPPED)).serving() as url:
        assert getattr(frozen_programs, name.replace("-", "_"))(url) == told
    playback.require_all_used()
    assert upstream.seen == []
