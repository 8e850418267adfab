"""Whatever a reader accepts, every command and page can use. FUZZ_ROUNDS=5000 makes a long search of this."""

import json
import os
import random
import re
from contextlib import suppress

import pytest
from yarl import URL

import harness
from harness import CassetteError, HarnessError, Limits, Price
from harness.cassette.reader import read
from harness.formats import FORMATS
from harness.providers.response import Response
from harness.store.queries import problems
from harness.testing import Fault, Reply, call
from harness.testing.server import render
from harness.traffic.importing import Importer
from harness.traffic.vcrpy.writing import write_vcr
from harness.ui import listing, queries, run
from harness.ui.page_request import PageRequest
from tests.scenes import echo, scripted

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 12))
APIS = list(FORMATS)
JUNK = [None, True, 0, -1, 0.5, 1e308, 2**63, 10**400, "", "1.1", "x\0\x1b[2J<b>[/]", "\ud800", [], [None], [{}], {}]
JUNK += [[[]], {"type": []}, [{"type": "text"}], [{"type": "tool_result"}], [{"type": "tool_use"}], {"$same": None}]
SPLICES = [b"", b"\xff", b"\0", b"\n", b"\r", b"\n\n", b"{", b'"', b"\\ud800", b"data:", b"NaN", b"9" * 30]
COMMANDS = ["show", "show --step 2", "why", "cost", "why --whole"]
PAGES = [(run.trace, {}), (run.transcript, {}), (run.cost, {}), (run.conversation, {})]
PAGES += [(run.trace, {"step": "2", "view": view}) for view in ("sent", "changes")]


def page_request(home, given):
    return PageRequest(home, URL("/"), given, read_only=False, by_the_user=True)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damage(lines, chance):
    """In one to three places: the JSON of a line, its bytes, or the order of the lines."""
    lines = list(lines)
    for _ in range(chance.choice([1, 1, 2, 3])):
        at, how = chance.randrange(len(lines)), chance.random()
        if how < 0.1:
            cut = chance.randint(0, len(lines[at]))
            lines[at] = lines[at][:cut] + chance.choice(SPLICES) + lines[at][cut + chance.randrange(4) :]
        elif how < 0.25:
            line = lines.pop(at) if len(lines) > 1 and chance.random() < 0.7 else lines[at]
            lines[chance.randint(0, len(lines)) : 0] = [line] * chance.randrange(2)
        else:
            with suppress(ValueError, IndexError):
                head, brace, rest = lines[at].partition(b"{")
                spots = list(places(parsed := json.loads(brace + rest)))
                (holder, key), (other, other_key) = chance.choice(spots), chance.choice(spots)
                if how < 0.4:
                    del holder[key]
                elif how < 0.5:
                    holder[key] = json.loads(json.dumps(other[other_key]))
                else:  # mostly of the same type, which gets past the first checks
                    alike = [junk for junk in JUNK if type(junk) is type(holder[key]) or how > 0.9]
                    holder[key] = json.loads(json.dumps(chance.choice(alike)))
                lines[at] = head + json.dumps(parsed).encode() + rest[len(rest.rstrip()) :]
    return lines


def eventful_run(api):
    child = scripted("Found.", name="child", api=api, price=Price(1, 5))
    first = Reply("Looking.", call("echo", text="台北" * 30), call("child", task="t"), call("missing"), thinking="Hm.")
    again = call("echo", text="again")
    settings = {"tools": [echo, child.as_tool()], "system": "Be brief.", "limits": Limits(steps=3), "api": api}
    return scripted(Fault(529), first, again, again, price=Price(1, 5), **settings).run("Go", tags={"a": "b"})


@pytest.fixture
def use(cli, home, tmp_path, caplog):
    def use_run(run_id, original):
        for line in COMMANDS:
            name, *options = line.split()
            assert cli(name, run_id, *options).exit_code in (0, 1, 2)
        assert cli("diff", run_id, original.cassette).exit_code in (0, 1, 2)
        with suppress(HarnessError):
            harness.replay_run(run_id)
        with suppress(HarnessError):
            write_vcr(read(home.cassette(run_id)).runs, tmp_path / "exported.json")
        for page, given in PAGES:
            with suppress(HarnessError):
                page(page_request(home, {"run": run_id, **given}))

    yield use_run
    with harness.connect() as db:
        assert db.sql("SELECT count(*) FROM runs").fetchall()[0][0] + len(problems(db)) > ROUNDS / 6
    for page, given in [(listing.runs, {}), *((queries.dashboard, {"name": n}) for n in ("spend", "cache", "tools"))]:
        assert page(page_request(home, given)).status == 200
    assert [record.message for record in caplog.get_records("teardown") if "indexed without" in record.message] == []


@pytest.mark.parametrize("api", APIS)
def test_the_cassette_reader(api, home, use):
    original = eventful_run(api)
    harness.score(original, "right", False, comment="No.", who="ann", at="1.1"), harness.score(original, "tone", 0.5)
    scores = original.cassette.with_suffix(".scores").read_bytes()
    header, *lines = original.cassette.read_bytes().splitlines(keepends=True)
    for seed in range(ROUNDS):
        run_id = f"fuzzed{seed}"
        renamed = [line.replace(original.id.encode(), run_id.encode()) for line in lines]
        home.cassette(run_id).write_bytes(header + b"".join(damage(renamed, random.Random(seed))))
        its_scores = scores.replace(original.id.encode(), run_id.encode()).splitlines(keepends=True)
        home.cassette(run_id).with_suffix(".scores").write_bytes(b"".join(damage(its_scores, random.Random(seed))))
        with suppress(CassetteError):
            if read(home.cassette(run_id)).runs:
                use(run_id, original)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_decodes_the_same_however_it_is_cut(api):
    def decode(chunks):
        response = Response(reader, lambda kind, text: None)
        response.begin(200, {"content-type": "text/event-stream"})
        for chunk in chunks:
            response.feed(chunk)
        result = response.result("")
        reader.parts(result.message), reader.turn(result.message, result.envelope)
        return result.type, result.message, result.charges

    reader, reply = FORMATS[api], Reply("台北 is warm.", call("echo", text="a"), call("echo", text="b"), thinking="Hm.")
    lines = b"".join(render(reply, {"model": "m", "messages": [], "stream": True}, 0, api).chunks).splitlines(True)
    for seed in range(ROUNDS * 20):
        chance = random.Random(seed)
        stream = b"".join(damage(lines, chance)).replace(b"\n", chance.choice([b"\n", b"\r\n", b"\r"]))
        cuts = sorted(chance.sample(range(len(stream)), 20))
        pieces = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert repr(decode(pieces)) == repr(decode([stream])), seed


@pytest.mark.parametrize("api", APIS)
def test_the_importer(api, home, use, tmp_path):
    original, importer = eventful_run(api), Importer(home)
    write_vcr(read(original.cassette).runs, source := tmp_path / "source.json")
    clean = source.read_text()
    for seed in range(ROUNDS):
        chance, document = random.Random(seed), json.loads(clean)
        interaction = chance.choice(document["interactions"])
        holder, key = chance.choice([(interaction["request"], "body"), (interaction["response"]["body"], "string")])
        holder[key] = b"".join(damage(holder[key].encode().splitlines(True), chance)).decode(errors="replace")
        data = json.dumps(document).replace("x-harness-attempt", "x-other").encode()
        source.write_bytes(damage([data], chance)[0] if seed % 4 == 0 else data)
        with suppress(CassetteError):
            for run_id in importer.add(source).run_ids:
                use(run_id, original)


def test_a_cost_too_large_for_an_axis_is_left_out_of_the_chart(home):
    path = scripted("Done.", price=Price(1, 5)).run("Go").cassette
    path.write_text(re.sub(r'"cost_usd":[-+.e\d]+', '"cost_usd":1e308', path.read_text()))
    assert run.cost(page_request(home, {"run": path.stem})).status == 200
