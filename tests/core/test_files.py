import resource

import pytest

from harness.core.errors import SetupError
from harness.core.files import write_output


def test_a_write_that_fails_halfway_leaves_the_earlier_file_whole(tmp_path):
    (page := tmp_path / "page.html").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(SetupError, match=r"Cannot write .*page\.html: File too large"):
            write_output(page, "x" * 2**21)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("page.html", "earlier")]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(private)
    write_output(link, "new")
    assert (private.read_text(), private.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)
