"""Panels of SQL, drawn as tables and charts."""
