"""The agent loop. It is deterministic, and imports no SDK, OpenTelemetry or DuckDB."""
