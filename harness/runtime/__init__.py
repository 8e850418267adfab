"""`Agent` and `Run`, and how a run is put together: live, replayed, resumed or forked."""
