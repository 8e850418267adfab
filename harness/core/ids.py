"""Identifiers of our own making."""

from __future__ import annotations

import secrets
import time


def new_run_id(ending: str = "") -> str:
    """Sorts by time: 13 hex digits of microseconds, then 9 random ones."""
    return f"{time.time_ns() // 1000:013x}{ending or new_ending()}"


def new_ending() -> str:
    """The random part of a run's id, by which the run can be named before it begins."""
    return f"{secrets.randbits(36):09x}"


def new_id() -> str:
    """16 random hex digits, for an attempt, a span or a file name."""
    return secrets.token_hex(8)


def new_trace_id() -> str:
    return secrets.token_hex(16)
