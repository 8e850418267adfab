import pytest

from harness.store import folder


@pytest.fixture
def files_read(monkeypatch):
    """The cassettes that this process reads for the index."""
    names, read = [], folder.read
    monkeypatch.setattr(folder, "read", lambda path: names.append(path.stem) or read(path))
    return names
