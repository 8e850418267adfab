import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from harness.cassette.locate import locate
from harness.cassette.writer import Writer
from harness.core.home import Home
from harness.shipping import outbox
from harness.shipping.shipper import flush, ship
from harness.store.fetch import fetch
from tests.store.made import ask, events_of, store


@pytest.fixture
def bucket(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("store") / "bucket"
    monkeypatch.setenv("HARNESS_SHIP_TO", folder.as_uri())
    return folder


@pytest.fixture
def laptop(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("laptop"))


def continued(home, run_id):
    with Writer(home.cassette("a")) as writer:
        for event in events_of(run_id, conversation_id="a"):
            writer.write(event)
    return home.cassette("a")


def test_without_the_setting_nothing_is_shipped(home):
    ship(home, store(home, "a"))
    assert not home.traces.exists()


def test_a_conversation_arrives_as_it_grows(home, bucket, laptop):
    ship(home, store(home, "a"))
    assert flush()
    assert fetch(laptop, str(bucket)).new == [laptop.cassette("a")]
    assert fetch(laptop, str(bucket)).unchanged == 1
    ship(home, continued(home, "a2"))
    assert flush()
    assert fetch(laptop, bucket.as_uri()).new == [laptop.cassette("a")]
    assert laptop.cassette("a").read_bytes() == home.cassette("a").read_bytes()
    assert locate("last", laptop).id == "a2"


def test_two_homes_that_continue_one_conversation_lose_nothing(home, bucket, laptop):
    ship(home, store(home, "a"))
    assert flush()
    fetch(laptop, str(bucket))
    ship(home, continued(home, "here")), ship(laptop, continued(laptop, "there"))
    assert flush()
    assert [len(fetch(laptop, str(bucket)).new) for _ in range(2)] == [1, 0]
    assert ask(laptop, "SELECT run_id FROM model_calls ORDER BY 1") == [("a",), ("here",), ("there",)]


def test_an_outage_only_delays(home, bucket, laptop, caplog):
    bucket.write_text("a file where the folder should be")
    ship(home, store(home, "a"))
    assert not flush(0.3)
    assert "Not yet shipped" in caplog.text
    bucket.unlink()
    assert flush()
    assert (len(fetch(laptop, str(bucket)).new), outbox.unsent(home)) == (1, {})


def test_exit_ships_what_this_process_and_a_dead_one_left(home, bucket, laptop):
    outbox.add(home, store(home, "left").name)
    store(home, "a")
    code = "from harness.shipping.shipper import Home, ship; ship(home := Home.find(), home.cassette('a'))"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [path.stem for path in fetch(laptop, str(bucket)).new] == ["a", "left"]


def test_since_goes_by_the_upload(home, bucket, laptop):
    ship(home, store(home, "a"))
    assert flush()
    now, hour = datetime.now(UTC), timedelta(hours=1)
    assert [len(fetch(laptop, str(bucket), since).new) for since in (now + hour, now - hour)] == [0, 1]


def test_a_damaged_upload_is_named_and_the_rest_arrive(home, bucket, laptop):
    ship(home, store(home, "a")), ship(home, store(home, "b"))
    assert flush()
    next(bucket.rglob("a.jsonl")).write_text("nonsense\n")
    fetched = fetch(laptop, str(bucket))
    assert fetched.new == [laptop.cassette("b")]
    assert "a.jsonl is not a harness cassette" in fetched.problems[0]
