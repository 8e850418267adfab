"""Commands about all the runs of a home."""
