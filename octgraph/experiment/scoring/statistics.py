"""Summaries and paired tests of one value for each subject.

Whatever too few subjects, or no spread among them, leave undefined is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import nan, sqrt
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Values: TypeAlias = NDArray[np.float64]

FEWEST_FOR_INTERVAL = 5
"""With fewer subjects, even their whole range is well short of a 95 % interval."""


@dataclass(frozen=True)
class Summary:
    """A mean over subjects, with its 95 % bootstrap interval and Shapiro-Wilk's p-value."""

    subjects: int
    mean: float = nan
    sd: float = nan
    low: float = nan
    high: float = nan
    shapiro_p: float = nan


@dataclass(frozen=True)
class PairedTest(Summary):
    """A summary of paired differences, with two-sided p-values against no difference."""

    t_p: float = nan
    wilcoxon_p: float = nan
    t_p_holm: float = nan
    wilcoxon_p_holm: float = nan


def summarise(values: Values, *, resolution: float = 0) -> Summary:
    """Summarise the values that are not NaN. A spread below `resolution` is rounding error."""
    values = _cleaned(values, resolution)
    if len(values) < 2:
        return Summary(len(values), *values.tolist())
    # SciPy's p-value is not valid for more than 5000 values.
    testable = 3 <= len(values) <= 5000 and np.ptp(values) > 0
    shapiro_p = float(stats.shapiro(values).pvalue) if testable else nan
    mean, sd = float(values.mean()), float(values.std(ddof=1))
    return Summary(len(values), mean, sd, *bootstrap_interval(values), shapiro_p)


def paired_test(first: Values, second: Values, *, resolution: float = 0) -> PairedTest:
    """Test `first - second` over the subjects that have both.

    >>> paired_test(np.array([2.0, 4, 6, 8, 10]), np.array([1.0, 2, 3, 4, 5])).wilcoxon_p
    0.0625
    """
    differences = _cleaned(first - second, resolution)
    summary = vars(summarise(differences))
    if len(differences) < 2:
        return PairedTest(**summary)
    if not differences.any():
        return PairedTest(**summary, t_p=1.0, wilcoxon_p=1.0)
    t_p = float(stats.ttest_1samp(differences, 0).pvalue) if np.ptp(differences) else nan
    return PairedTest(**summary, t_p=t_p, wilcoxon_p=float(stats.wilcoxon(differences).pvalue))


def bootstrap_interval(values: Values) -> tuple[float, float]:
    """The expanded percentile interval of the mean at 95 %, the same on every call.

    The plain percentile interval is too narrow for few subjects. This one takes the percentiles
    that would make it as wide as Student's on normal data.
    """
    count = len(values)
    if count < FEWEST_FOR_INTERVAL:
        return nan, nan
    weights, tail = _resampling(count)
    low, high = np.quantile(weights @ np.sort(values), [tail, 1 - tail])
    return float(low), float(high)


def holm(p_values: Values) -> Values:
    """Holm's adjustment of a family of p-values. NaN is no test, and does not count.

    >>> holm(np.array([0.01, 0.04, nan, 0.03])).tolist()
    [0.03, 0.06, nan, 0.06]
    """
    count = int(np.isfinite(p_values).sum())
    order = np.argsort(p_values)[:count]
    adjusted = np.full(len(p_values), nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1)).clip(max=1)
    return adjusted


def with_holm(family: Sequence[PairedTest]) -> list[PairedTest]:
    """The tests, with their p-values adjusted for being one of `family`."""
    t = holm(np.array([test.t_p for test in family]))
    wilcoxon = holm(np.array([test.wilcoxon_p for test in family]))
    return [
        replace(test, t_p_holm=float(t[index]), wilcoxon_p_holm=float(wilcoxon[index]))
        for index, test in enumerate(family)
    ]


def _cleaned(values: Values, resolution: float) -> Values:
    values = values[np.isfinite(values)]
    if len(values) and np.ptp(values) <= resolution:
        return np.full_like(values, values.mean() if abs(values.mean()) > resolution else 0)
    return values


@lru_cache(maxsize=4)
def _resampling(count: int) -> tuple[Values, float]:
    """Each subject's weight in each resample, and the share of them to cut off at either end."""
    resamples = 10_000 if count <= 500 else 2_000
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), resamples)
    return draws / count, stats.norm.cdf(sqrt(count / (count - 1)) * stats.t.ppf(0.025, count - 1))
