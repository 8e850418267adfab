"""The folder that a replayed Python program gets on its path. It uses the standard library alone."""
