import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

import harness
from harness.cassette.locate import locate
from harness.core.home import Home
from harness.shipping import outbox, shipper
from harness.shipping.destination import Bucket, Folder
from harness.shipping.shipper import flush, ship
from harness.store import fetch as fetching
from harness.store.fetch import fetch
from tests.store.made import ask, continued, store


@pytest.fixture
def bucket(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("store") / "bucket"
    monkeypatch.setenv("HARNESS_SHIP_TO", folder.as_uri())
    return folder


@pytest.fixture
def laptop(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("laptop"))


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


def test_scores_travel_both_ways_and_bring_their_cassette(home, bucket, laptop, cli):
    ship(home, store(home, "a"))
    assert flush()
    os.utime(next(bucket.rglob("a.jsonl")), (0, 0))
    harness.score("a", "ok", True, who="ann")
    assert flush()
    assert "Added 1 score." in cli("import", bucket.as_uri(), "--since", "1h", "--home", laptop.root).stderr
    cli("score", "a", "ok", "false", "--who", "bob", "--home", laptop.root)
    assert flush()
    assert "Added 2 scores." in cli("import", bucket, "--home", bucket.parent / "third").stderr
    assert [fetch(home, str(bucket)).scores for _ in range(2)] == [1, 0]
    assert ask(home, "SELECT value, scorers FROM run_scores") == [(0.5, 2)]


def test_a_folder_has_the_whole_cassette_after_each_turn_and_gets_only_the_new_lines(home, tmp_path, monkeypatch):
    def send(path):
        outbox.add(home, path.name)
        outbox.send(home, Folder(tmp_path / "to"), "url", flush=False)
        [shipped] = (tmp_path / "to").glob("*/*")
        assert shipped.read_bytes() == path.read_bytes()
        return shipped

    inode = send(store(home, "a")).stat().st_ino
    assert send(continued(home, "a2")).stat().st_ino == inode
    send(store(home, "a", calls=9))  # replaced by a longer file
    send(continued(home, "a3")).unlink()
    send(continued(home, "a4"))
    assert not (tmp_path / "to").stat().st_mode & 0o007


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_a_replaced_file_is_sent_whole_and_a_withdrawn_one_is_removed(home, tmp_path, kind):
    destination = Folder(tmp_path / "to") if kind == "folder" else Bucket("memory:///")

    def send(change):
        outbox.add(home, path.name, change=change)
        outbox.send(home, destination, "url", flush=False)
        return [destination.get(entry.key) for entry in destination.entries()]

    path = store(home, "a")
    send("grown")
    path.write_bytes(other := b"other\n" + path.read_bytes())  # with the same inode, as when one is used again
    assert send("replaced") == [other]
    path.unlink()
    assert (send("grown"), send("withdrawn")) == ([other], [])


class CountingBucket(Bucket):
    bytes_put = 0

    def put(self, key, data):
        self.bytes_put += len(data)
        super().put(key, data)


@pytest.mark.parametrize("finish", ["flush", "quiet"])
def test_an_object_store_gets_parts_and_in_the_end_the_whole(home, laptop, monkeypatch, finish):
    bucket, url = CountingBucket("memory:///"), f"memory:///{finish}"
    monkeypatch.setenv("HARNESS_SHIP_TO", url)
    for module in (shipper, fetching):
        monkeypatch.setattr(module, "open_destination", lambda _: bucket)
    for turn in range(30):
        outbox.add(home, (continued(home, f"a{turn}") if turn else store(home, "a")).name)
        outbox.send(home, bucket, url, flush=False)
    written = home.cassette("a").read_bytes()
    assert (bucket.bytes_put, outbox.unfinished(home)) == (len(written), {"a.jsonl"})
    assert fetch(laptop, url).new[0].read_bytes() == written
    if finish == "flush":
        assert flush()
    else:
        monkeypatch.setattr(outbox, "QUIET_SECONDS", -1)
        outbox.tidy(home, bucket, url)
    [only] = bucket.entries()
    assert (only.key[16:], bucket.get(only.key), bucket.bytes_put) == ("/a.jsonl", written, 2 * len(written))
    assert not outbox.unfinished(home)
