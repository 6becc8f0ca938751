"""The last stage: the ranking that the targets ask for, the decision, and the interval."""

from math import log, nan

import numpy as np

from skreject._contract import INVALID, NO_COLUMN, WARM_UP
from skreject._online.engine.compiler import Cube, Matrix, Vector, entry, kernel
from skreject._online.engine.controller import (
    GAIN,
    ORDINARY,
    ThresholdController,
    add_losses,
    decide,
    forget_losses,
    largest_excess,
)
from skreject._online.engine.distribution import (
    CDF_HORIZON,  # noqa: F401, so that it is stored with this module's constants
    GRID,
    add_value,
    prior_cdf,
    quantile,
    share_over,
)
from skreject._online.engine.guard import WARM_UP_LABELS
from skreject._online.engine.outcomes import Outcomes, note_decision, note_label
from skreject._online.engine.pending import (
    COLD,
    HIGHEST,
    LOWEST,
    PREDICTION,
    SOUND,
    STD,
    VARIANCE,
    PendingRows,
)
from skreject._online.engine.structs import Fixed, Struct
from skreject._online.engine.vectors import clip, copy_values, mean_square
from skreject._targets import Targets


class Decider(Struct):
    """Decides on each row, and says how sure it is."""

    own_rule: Fixed  # whether a rule in Python gives the risk
    next_id: int
    first_id: int  # of the rows since the latest restart
    n_errors: int
    n_answered: int
    n_refused: int
    controller: ThresholdController
    outcomes: Outcomes
    errors: Cube  # for answered and for refused rows: each output's error over its deviation
    misses: Vector  # the error over its allowance, in units of the predicted such ratio
    # The targets, which `aim` sets.
    work_max_mse: Vector  # empty, one for the row's loss, or one for each output
    work_miss_rate: float
    work_tolerance: Vector  # empty without one
    work_relative: Vector
    work_each_output: int
    work_grid: Vector
    work_ratios: Vector

    def __init__(self, n_outputs: int, own_rule: bool) -> None:
        self.own_rule, self.controller = own_rule, ThresholdController(1)
        self.outcomes, self.work_grid = Outcomes(n_outputs), GRID
        self.errors, self.misses = prior_cdf(2, n_outputs), np.maximum(2 * prior_cdf() - 1, 0)
        self.work_ratios, self.targets = np.zeros(n_outputs), Targets()
        self.aim(self.targets, 0.0)

    def aim(self, targets: Targets, smoothing: float) -> None:
        """Set the targets."""
        before, m = self.targets, len(self.work_ratios)
        # No loss can exceed the upper bound, and the square of either is still a number.
        self.work_max_mse = np.clip(np.ravel(targets.max_rmse or []), 1e-150, 1e150) ** 2
        self.work_miss_rate = rate = targets.max_miss_rate or nan
        size = m * targets.has_tolerance
        self.work_tolerance = np.resize(targets.tolerance or 0.0, size)
        self.work_relative = np.resize(targets.relative_tolerance or 0.0, size)
        self.work_each_output, self.targets = targets.limits_each_output, targets

        n_limits, controller = len(self.work_max_mse), self.controller
        if _ranking(before) != _ranking(targets):
            controller = self.controller = ThresholdController(max(n_limits, 1))
        elif (before.max_rmse, before.max_miss_rate) != (targets.max_rmse, targets.max_miss_rate):
            fresh = ThresholdController(max(n_limits, 1))
            for name in ("excess", "safest", "recent", "labelled"):
                setattr(controller, name, getattr(fresh, name))
        controller.share = nan if targets.max_abstention is None else targets.max_abstention
        controller.smoothing = smoothing
        controller.ranked_by_loss = not (self.own_rule or (n_limits and targets.has_tolerance))
        if n_limits:
            controller.log_target = log(self.work_max_mse[0]) if n_limits == 1 else 0.0
        else:
            controller.log_target = log(rate / (1 - rate))


def _ranking(targets: Targets) -> tuple[object, ...]:
    """The targets that give the risk its scale."""
    limits = targets.max_rmse if isinstance(targets.max_rmse, tuple) else ()
    return targets.tolerance, targets.relative_tolerance, limits if len(limits) > 1 else ()


@kernel
def _over_allowance(decider: Decider, errors: Vector, labels: Vector, spread: float) -> float:
    """The errors over what the tolerances allow: over 1 is a miss.

    A predicted label counts as `spread` errors larger, since it may be far from one near zero.
    """
    largest = total = 0.0
    for j in range(len(errors)):
        size = np.sqrt(labels[j] * labels[j] + spread * errors[j] * errors[j])
        allowance = decider.work_tolerance[j] + decider.work_relative[j] * size
        ratio = min(abs(errors[j]) / (allowance + 1e-300), 1e100)
        largest, total = max(largest, ratio), total + ratio * ratio
    return largest if decider.work_each_output else np.sqrt(total / len(errors))


@kernel
def _expected_loss(decider: Decider, variance: Vector) -> float:
    """The log of the expected loss. Each output with a limit counts by its Lagrange multiplier."""
    limits, controller, total, weights = decider.work_max_mse, decider.controller, 0.0, 0.0
    largest = largest_excess(controller)
    for j in range(len(variance)):
        weight = np.exp(GAIN * (controller.excess[j] - largest)) if len(limits) > 1 else 1.0
        total += weight * variance[j] / (limits[j] if len(limits) > 1 else 1.0)
        weights += weight
    return clip(np.log(total / weights), -ORDINARY, ORDINARY)


@kernel
def _decide(decider: Decider, rows: PendingRows, slot: int, level: float, details: Vector) -> None:
    row, answer, m = rows.info[slot], rows.answer[slot], rows.y.shape[1]
    chance, expected = np.nan, 0.0
    if len(decider.work_max_mse):
        expected = _expected_loss(decider, answer[VARIANCE])
        if len(decider.work_max_mse) > 1 and not decider.own_rule:
            row.risk = expected
    row.miss_scale = 0.0
    if len(decider.work_tolerance):
        row.miss_scale = _over_allowance(decider, answer[STD], answer[PREDICTION], 0.25) + 1e-100
        chance = clip(share_over(decider.misses, decider.work_grid, 1 / row.miss_scale), 0.0, 1.0)
        # The second term orders the rows whose chances are equal.
        odds = np.log((chance + 1e-6) / (1 - chance + 1e-6)) + 1e-4 * np.log(row.miss_scale)
        expected = expected if len(decider.work_max_mse) else odds
        if not decider.own_rule:
            row.risk, row.limit = -ORDINARY if row.risk == -ORDINARY else odds, 0.0
    warm = decider.n_errors >= WARM_UP_LABELS and row.fault != COLD
    decide(decider.controller, row, expected, row.fault == SOUND, warm, rows.work_live)
    if not (warm and row.fault == SOUND and abs(row.risk) < np.inf):
        row.reason, row.column = INVALID if warm else WARM_UP, NO_COLUMN
    decider.next_id = row.id + 1 if rows.work_live else decider.next_id
    if rows.work_live and warm:
        note_decision(decider.outcomes, row.reason if row.margin < 0 else 0)

    errors = decider.errors[int(row.margin < 0)]
    for j in range(m):
        details[j] = answer[STD, j]
        for side in range(2 if level > 0 else 0):
            tail = quantile(errors[j], decider.work_grid, 0.5 + (side - 0.5) * level)
            end = answer[PREDICTION, j] + answer[STD, j] * tail
            details[(1 + side) * m + j] = clip(end, answer[LOWEST, j], answer[HIGHEST, j])
    details[3 * m], details[3 * m + 1], details[3 * m + 2] = chance, row.reason, row.column


@kernel
def _learn(decider: Decider, rows: PendingRows, slot: int) -> None:
    row, answer, y, errors = rows.info[slot], rows.answer[slot], rows.y[slot], decider.work_ratios
    refused, grid, limits = row.margin < 0, decider.work_grid, decider.work_max_mse
    for j in range(len(y)):
        errors[j] = y[j] - answer[PREDICTION, j]
    if row.reason != WARM_UP or not refused:
        note_label(decider.outcomes, not refused, y, answer[PREDICTION])
        count = decider.n_refused if refused else decider.n_answered
        for j in range(len(y)):
            add_value(decider.errors[int(refused), j], grid, errors[j] / answer[STD, j], count)
        decider.n_refused += refused
        decider.n_answered += not refused
    if row.restart:
        decider.first_id = decider.next_id
        forget_losses(decider.controller)
    if row.fault != SOUND:
        return
    decider.n_errors += 1
    # A wild label, or a prediction from before a restart, says nothing of the rows to come.
    if np.isnan(row.smoothed_risk) or row.wild_label or row.id < decider.first_id:
        return
    if len(decider.work_tolerance):
        ratio = _over_allowance(decider, errors, y, 0.0)
        if row.miss_scale > 0:
            add_value(decider.misses, grid, ratio / row.miss_scale, decider.n_errors)
        errors[0] = (ratio > 1) / decider.work_miss_rate
    if len(limits) == 1:
        errors[0] = mean_square(y, answer[PREDICTION]) / limits[0]
    for j in range(len(limits) if len(limits) > 1 else 0):
        errors[j] = (y[j] - answer[PREDICTION, j]) ** 2 / limits[j]
    if not np.isnan(decider.controller.log_target):
        add_losses(decider.controller, row, errors[: len(decider.controller.excess)])


@entry
def run_decider(
    decider: Decider,
    rows: PendingRows,
    level: float,
    prediction: Matrix,
    score: Vector,
    details: Matrix,
) -> None:
    """Go through the table's events, and write out what is said about each new row.

    `details` gets the deviations, the lower and upper ends if `level` is over 0, the chance of a
    miss, the reason and the feature to blame.
    """
    n = 0
    for i in range(rows.work_count):
        event = rows.work_events[i]
        if event < 0:
            _learn(decider, rows, ~event)
        else:
            _decide(decider, rows, event, level, details[n])
            copy_values(rows.answer[event, PREDICTION], prediction[n])
            score[n] = rows.info[event].margin
            n += 1
