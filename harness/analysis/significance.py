"""Whether something is commoner in one group than in another, when many such things are tried at once."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from math import exp, lgamma, log
from typing import TypeVar

K = TypeVar("K")

FALSE_DISCOVERY_RATE = 0.05


def overrepresented(counts: Mapping[K, tuple[int, int]], group: int, total: int) -> dict[K, float]:
    """The features that go with being in a group of `group` items out of `total`, with their p, the surest first.

    `counts` has, for each feature, how many items of the group have it, and how many of all. Each gets a one-sided
    Fisher test, and Benjamini and Hochberg's correction keeps the expected share of false ones under the rate.
    """
    log_p = cache(partial(_log_fisher, group=group, total=total))
    # A feature too rare to pass in any case, such as a ticket's number, is not tested, and so costs the others nothing.
    tested = {
        feature: log_p(inside, having)
        for feature, (inside, having) in counts.items()
        if log_p(min(having, group), having) <= log(FALSE_DISCOVERY_RATE)
    }
    ranked = sorted(tested.items(), key=lambda item: item[1])
    passing = (rank for rank, (_, p) in enumerate(ranked, 1) if exp(p) <= FALSE_DISCOVERY_RATE * rank / len(ranked))
    return {feature: exp(p) for feature, p in ranked[: max(passing, default=0)]}


def _log_fisher(inside: int, having: int, *, group: int, total: int) -> float:
    """The chance of at least `inside`, as a logarithm, since with many items it is too small for a float."""
    if inside * total <= having * group:
        return 0.0  # no more than chance gives, so the exact figure cannot matter
    rest = total - group
    exactly = _log_choose(group, inside) + _log_choose(rest, having - inside) - _log_choose(total, having)
    tail = term = 1.0
    for number in range(inside, min(having, group)):
        term *= (group - number) * (having - number) / ((number + 1) * (rest - having + number + 1))
        tail += term
        if term < tail * 1e-15:
            break
    return exactly + log(tail)


def _log_choose(items: int, chosen: int) -> float:
    return lgamma(items + 1) - lgamma(chosen + 1) - lgamma(items - chosen + 1)
