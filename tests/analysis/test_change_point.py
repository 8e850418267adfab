import random

import pytest

from harness.analysis.change_point import SURE, StepTrials, likeliest, most_telling


def search(good_steps, before, after, rng):
    steps = [StepTrials(str(number)) for number in range(1, 21)]
    for _ in range(100):
        step = most_telling(steps)
        step.trials += 1
        step.passes += rng.random() < (before if int(step.step) <= good_steps else after)
        if (best := likeliest(steps)).chance >= SURE:
            return best.good_steps
    return None


@pytest.mark.parametrize(("before", "after"), [(0.8, 0), (0.8, 0.1), (0.5, 0)])
def test_it_finds_the_step_nine_times_in_ten_within_100_forks(before, after):
    rng = random.Random(0)
    assert sum(search(step, before, after, rng) == step for step in range(1, 21)) >= 18


def test_it_names_no_step_where_no_fork_passes():
    assert search(7, 0, 0, random.Random(0)) == 0


def test_thousands_of_trials_do_not_underflow():
    assert likeliest([StepTrials("1", 4000, 5000), StepTrials("2", 0, 5000)]).good_steps == 1
