"""Commands that debug a run and keep it as a test."""
