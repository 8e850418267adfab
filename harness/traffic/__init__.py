"""Other programs' model calls as ordinary runs: conversations, the proxy, and cassette files in and out."""
