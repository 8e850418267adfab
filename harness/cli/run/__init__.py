"""Commands that run an agent and look at its runs."""
