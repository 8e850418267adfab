"""The public path of the vcrpy bridge."""

from harness.traffic.vcrpy.writing import Persister

__all__ = ["Persister"]
