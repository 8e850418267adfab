"""Notes that outlast a conversation, and are recalled by meaning."""
