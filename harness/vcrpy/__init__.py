"""vcrpy cassettes, in and out."""

from harness.vcrpy.writing import Persister

__all__ = ["Persister"]
