from math import atan, isnan, pi

import numpy as np
import pytest
from scipy import stats

from octgraph.experiment.scoring.statistics import bootstrap_interval, holm, paired_test, summarise

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("count", [3, 5, 10, 60])
def test_paired_tests_match_scipy(count):
    first, second = np.random.default_rng(count).gamma(3, size=(2, count))
    test = paired_test(np.append(first, 1), np.append(second, np.nan))
    assert test.subjects == count
    assert test.sd == pytest.approx(stats.tstd(first - second))
    assert test.t_p == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert test.wilcoxon_p == pytest.approx(stats.wilcoxon(first, second).pvalue)
    assert test.shapiro_p == pytest.approx(stats.shapiro(first - second).pvalue)


def test_two_subjects_follow_cauchys_distribution():
    test = paired_test(np.array([1.0, 3]), np.zeros(2))
    assert test.t_p == pytest.approx(1 - 2 * atan(2) / pi)
    assert test.wilcoxon_p == 0.5
    assert isnan(test.low)
    assert isnan(test.shapiro_p)


@pytest.mark.parametrize("values", [[], [np.nan], [4.0]])
def test_under_two_subjects_nothing_is_tested(values):
    test = paired_test(np.array(values), np.zeros(len(values)))
    assert np.isnan([test.sd, test.low, test.shapiro_p, test.t_p, test.wilcoxon_p]).all()


def test_rounding_error_is_no_evidence():
    noise = np.random.default_rng(0).uniform(0, 1e-6, 6)
    same = paired_test(5 + noise, np.full(6, 5.0), resolution=1e-4)
    assert (same.mean, same.t_p, same.wilcoxon_p) == (0, 1, 1)
    shifted = paired_test(7 + noise, np.full(6, 5.0), resolution=1e-4)
    assert isnan(shifted.t_p)
    assert isnan(shifted.shapiro_p)
    assert shifted.wilcoxon_p == 2 / 2**6
    assert shifted.low == pytest.approx(2) == shifted.high


@pytest.mark.parametrize("count", range(2, 16))
def test_ties_and_zeros_give_no_warning(count):
    differences = np.arange(count) % 3 * 1.0
    assert 0 < paired_test(differences, np.zeros(count)).wilcoxon_p <= 1


def test_interval_matches_scipys_bootstrap_for_many_subjects():
    values = np.random.default_rng(0).gamma(2, size=200)
    peer = stats.bootstrap((values,), np.mean, method="percentile", random_state=0)
    assert bootstrap_interval(values) == pytest.approx(peer.confidence_interval, abs=0.015)
    assert summarise(values[::-1]).low == bootstrap_interval(values)[0]


@pytest.mark.parametrize(("count", "least"), [(5, 0.89), (10, 0.93)])
def test_interval_covers_the_mean_of_few_subjects(count, least):
    samples = np.random.default_rng(0).normal(size=(1000, count))
    low, high = np.transpose([bootstrap_interval(sample) for sample in samples])
    assert least < np.mean((low < 0) & (high > 0)) < 0.97


@pytest.mark.parametrize("seed", range(5))
def test_holm_rejects_what_the_stepwise_procedure_rejects(seed):
    p = np.random.default_rng(seed).uniform(0, 0.3, 9) ** 2
    for level in (0.01, 0.05, 0.2):
        left = sorted(p)
        while left and left[0] <= level / len(left):
            left.pop(0)
        assert sorted(p[holm(p) > level]) == left
