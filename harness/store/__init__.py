"""The DuckDB index. It holds nothing that `cassettes/runs/` does not, so it can be rebuilt at any time."""
