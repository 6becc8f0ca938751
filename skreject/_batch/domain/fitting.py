"""Learns the limits of the training data.

A column counts as much as the model relies on it. Rows like the training rows seldom count as
strange, however wide or sparse the table, because the held-out rows set the limits.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skreject._batch.columns.encoding import UNKNOWN
from skreject._batch.columns.scaling import FEW_ROWS
from skreject._batch.domain.limits import Excess, Ranges, TrainingDomain
from skreject._batch.domain.surrogate import SIGNIFICANCE
from skreject._batch.learners.learner import TrainingSet
from skreject._batch.tools.arrays import Indices, Mask
from skreject._columns import NUMBER, TIME
from skreject._data import Floats

# So many values at each end of a column are its tail; the rest are its inner range.
TAIL_ROWS = 4
# A value may lie this share of the inner range beyond the extreme.
MARGIN = 0.1
# A tail of over so many inner ranges is an outlier, and does not widen the range further.
LONGEST_TAIL = 5.0
# At most this share of held-out rows may count as outside, and likewise as unfamiliar.
STRANGE_SHARE = 0.01
# Extrapolating along a column makes a row outside once it may cost so many standard deviations.
LARGEST_DRIFT = 2.0
# The signals that measure a distance from the training rows, in about standard deviations.
DISTANCES = ("relevant distance", "leverage")
# However dense the training rows, a row this close to one of them is not in a hole.
NEAR = 0.2


class Reliance(NamedTuple):
    """What the earlier stages have found."""

    effect: Floats  # the variance that each feature explains in the prediction, over the errors'
    relied: Mask  # the features that the prediction or its variance depends on
    distances: dict[str, Floats]  # of the held-out rows, by each of DISTANCES that the model has
    mean_variance: float  # of a standardised error


# Also gives the held-out rows' excess, each against the rows outside its own fold.
FitDomain = Callable[[TrainingSet, Reliance], tuple[TrainingDomain, Excess]]


def fit_domain(data: TrainingSet, reliance: Reliance) -> tuple[TrainingDomain, Excess]:
    """For learners that take features, and so can be held within the training range."""
    encoder, (effect, relied, distances, mean_variance) = data.encoder, reliance
    source, scaler, fold = data.distinct.source, data.scaler, data.folds.fold
    numeric = np.isin(np.arange(len(effect)), encoder.features_of(NUMBER))
    clock = numeric & scaler.rising
    clock[encoder.features_of(TIME)] = True
    # An effect too small to show in so many rows costs LARGEST_DRIFT after this many ranges.
    idle_margin = LARGEST_DRIFT * np.sqrt(len(source) / SIGNIFICANCE / 12)
    margin = np.where(relied, MARGIN, max(idle_margin, MARGIN))
    tails = [_tails(data.features, source[fold == k]) for k in np.unique(fold)]

    def ranges_of(parts: list[Tails]) -> Ranges:
        ranges = _ranges(parts, margin, len(source) >= FEW_ROWS)
        judged = numeric & ~clock
        low, high = np.where(judged, ranges.low, -np.inf), np.where(judged, ranges.high, np.inf)
        low[scaler.categories] = np.where(relied[scaler.categories], UNKNOWN + MARGIN, -np.inf)
        ranges.width[scaler.categories] = 1
        return Ranges(low, high, ranges.width, ranges.gap * relied)

    excess = Excess.none(len(data.judged))
    for i, k in enumerate(np.unique(fold)):
        mine = fold[data.judged] == k
        features = data.features[source[data.judged[mine]]]
        for j in scaler.categories:
            features[~np.isin(features[:, j], data.features[source[fold != k], j]), j] = UNKNOWN
        found = ranges_of(tails[:i] + tails[i + 1 :] or tails).excess(features)
        excess.size[mine], excess.feature[mine] = found
    # Of few rows, several always set a record, and that says nothing about the others.
    allowance = np.quantile(excess.size, 1 - STRANGE_SHARE, method="lower")

    clipped = clock | numeric & ~relied
    least = np.fmin.reduce([part.lowest[0] for part in tails])
    most = np.fmax.reduce([part.highest[0] for part in tails])
    spread = np.full(len(effect), np.inf)
    spread[scaler.numbers] = scaler.scale.spread
    reach = {}
    for name, values in distances.items():
        middle, far = np.quantile(values, [0.5, 1 - STRANGE_SHARE])
        reach[name] = float(2 * far - middle + NEAR)
    domain = TrainingDomain(
        ranges=ranges_of(tails),
        allowance=float(allowance),
        floor=np.where(clipped, least, -np.inf),
        ceiling=np.where(clipped, most, np.inf),
        drift=clock * np.sqrt(effect) / spread,
        clock=clock,
        reach=reach,
        largest_drift=LARGEST_DRIFT,
        probed=~clock,
        # Such learners extrapolate alike on quiet rows and on noisy ones.
        smallest_std=float(np.sqrt(mean_variance)),
        takes_empty_rows=bool(encoder.is_empty(data.features).any()),
    )
    return domain, excess._replace(size=excess.size - allowance)


def fit_domain_of_table(data: TrainingSet, reliance: Reliance) -> tuple[TrainingDomain, Excess]:
    """For a user's model, which sees every value as given, a row number too.

    What it makes of a value out of range is then part of its answer, and not only a doubt.
    """
    domain, excess = fit_domain(data, reliance)
    probed = domain.probed.copy()
    probed[data.encoder.features_of(NUMBER)] = True
    return replace(domain, probed=probed, smallest_std=0.0), excess


def no_limits(data: TrainingSet, reliance: Reliance) -> tuple[TrainingDomain, Excess]:
    """A domain that refuses nothing and changes no feature."""
    endless, zeros = np.full(len(reliance.effect), np.inf), np.zeros(len(reliance.effect))
    domain = TrainingDomain(
        ranges=Ranges(-endless, endless, zeros + 1, zeros),
        allowance=0.0,
        floor=-endless,
        ceiling=endless,
        drift=zeros,
        clock=zeros > 0,
        reach={},
        largest_drift=LARGEST_DRIFT,
        probed=zeros > 0,
        smallest_std=0.0,
        takes_empty_rows=True,
    )
    return domain, Excess.none(len(data.judged))


class Tails(NamedTuple):
    """Each feature's most extreme values, the furthest first, with NaN where it has too few."""

    lowest: Floats
    highest: Floats
    has_gaps: Mask


def _tails(features: Floats, rows: Indices) -> Tails:
    ends = np.full((2, TAIL_ROWS + 1, features.shape[1]), np.nan)
    has_gaps = np.zeros(features.shape[1], bool)
    for j, column in enumerate(features.T):
        values = np.sort(column[rows])
        values = values[: np.searchsorted(values, np.nan)]
        ends[:, : len(values), j] = values[: TAIL_ROWS + 1], values[::-1][: TAIL_ROWS + 1]
        has_gaps[j] = len(values) < len(rows)
    return Tails(ends[0], ends[1], has_gaps)


def _ranges(parts: list[Tails], margin: Floats, enough_rows: bool) -> Ranges:
    lowest = np.sort(np.vstack([part.lowest for part in parts]), axis=0)[: TAIL_ROWS + 1]
    highest = -np.sort(-np.vstack([part.highest for part in parts]), axis=0)[: TAIL_ROWS + 1]
    low, high = lowest[0], highest[0]
    inner_low, inner_high = np.fmax.reduce(lowest), np.fmin.reduce(highest)
    is_dense = inner_high > inner_low
    # A constant column still needs room for rounding.
    width = np.where(is_dense, inner_high - inner_low, high - low)
    width = np.where(width > 0, width, np.where(enough_rows, np.inf, 1e-5 * np.abs(high) + 1e-100))
    longest = np.where(is_dense & enough_rows, (LONGEST_TAIL + margin) * width, np.inf)
    # A sparse tail reaches further: the next extreme overshoots by about the present spacing.
    below, above = (
        np.minimum(tail + np.maximum(margin * width, 1.5 * tail), longest)
        for tail in (inner_low - low, high - inner_high)
    )
    never_missing = ~np.any([part.has_gaps for part in parts], axis=0)
    return Ranges(
        np.nan_to_num(inner_low - below, nan=-np.inf, neginf=-np.inf),
        np.nan_to_num(inner_high + above, nan=np.inf, posinf=np.inf),
        np.where(np.isfinite(width), width, 1.0),
        MARGIN * never_missing,
    )
