"""vcrpy cassettes, in and out. Only `Persister` is public."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "Persister":
        raise AttributeError(name)
    from harness.vcrpy.writing import Persister  # vcrpy is slow to import, and reading its files does not need it

    return Persister
