"""Cassettes: a run's events as append-only JSON Lines. docs/cassettes.md describes the format."""
