"""Usage to dollars. Money is never guessed: what is unknown costs None, never 0."""
