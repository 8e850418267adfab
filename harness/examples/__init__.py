"""Agents to run and to copy. Each module has an `agent` and a `PROMPT`, and `harness run` knows it by its name."""
