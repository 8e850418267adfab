"""Commands for other programs and formats."""
