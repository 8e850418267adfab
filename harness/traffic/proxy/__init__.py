"""A loopback proxy that records, replays and forks the model calls of any program."""
