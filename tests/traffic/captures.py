from harness.cassette.locate import captured_with
from harness.cassette.recording import Recording


def as_one(run):
    """The events of all the runs that were captured with this one, for totals."""
    runs = captured_with(run)
    return Recording(runs[0].started, [event for each in runs for event in each.events], run.path)
