"""Who serves a format: the table of providers, the clients that send requests, and prices."""
