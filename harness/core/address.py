"""Places in a run, as dotted paths.

"" is the run's own agent, "3" its third step, and "3.2" the second tool call of that step. If that call is to an
agent, "3.2" is that agent too, and "3.2.1" is its first step.
"""

from __future__ import annotations

from functools import lru_cache

_remembered = lru_cache(maxsize=4096)  # every event of every run asks about the same few places


def child(at: str, number: int) -> str:
    return f"{at}.{number}" if at else str(number)


def parent(at: str) -> str:
    return at.rpartition(".")[0]


@_remembered
def numbers(at: str) -> tuple[int, ...]:
    return tuple(map(int, at.split("."))) if at else ()


def is_step(at: str) -> bool:
    return bool(at) and at.count(".") % 2 == 0


@_remembered
def step_of(at: str) -> str:
    """The step itself, or the step of a tool call."""
    return at if is_step(at) else parent(at)


@_remembered
def agent_of(at: str) -> str:
    """The agent that takes a step or makes a tool call."""
    return parent(step_of(at))


@_remembered
def step_number(at: str) -> int:
    """The number of a step, or of a tool call's step, within its own agent."""
    return numbers(step_of(at))[-1]


def next_step(step: str) -> str:
    return child(parent(step), step_number(step) + 1)


def is_within(at: str, outer: str) -> bool:
    return not outer or at == outer or at.startswith(outer + ".")
