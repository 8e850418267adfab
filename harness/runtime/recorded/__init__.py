"""Effects that come from a cassette: replay, resume and fork."""
