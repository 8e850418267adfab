"""vcrpy cassettes, in and out."""
