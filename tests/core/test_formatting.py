import pytest

from harness.core.formatting import duration


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(0.25, "250 ms"), (90, "90.0 s"), (3599, "59 min 59 s"), (3599.9, "1 h 0 min"), (1015441 * 60, "705 days 4 h")],
)
def test_a_duration_is_given_in_its_two_largest_units(seconds, shown):
    assert duration(seconds * 1000) == shown
