"""Other programs' HTTP traffic as ordinary events, and back. The proxy and the vcrpy bridge share it."""
