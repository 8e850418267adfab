"""Hide secrets before they are stored, and match text that has hidden places. `masker` is the way in."""
