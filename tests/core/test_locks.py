"""The other holder uses plain flock, as every release has."""

import fcntl

import pytest

from harness.core.locks import is_locked, lock, locked
from harness.shipping.destination import Folder


def take(file, kind=fcntl.LOCK_EX):
    fcntl.flock(file, kind | fcntl.LOCK_NB)


@pytest.fixture
def opened_twice(tmp_path):
    with (tmp_path / ".lock").open("a") as ours, (tmp_path / ".lock").open("a") as theirs:
        yield ours, theirs


def test_each_holder_keeps_the_other_out(opened_twice):
    ours, theirs = opened_twice
    with locked(ours), pytest.raises(BlockingIOError):
        take(theirs)
    take(theirs)
    assert is_locked(ours)
    with pytest.raises(BlockingIOError):
        lock(ours, patience=0.02)


def test_a_reader_is_not_taken_for_a_writer(opened_twice):
    ours, theirs = opened_twice
    take(theirs, fcntl.LOCK_SH)
    assert not is_locked(ours)


def test_a_merge_into_a_folder_locks_the_file_that_earlier_releases_lock(opened_twice, tmp_path):
    _, theirs = opened_twice

    def merge(there):
        with pytest.raises(BlockingIOError):
            take(theirs)
        return b"merged"

    assert Folder(tmp_path).merge("file", merge)
    assert Folder(tmp_path).merge("file", merge)
    take(theirs)
