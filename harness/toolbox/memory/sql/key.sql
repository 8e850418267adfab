SELECT key FROM store
