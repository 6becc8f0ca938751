"""From estimates to decisions: the ranking, thresholds and intervals that the targets ask for."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from scipy.special import logit

from skreject._assessment import INVALID, NOISE, REASONS
from skreject._batch.calibration.errors import ErrorDistribution
from skreject._batch.calibration.grouping import SMALLEST_GROUP, Groups
from skreject._batch.calibration.rows import CalibrationRows, Request
from skreject._batch.calibration.thresholds import (
    ErrorTarget,
    Threshold,
    choose_threshold,
    shortfalls,
)
from skreject._batch.columns.scaling import isolated
from skreject._batch.estimate import HIGHEST, ORDINARY, TIE, Estimate
from skreject._batch.tools.arrays import Indices, Mask
from skreject._bounds import LOSS_LEEWAY
from skreject._contract import DEFAULT_LOSS_RATIO, Promise
from skreject._data import Floats
from skreject._storage import stage
from skreject._targets import Targets

DEFAULT_THRESHOLD = float(np.log(DEFAULT_LOSS_RATIO))
# `max_abstention` counts as met up to this far over.
SHARE_SLACK = 0.02


@stage("format1.pending_calibration")
class PendingCalibration:
    """What a migration leaves in place of a `Calibration`, which the loader makes from the rows."""

    targets: Targets
    by_loss: bool


@stage("batch.calibration")
class Calibration:
    """The decision rule, and what it reached on the calibration rows."""

    targets: Targets
    errors: ErrorDistribution
    groups: Groups | None
    by_loss: bool
    thresholds: Annotated[Floats, "groups"]
    met: bool
    reasons: Annotated[Floats, "reasons"]  # the share of rows with each of REASONS
    rmse: Annotated[Floats, "outputs"]  # of the answered rows
    miss_rate: float | None
    n_rows: float

    @classmethod
    def fit(cls, rows: CalibrationRows, request: Request) -> Self:
        """Meet the targets within each group."""
        targets, out_of_fold, weight = request.targets, rows.out_of_fold, rows.weight
        groups, group = rows.columns.select(request.per_group, len(weight))
        n_groups = len(groups) if groups else 1
        valid = (out_of_fold.reason != INVALID) | (out_of_fold.reason == INVALID).all()
        known = (
            part[valid] for part in (rows.labels, out_of_fold.prediction, out_of_fold.std, weight)
        )
        labels, prediction, std, share = known
        errors = ErrorDistribution.fit(labels, prediction, std, share, group[valid], n_groups)
        empty = np.zeros(0)
        rule = cls(targets, errors, groups, request.by_loss, empty, False, empty, empty, None, 0.0)

        ranking, as_new = (rule.risk(estimate)[0] for estimate in (out_of_fold, rows.as_new))
        outlier = isolated(np.abs(rows.errors) / out_of_fold.std)
        thresholds, met, answered = np.empty(n_groups), True, np.empty(len(weight), bool)
        for g in range(n_groups):
            mine = group == g
            # Too few rare values to go by get the threshold of all rows.
            used = np.flatnonzero(mine | (mine.sum() < SMALLEST_GROUP))
            risk = _match(ranking[used], as_new[used], weight[used])
            chosen = _choose(rows, used, risk, outlier[used], request)
            limit = HIGHEST if targets.max_abstention == 0 else min(chosen.value, ORDINARY) + TIE
            thresholds[g] = DEFAULT_THRESHOLD + TIE if request.fixed else limit
            answered[mine] = (risk <= thresholds[g])[mine[used]]
            refused = np.average(risk > thresholds[g], weights=weight[used])
            met &= chosen.met and refused <= (targets.max_abstention or 1) + SHARE_SLACK
        return replace(rule, thresholds=thresholds, met=bool(met)).with_outcome(rows, answered)

    def risk(self, estimate: Estimate) -> tuple[Floats, Floats | None]:
        """What rows are ranked by, and their chance of a miss if there is a tolerance."""
        targets, ordinary, chance = self.targets, estimate.log_loss, None
        if targets.has_tolerance:
            chance = self.errors.miss_probability(estimate.prediction, estimate.std, targets)
            # Where the chances tie, the expected loss still ranks.
            ordinary = logit(chance.clip(1e-9, 1 - 1e-9)) + 1e-6 * ordinary
        elif isinstance(targets.max_rmse, tuple):
            ordinary = np.log(np.mean((estimate.std / targets.max_rmse) ** 2, axis=1))
        return estimate.to_risk(estimate.log_loss if self.by_loss else ordinary), chance

    def promise(self, rows: CalibrationRows) -> Promise:
        """What new rows like the calibration `rows` should show."""
        shares = {
            name: float(s) for name, s in zip(REASONS, self.reasons, strict=False) if name and s
        }
        abstention = float(1 - self.reasons[0])
        rmse = self.rmse if rows.has_each_error else self.rmse[:1]
        return Promise(
            self.targets, self.met, abstention, shares, rmse, self.miss_rate, self.n_rows
        )

    def at_threshold(
        self, rows: CalibrationRows, targets: Targets, threshold: float, met: bool
    ) -> Self:
        """The same ranking, with a threshold that was chosen elsewhere."""
        rule = replace(self, targets=targets, thresholds=np.array([threshold], float), met=met)
        return rule.with_outcome(rows, rule.risk(rows.out_of_fold)[0] <= threshold)

    def with_outcome(self, rows: CalibrationRows, answered: Mask) -> Self:
        """The same rule, with a record of what it reached on these rows."""
        share = rows.weight / rows.weight.sum()
        among = share * answered / (share @ answered)
        missed = None
        if self.targets.has_tolerance:
            missed = float(among @ self.targets.misses(rows.labels, rows.out_of_fold.prediction))
        return replace(
            self,
            reasons=np.bincount(
                np.maximum(rows.out_of_fold.reason, NOISE) * ~answered, share, len(REASONS)
            ).astype(float),
            rmse=np.sqrt(among @ rows.errors**2),
            miss_rate=missed,
            n_rows=float(1 / (share @ share)),
        )


def _choose(
    rows: CalibrationRows, used: Indices, risk: Floats, outlier: Mask, request: Request
) -> Threshold:
    """The threshold for the rows `used`, whose risks and outliers are given."""
    targets, weight, cluster = request.targets, rows.weight[used], rows.cluster[used]
    share, value = targets.max_abstention, DEFAULT_THRESHOLD if request.fixed else np.inf
    while True:
        target = _error_target(rows, used, request, risk <= max(value, risk.min()))
        if target is None:
            if share is None or request.fixed:
                by_chance = targets.has_tolerance and not request.by_loss
                return Threshold(0.0 if by_chance else DEFAULT_THRESHOLD, True)
            return choose_threshold(risk, weight, cluster, share, None)
        if request.fixed:
            n_answered = len(np.unique(risk[risk <= value]))
            shortfall = np.append(np.inf, shortfalls(risk, weight, cluster, target))
            return Threshold(value, bool(shortfall[n_answered] <= 1))
        # A mistyped label cannot be foreseen, so it does not move the threshold. But it counts
        # against the target like any other.
        kept = np.flatnonzero(~outlier | (target.miss_rate is not None))
        chosen = choose_threshold(risk[kept], weight[kept], cluster[kept], share, target.take(kept))
        # Under the paper's target, refusing rows can lower the largest label and so tighten it.
        if request.max_normalized_mse is None or chosen.value >= value or not chosen.met:
            answered = weight * (risk <= chosen.value)
            reached = (answered @ target.ratio).max() <= LOSS_LEEWAY * answered.sum()
            return chosen._replace(met=chosen.met and bool(reached))
        value = chosen.value


def _error_target(
    rows: CalibrationRows, used: Indices, request: Request, answered: Mask
) -> ErrorTarget | None:
    targets, labels = request.targets, rows.labels[used]
    prediction, limit = rows.out_of_fold.prediction[used], targets.max_rmse
    if targets.max_miss_rate is not None:
        missed = targets.misses(labels, prediction)
        return ErrorTarget(missed[:, None] / targets.max_miss_rate, targets.max_miss_rate)
    if request.max_normalized_mse is not None:
        peak = abs(labels[answered].max())
        limit = peak * np.sqrt(request.max_normalized_mse / labels.shape[1]) + 1e-300
    if limit is None:
        return None
    ratios = (
        np.minimum(np.abs([labels - prediction, rows.out_of_fold.std[used]]) / limit, 1e50) ** 2
    )
    ratio, expected = ratios if isinstance(limit, tuple) else ratios.mean(axis=2, keepdims=True)
    # A gate's network learns its deviation from the answered rows, so it says nothing of the rest.
    return ErrorTarget(ratio, expected=None if request.by_loss else expected)


def _match(ranking: Floats, values: Floats, weight: Floats) -> Floats:
    """`values` in the order of `ranking`, such that each weighted quantile is kept."""
    by_rank, by_value = np.argsort(ranking, kind="stable"), np.argsort(values, kind="stable")
    middles = np.cumsum(weight[by_rank]) - weight[by_rank] / 2
    matched = np.empty(len(values))
    matched[by_rank] = values[by_value][np.searchsorted(np.cumsum(weight[by_value])[:-1], middles)]
    return matched
