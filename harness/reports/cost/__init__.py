"""What many runs cost, and what would save money."""
