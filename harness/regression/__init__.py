"""Regression runs over kept cassettes: what `harness test`, `keep` and the pytest plugin run and report."""
