"""What failed conversations have in common."""
