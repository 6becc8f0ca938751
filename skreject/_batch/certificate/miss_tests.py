"""Tests that a threshold's miss rate is low enough, and their plan over many thresholds."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, logsumexp

from skreject._batch.estimate import ORDINARY, TIE
from skreject._batch.tools.arrays import Indices, Mask
from skreject._data import Floats

N_CANDIDATES = 50
# This share of the level goes to the candidate most likely to pass. The rest goes to every fifth
# one, so that the tests can start again elsewhere if that guess was wrong.
START_SHARE = 0.75
# The test on groups averages over these stakes. The full stake is best where no group misses on
# most of its rows, and gets half of the weight.
STAKES = np.append(np.arange(0.5, 16) / 16, np.ones(16))


class Sample(NamedTuple):
    """Rows that are independent, or that come in independent groups numbered from 0."""

    risk: Floats
    missed: Mask
    group: Indices | None = None

    def tally(self, thresholds: Floats) -> tuple[Indices, Indices]:
        """The rows that each threshold answers, and the misses among them."""
        rows = np.searchsorted(np.sort(self.risk), thresholds, side="right")
        return rows, np.searchsorted(np.sort(self.risk[self.missed]), thresholds, side="right")

    def p_values(self, thresholds: Floats, rate: float) -> Floats:
        """For each threshold, of the hypothesis that its miss rate is over `rate`."""
        rows, misses = self.tally(thresholds)
        if self.group is None:
            return np.where(rows > 0, bdtr(misses, rows, rate), 1.0)
        size, gain = np.bincount(self.group), (rate - self.missed) / (1 - rate)
        each = [
            _betting_p_value(np.bincount(self.group, gain * (self.risk <= threshold)) / size)
            for threshold in thresholds
        ]
        # The test gives each group one vote, which would hide a few large groups that miss.
        return np.where(misses <= rate * rows, each, 1.0)


def _betting_p_value(gains: Floats, times: int = 1) -> float:
    """Of the hypothesis that independent `gains`, none under −1, have a mean of at most 0.

    Under it the product of 1 + stake·gain has a mean of at most 1, so by Markov's inequality its
    inverse is a p-value.
    """
    with np.errstate(divide="ignore"):
        logs = times * np.log1p(np.outer(STAKES, gains.clip(-1))).sum(axis=1)
    return float(np.exp(min(np.log(len(STAKES)) - logsumexp(logs), 0)))


def fewest_needed(rate: float, level: float, *, grouped: bool) -> int:
    """The answered rows, or wholly answered groups, that pass the first test if none misses."""
    count = int(np.ceil(np.log(START_SHARE * level) / np.log1p(-rate)))
    while grouped and _betting_p_value(np.array([rate / (1 - rate)]), count) >= START_SHARE * level:
        count += 1 + count // 1000
    return count


def certify(known: Sample, sample: Sample, rate: float, level: float) -> float | None:
    """The loosest threshold that `sample` supports, if any. It is wrong with chance `level`.

    The tests are planned on the `known` rows and on the size of `sample`, never on what it holds.
    """
    size = len(sample.risk) if sample.group is None else sample.group.max() + 1
    needed = fewest_needed(rate, level, grouped=sample.group is not None)
    thresholds, shares = plan_tests(known, rate, needed / size)
    return run_tests(thresholds, level * shares, sample, rate)


def plan_tests(known: Sample, rate: float, least: float = 0.0) -> tuple[Floats, Floats]:
    """Rising thresholds, and each one's share of the level, from rows that do not calibrate.

    A threshold that answers under the share `least` would have too few rows to pass.
    """
    coverage = np.arange(1, N_CANDIDATES) / N_CANDIDATES
    # The last candidate answers every row that is neither strange nor invalid.
    quantiles = np.append(np.quantile(known.risk, coverage, method="inverted_cdf"), ORDINARY)
    thresholds = np.minimum(quantiles, ORDINARY) + TIE
    rows, misses = known.tally(thresholds)
    # On the scale of square roots, a small rate's standard error is the same at every rate.
    margin = (np.sqrt(rate) - np.sqrt((misses + 0.5) / (rows + 1))) * np.sqrt(rows)
    margin[:-1][rows[:-1] < least * len(known.risk)] = -np.inf
    shares = np.zeros(N_CANDIDATES)
    shares[4::5] = (1 - START_SHARE) / len(shares[4::5])
    shares[margin.argmax()] += START_SHARE
    thresholds, first = np.unique(thresholds, return_index=True)
    return thresholds, np.add.reduceat(shares, first)


def run_tests(thresholds: Floats, levels: Floats, sample: Sample, rate: float) -> float | None:
    """The loosest threshold at which the miss rate is shown to be at most `rate`, if any.

    This is the fallback procedure: a test that passes hands its level to the next. The chance that
    any test passes wrongly is at most the sum of `levels`.
    """
    best, handed = None, 0.0
    p_values = sample.p_values(thresholds, rate)
    for threshold, level, p_value in zip(thresholds, levels, p_values, strict=True):
        handed = handed + level if p_value < handed + level else 0.0
        if handed:
            best = float(threshold)
    return best
