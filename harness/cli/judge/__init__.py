"""Commands that score runs and compare scores."""
