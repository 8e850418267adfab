"""The statistics against scipy's, and in seeded simulations where the truth is known."""

import math
import random
from itertools import combinations, product
from statistics import fmean

import pytest
from scipy import stats

from harness.reports.quality.intervals import pass_chances, t_interval, t_quantile, wilson_interval
from harness.reports.quality.paired import PairedCase, difference_interval, has_too_few_trials, holm, permutation_p


@pytest.mark.parametrize(("passes", "cases"), [(0, 1), (1, 1), (0, 20), (7, 20), (19, 20), (20, 20), (640, 1000)])
def test_a_pass_rate_has_wilsons_interval(passes, cases):
    right = stats.binomtest(passes, cases).proportion_ci(method="wilson")
    assert wilson_interval(passes / cases, cases) == pytest.approx(tuple(right), abs=1e-12)


def test_a_numeric_score_has_students_interval():
    for freedom in (*range(1, 12), 99, 1000, 1001, 10**5):
        assert t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=2e-6)
    values = [3.0, 4.5, 2.0, 5.0, 4.0]
    assert t_interval(values) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert t_interval([3.0]) == (None, None)


def test_the_chances_of_k_passes_are_hypergeometric():
    cases = [[True] * 3 + [False] * 2, [False] * 4, [True] * 6 + [False]]
    pass_all, pass_any = pass_chances(cases)
    draws = [[stats.hypergeom(len(case), sum(case), k) for case in cases] for k in (1, 2, 3, 4)]
    assert pass_all == pytest.approx([fmean(each.pmf(k) for each in row) for k, row in enumerate(draws, 1)])
    assert pass_any == pytest.approx([fmean(each.sf(0) for each in row) for row in draws])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1, 1, 1, 1, 0], [0, 0, 1, 0]),
        ([1] * 9 + [0], [0, 0]),
        ([0.1, 0.2, 0.3, 0.7], [0.3, 0.6, 0.9, 0.8, 0.8]),
        ([3, 9, 4, 1, 6, 5, 8], [7, 12, 9, 5, 11, 6]),
    ],
)
def test_one_case_gives_the_p_of_scipys_permutation_test(a, b):
    def difference(x, y, axis):
        return y.mean(axis) - x.mean(axis)

    right = stats.permutation_test((a, b), difference).pvalue
    assert permutation_p([PairedCase(a, b)]) == pytest.approx(right, abs=0.02)


def test_single_trials_give_the_sign_test():
    cases = [PairedCase([1], [0])] * 9 + [PairedCase([0], [1])] * 2 + [PairedCase([1], [1])] * 9
    assert permutation_p(cases) == pytest.approx(stats.binomtest(2, 11).pvalue, abs=0.01)


def test_unequal_cases_give_what_listing_every_shuffle_gives():
    cases = [PairedCase([1, 1, 1], [0]), PairedCase([1, 0], [0, 0, 0]), PairedCase([0.9, 0.4], [0.1, 0.5])]

    def shuffles(case):
        values = [*case.a, *case.b]
        return [sum(b) / len(b) - (sum(values) - sum(b)) / len(case.a) for b in combinations(values, len(case.b))]

    totals, seen = [sum(each) for each in product(*map(shuffles, cases))], sum(case.difference for case in cases)
    assert permutation_p(cases) == pytest.approx(2 * fmean(total <= seen + 1e-9 for total in totals), abs=0.01)
    assert permutation_p(cases) == permutation_p([PairedCase(case.a[::-1], case.b) for case in reversed(cases)])


def test_very_many_cases_still_give_the_sign_test():
    cases = [PairedCase([1], [0])] * 2070 + [PairedCase([0], [1])] * 1930
    assert permutation_p(cases) == pytest.approx(stats.binomtest(1930, 4000).pvalue, abs=0.002)


def test_single_numeric_trials_have_the_paired_t_interval():
    a, b = [3.0, 4.5, 2.0, 5.0, 4.0, 1.0], [3.5, 4.0, 2.5, 4.0, 4.5, 2.0]
    cases = [PairedCase([x], [y]) for x, y in zip(a, b, strict=True)]
    right = stats.ttest_rel(b, a).confidence_interval()
    assert difference_interval(cases, permutation_p(cases), False) == pytest.approx(tuple(right))


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def simulate(rates, trials_a, trials_b, kept=1.0, times=300):
    """The share of experiments that claim a difference, and the share whose interval holds the true one."""
    rng, claims, covered = random.Random(12), 0, 0

    def trials(rate, number):
        return [float(rng.random() < rate) for _ in range(number)]

    for _ in range(times):
        cases = [PairedCase(trials(rate, trials_a), trials(rate * kept, trials_b)) for rate in rates]
        p = permutation_p(cases, shuffles=199)
        low, high = difference_interval(cases, p, True)
        assert (p < 0.05) == (not low <= 0 <= high), "the interval contradicts the verdict"
        claims, covered = claims + (p < 0.05), covered + (low <= (kept - 1) * fmean(rates) <= high)
    return claims / times, covered / times


MIXED, HIGH = [0.02, 0.1, 0.5, 0.9, 0.98] * 4, [0.95] * 20
SAMPLING_ERROR = 2 * math.sqrt(0.05 * 0.95 / 300)


@pytest.mark.parametrize(
    ("rates", "trials_a", "trials_b"),
    [(MIXED, 4, 4), (HIGH, 4, 4), (HIGH, 1, 8), (MIXED, 8, 1)],
    ids=["mixed difficulty", "20 cases at 95%", "1 against 8", "8 against 1"],
)
def test_equal_agents_are_called_different_at_most_5_times_in_100(rates, trials_a, trials_b):
    assert simulate(rates, trials_a, trials_b)[0] <= 0.05 + SAMPLING_ERROR


def test_a_real_drop_is_found_and_its_interval_holds_the_truth():
    claims, covered = simulate(HIGH, 4, 4, kept=0.75)
    assert claims > 0.9 and covered >= 0.95 - SAMPLING_ERROR


def test_three_cases_of_twenty_that_break_are_worse():
    cases = [PairedCase([1] * 4, [0] * 4)] * 3 + [PairedCase([1] * 4, [1] * 4)] * 17
    assert (p := permutation_p(cases)) < 0.001
    assert difference_interval(cases, p, True)[1] < 0


def test_all_passes_do_not_rule_out_a_drop():
    cases = [PairedCase([1], [1])] * 20
    one_sided_bound = 1 - 0.05 ** (1 / 20)  # the failure rate at which 20 passes in a row have a chance of 5%
    assert difference_interval(cases, permutation_p(cases), True)[0] == pytest.approx(-one_sided_bound, abs=0.01)


def test_it_knows_when_no_result_could_be_significant():
    for number, too_few in ((5, True), (6, False)):
        cases = [PairedCase([1], [0])] * number
        assert (has_too_few_trials(cases), permutation_p(cases) >= 0.05) == (too_few, too_few)
