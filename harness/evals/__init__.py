"""Run an agent on cases, score the runs, and compare variants."""
