"""The distribution of an error over its standard deviation: intervals, and the chance of a miss."""

from typing import Annotated, Self

import numpy as np
from scipy.special import expit, logit

from skreject._batch.columns.scaling import FEW_ROWS
from skreject._batch.tools.arrays import Indices, weighted_quantile
from skreject._data import Floats
from skreject._storage import stage
from skreject._targets import Targets

# Quantiles are kept at these log odds, which resolve both tails.
LOG_ODDS = np.linspace(-14, 14, 113)
# A group's own centre and width count as much as all rows' do when it has this many rows.
GROUP_PRIOR_ROWS = 20
# An extreme label that this share of rows hold is a bound, such as the top mark of a scale.
BOUND_SHARE = 0.02


@stage("batch.errors")
class ErrorDistribution:
    """Quantiles of signed, unclipped, standardised errors."""

    log_odds: Annotated[Floats, "levels"]
    overall: Annotated[Floats, "outputs levels"]
    # Of the root of a row's loss, over the root of its expected loss.
    of_loss: Annotated[Floats, "levels"]
    # How far the outputs' misses go together, from 0 to 1.
    dependence: float
    within_groups: Annotated[Floats, "outputs levels"]  # without each group's shift and stretch
    group_shift: Annotated[Floats, "groups outputs"]
    group_stretch: Annotated[Floats, "groups outputs"]
    lowest: Annotated[Floats, "outputs"]  # the labels' natural bounds
    highest: Annotated[Floats, "outputs"]

    @classmethod
    def fit(
        cls,
        labels: Floats,
        prediction: Floats,
        std: Floats,
        weight: Floats,
        group: Indices,
        n_groups: int,
    ) -> Self:
        """Learn from calibration rows."""
        z = (labels - prediction) / std
        shift, stretch = _group_corrections(z, group, n_groups)
        level = (z - shift[group]) / stretch[group]
        relative = std / std.max(axis=1, keepdims=True)
        loss = np.sqrt(np.sum((z * relative) ** 2, axis=1) / np.sum(relative**2, axis=1))
        return cls(
            LOG_ODDS,
            np.array([_quantiles(column, weight) for column in z.T]),
            _quantiles(loss, weight),
            _dependence(z),
            np.array([_quantiles(column, weight) for column in level.T]),
            shift,
            stretch,
            _lower_bound(labels),
            -_lower_bound(-labels),
        )

    def interval(
        self, prediction: Floats, std: Floats, group: Indices, level: float
    ) -> tuple[Floats, Floats]:
        """The ends of each output's interval, with equal chances in the two tails."""
        ends = []
        for odds in logit([(1 - level) / 2, (1 + level) / 2]):
            z = self._quantile(odds, std) * self.group_stretch[group] + self.group_shift[group]
            ends.append(np.clip(prediction + z * std, self.lowest, self.highest))
        return ends[0], ends[1]

    def _quantile(self, odds: float, std: Floats) -> Floats:
        """Each output's standardised error at these log odds. It is the same at any `std`."""
        return np.array([np.interp(odds, self.log_odds, own) for own in self.within_groups])

    def miss_probability(self, prediction: Floats, std: Floats, targets: Targets) -> Floats:
        """The chance that a row's error is over the tolerance."""
        if not targets.limits_each_output and std.shape[1] > 1:
            largest = std.max(axis=1, keepdims=True)
            root = largest[:, 0] * np.sqrt(np.mean((std / largest) ** 2, axis=1))
            return expit(-np.interp(targets.tolerance / root, self.of_loss, self.log_odds))
        low, high = _allowed_errors(prediction, targets)
        each = np.empty(std.shape)
        for j, quantiles in enumerate(self.overall):
            under = np.interp(low[:, j] / std[:, j], quantiles, self.log_odds)
            over = np.interp(high[:, j] / std[:, j], quantiles, self.log_odds)
            each[:, j] = np.minimum(expit(under) + expit(-over), 1)
        independent = 1 - np.prod(1 - each, axis=1)
        return independent + self.dependence * (each.max(axis=1) - independent)


def _quantiles(z: Floats, weight: Floats) -> Floats:
    """Rising quantiles at LOG_ODDS. Beyond the rows, each tail goes on as an exponential one."""
    edge = np.log(len(z))
    inside = LOG_ODDS.clip(-edge, edge)
    low, inner_low, inner_high, high = weighted_quantile(
        z, weight, expit(edge * np.array([-1, -0.5, 0.5, 1]))
    )
    slopes = (
        np.where(LOG_ODDS < 0, inner_low - low, high - inner_high) / (edge / 2) if edge else 1.0
    )
    return (
        weighted_quantile(z, weight, expit(inside)) + slopes * (LOG_ODDS - inside) + 1e-6 * LOG_ODDS
    )


def _group_corrections(z: Floats, group: Indices, n_groups: int) -> tuple[Floats, Floats]:
    """The shift and stretch that take all rows' errors to each group's."""
    shift, stretch = np.zeros((n_groups, z.shape[1])), np.ones((n_groups, z.shape[1]))

    def centre_and_width(rows: Floats) -> tuple[Floats, Floats]:
        centre = np.median(rows, axis=0)
        return centre, np.sqrt(np.abs(rows - centre)).mean(axis=0) ** 2 + 1e-12

    centre, width = centre_and_width(z)
    for g in np.unique(group) if n_groups > 1 else []:
        own_centre, own_width = centre_and_width(rows := z[group == g])
        credibility = len(rows) / (len(rows) + GROUP_PRIOR_ROWS)
        stretch[g] = (own_width / width) ** credibility
        shift[g] = centre + credibility * (own_centre - centre) - stretch[g] * centre
    return shift, stretch


def _dependence(z: Floats) -> float:
    """The mean correlation between one output's error being large and another's."""
    large = np.abs(z) > np.quantile(np.abs(z), 0.75, axis=0)
    own = large.var(axis=0).sum() * (z.shape[1] - 1)
    shared = large.sum(axis=1).var() - large.var(axis=0).sum()
    return float(np.clip(shared / own, 0, 1)) if own else 0.0


def _lower_bound(labels: Floats) -> Floats:
    """The least label if many rows hold it, else 0 if none is negative."""
    least = labels.min(axis=0)
    if len(labels) < FEW_ROWS:
        return np.full(len(least), -np.inf)
    piled = np.sum(labels == least, axis=0) >= max(BOUND_SHARE * len(labels), FEW_ROWS / 2)
    return np.where(piled, least, np.where(least >= 0, 0, -np.inf))


def _allowed_errors(prediction: Floats, targets: Targets) -> tuple[Floats, Floats]:
    """The lowest and highest e for which |e| is at most t + r·|prediction + e|."""
    t, r = np.asarray(targets.tolerance or 0.0), np.asarray(targets.relative_tolerance or 0.0)
    size, room = np.abs(prediction), np.maximum(1 - r, 1e-12)
    away = (t + r * size) / room
    toward = np.where(t <= size, (t + r * size) / (1 + r), (t - r * size) / room)
    return np.where(prediction >= 0, -toward, -away), np.where(prediction >= 0, away, toward)
