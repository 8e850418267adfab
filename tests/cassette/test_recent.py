from harness.cassette import recent
from harness.cassette.writer import save
from tests.store.made import events_of


def test_the_conversation_that_was_read_longest_ago_is_forgotten_first(tmp_path):
    paths = [tmp_path / f"{number}.jsonl" for number in range(257)]
    for path in paths:
        save(path, events_of("a"))
    runs = [recent.read(path).runs[0] for path in paths]
    assert recent.read(paths[1]).runs[0] is runs[1]
    assert recent.read(paths[0]).runs[0] is not runs[0]


def test_a_conversation_larger_than_the_whole_cache_is_still_parsed_once(tmp_path):
    path = tmp_path / "long.jsonl"
    save(path, [event for run_id in "abc" for event in events_of(run_id, prompt=run_id * 12 * 2**20)])
    assert path.stat().st_size > 32 * 2**20
    assert recent.read(path).runs[0] is recent.read(path).runs[0]
