"""Answers that need the index of all runs, as typed values. What one cassette can answer is in `analysis`."""
