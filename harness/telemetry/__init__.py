"""Spans, metrics and logs, all derived from events."""
