import codecs
import shutil
from pathlib import Path

import pytest

import harness
from harness.cassette.scores_file import scores_of
from harness.runtime.run import recording_of

FROZEN = Path(__file__).parent / "frozen" / "scores"
VALUES = {"polite": 1, "resolved": 0.5, "tone": 0.25}


@pytest.fixture
def cassette(tmp_path):
    return shutil.copytree(FROZEN, tmp_path / "copy") / "scored.jsonl"


def test_the_frozen_file_reads_whole():
    scores = scores_of(recording_of(FROZEN / "scored.jsonl"))
    assert {name: (score.value, score.passed) for name, score in scores.items()} == {
        "grounded": (None, None), "polite": (1, True), "resolved": (0.5, False), "tone": (0.25, None)
    }  # fmt: skip
    assert (scores["resolved"].comment, scores["resolved"].records[-1].at) == ("Wrong city.", "1.1")
    assert (scores["grounded"].unscored, scores["polite"].model_labelled) == ("The judge was down.", True)


def test_a_frozen_withdrawal_takes_back_only_its_own_scorers_verdict():
    scores = scores_of(recording_of(FROZEN.with_name("withdrawn") / "withdrawn.jsonl"))
    assert {name: [record.who for record in score.records] for name, score in scores.items()} == {"review": ["user-2"]}


def test_a_frozen_label_still_points_into_the_earlier_turn():
    run = recording_of(FROZEN.with_name("labels") / "labelled.jsonl")
    [record] = scores_of(run)["audit"].records
    assert (record.label, record.at, record.at_run_id) == ("rude", "1", run.started.after_run_id)


@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n\r\n"),
        bytes.rstrip,
        lambda data: data + data,
        lambda data: data + b'{"type":"score","na',
        lambda data: data.replace(b'"time"', b'"from_a_later_release":1,"time"'),
    ],
    ids=["windows", "no last newline", "merged twice", "torn", "more fields"],
)
def test_a_file_as_people_and_crashes_leave_it_reads_the_same_and_takes_more(cassette, save, caplog):
    path = cassette.with_suffix(".scores")
    path.write_bytes(save(path.read_bytes()))
    assert (harness.load(cassette).scores, caplog.text) == (VALUES, "")
    harness.score(cassette, "more", 2)
    assert harness.load(cassette).scores == VALUES | {"more": 2}


def test_a_damaged_line_is_named_and_the_rest_count(cassette, caplog):
    path = cassette.with_suffix(".scores")
    path.write_bytes(b"<<<<<<< HEAD\n" + path.read_bytes())
    assert harness.load(cassette).scores == VALUES
    assert f"1 damaged line of {path}, first line 1" in caplog.text
