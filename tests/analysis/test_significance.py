import random

import pytest
from scipy.stats import false_discovery_control, fisher_exact

from harness.analysis.significance import overrepresented


def fisher(inside, having, group, total):
    table = [[inside, having - inside], [group - inside, total - group - having + inside]]
    return fisher_exact(table, alternative="greater").pvalue


@pytest.mark.parametrize(("group", "total"), [(82, 140), (300, 100_000), (50_000, 100_000)])
def test_it_keeps_what_scipy_keeps(group, total):
    chance, counts = random.Random(total), {}
    for feature in range(40):
        inside, outside = chance.uniform(0.2, 0.4), 0.25
        having = round(inside * group), round(outside * (total - group))
        counts[feature] = having[0], sum(having)
    counts["sure"] = group // 2, group // 2 + 2
    exact = {feature: fisher(*each, group, total) for feature, each in counts.items()}
    kept = {feature for feature, q in zip(exact, false_discovery_control([*exact.values()]), strict=True) if q <= 0.05}
    found = overrepresented(counts, group, total)
    assert found == pytest.approx({feature: exact[feature] for feature in kept}, rel=1e-6, abs=1e-290)
    assert next(iter(found)) == "sure" and [*found.values()] == sorted(found.values())


def test_features_too_rare_to_tell_cost_the_others_nothing():
    tickets = dict.fromkeys(range(1000), (1, 2))
    assert list(overrepresented(tickets | {"tool": (8, 9)}, 20, 40)) == ["tool"]


@pytest.mark.parametrize(("group", "total"), [(0, 0), (0, 30), (30, 30)])
def test_nothing_stands_out_without_two_sides(group, total):
    assert overrepresented({"tool": (min(group, 10), min(total, 10))}, group, total) == {}
