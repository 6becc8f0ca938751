"""The ranking that the targets ask for, and what is said about each row."""

from math import log, nan
from typing import ClassVar

import numpy as np

from skreject._contract import INVALID, NO_COLUMN, WARM_UP
from skreject._online.engine.compiled.compiler import Vector, kernel
from skreject._online.engine.compiled.structs import Record
from skreject._online.engine.compiled.vectors import clip
from skreject._online.engine.decider.controller import (
    GAIN,
    ORDINARY,
    ThresholdController,
    add_losses,
    forget_losses,
    largest_excess,
    set_margin,
)
from skreject._online.engine.decider.distribution import ErrorDistributions, add_value, interpolate
from skreject._online.engine.decider.outcomes import Outcomes, note_decision, note_label
from skreject._online.engine.pipeline import Stage, Steps
from skreject._online.engine.rows import NO_ERROR_RISK, NO_LABELS_YET, VALID, PendingRows
from skreject._online.engine.sizes import Sizes
from skreject._online.limits import WARM_UP_LABELS
from skreject._targets import Targets

# A relative tolerance is taken of a label that is not known yet, and may be far from a prediction
# near zero. So its square counts as that of the prediction plus this share of the variance.
LABEL_SPREAD = 0.25


class DeciderState(Record):
    """How many predictions have met their labels."""

    n_errors: int


class Limits(Record):
    """The targets that are single numbers."""

    own_rule: int  # whether a rule in Python gives the risk
    log_ratio: float  # the limit without a target, over the mean loss
    n_rmse_limits: int  # none, one for the row's loss, or one for each output
    has_tolerance: int
    each_output: int  # whether the tolerance is on each output, and not on the row's loss
    miss_rate: float


class Passed(Record):
    """What one step passes to the next about the present event."""

    warm: int
    expected: float  # the log of the expected loss, or the log odds of a miss
    chance: float  # of a miss
    has_ratios: int


@kernel
def _over_allowance(decider: "Decider", errors: Vector, labels: Vector) -> float:
    """The errors over what the tolerances allow: over 1 is a miss."""
    largest = total = 0.0
    for j in range(len(errors)):
        allowance = decider.work_tolerance[j] + decider.work_relative[j] * abs(labels[j])
        ratio = min(abs(errors[j]) / (allowance + 1e-300), 1e100)
        largest, total = max(largest, ratio), total + ratio * ratio
    return largest if decider.work_limits.each_output else np.sqrt(total / len(errors))


def _rank(decider: "Decider", rows: PendingRows, slot: int) -> None:
    """Put the row's risk on the scale that the targets ask for."""
    row, answer, m = rows.info[slot], rows.answer[slot], rows.y.shape[1]
    limits, passed, controller = decider.work_limits, decider.work_row, decider.controller
    passed.warm = decider.state.n_errors >= WARM_UP_LABELS and row.fault != NO_LABELS_YET
    passed.expected, passed.chance, row.miss_scale = 0.0, np.nan, 0.0
    if not limits.own_rule:
        row.limit += limits.log_ratio

    if limits.n_rmse_limits:
        total, weights, largest = 0.0, 0.0, largest_excess(controller)
        for j in range(m):
            weight, limit = 1.0, 1.0
            if limits.n_rmse_limits > 1:
                # Each output with a limit counts by its Lagrange multiplier.
                weight = np.exp(GAIN * (controller.excess[j] - largest))
                limit = decider.work_max_mse[j]
            total, weights = total + weight * answer[j].variance / limit, weights + weight
        passed.expected = clip(np.log(total / weights), -ORDINARY, ORDINARY)
        if limits.n_rmse_limits > 1 and not limits.own_rule:
            row.risk = passed.expected

    if limits.has_tolerance:
        errors, labels, distributions = (
            decider.work_ratios,
            decider.work_labels,
            decider.distributions,
        )
        for j in range(m):
            errors[j] = answer[j].deviation
            labels[j] = np.sqrt(answer[j].prediction ** 2 + LABEL_SPREAD * errors[j] ** 2)
        row.miss_scale = _over_allowance(decider, errors, labels) + 1e-100
        within = interpolate(distributions.grid, distributions.misses, 1 / row.miss_scale)
        chance = passed.chance = clip(1 - within, 0.0, 1.0)
        # The second term orders the rows whose chances are equal.
        odds = np.log((chance + 1e-6) / (1 - chance + 1e-6)) + 1e-4 * np.log(row.miss_scale)
        if not limits.n_rmse_limits:
            passed.expected = odds
        if not limits.own_rule:
            row.risk, row.limit = NO_ERROR_RISK if row.risk == NO_ERROR_RISK else odds, 0.0


def _say(decider: "Decider", rows: PendingRows, slot: int) -> None:
    """Write out what is said about a new row.

    Its details are the deviations, the lower and upper ends if the table has a level, the chance of
    a miss, the reason and the feature to blame.
    """
    row, call, passed, m = rows.info[slot], rows.work, decider.work_row, rows.y.shape[1]
    if not (passed.warm and row.fault == VALID and abs(row.risk) < np.inf):
        row.reason, row.column = INVALID if passed.warm else WARM_UP, NO_COLUMN
    if call.live and passed.warm:
        note_decision(decider.outcomes, row.reason if row.margin < 0 else 0)

    n, distributions = call.n_said, decider.distributions
    call.n_said += 1
    details, rows.work_score[n] = rows.work_details[n], row.margin
    for j in range(m):
        answer, cdf = rows.answer[slot, j], distributions.errors[int(row.margin < 0), j]
        rows.work_prediction[n, j], details[j] = answer.prediction, answer.deviation
        for side in range(2 if call.level > 0 else 0):
            tail = interpolate(cdf, distributions.grid, 0.5 + (side - 0.5) * call.level)
            end = answer.prediction + answer.deviation * tail
            details[(1 + side) * m + j] = clip(end, answer.lowest, answer.highest)
    details[3 * m], details[3 * m + 1], details[3 * m + 2] = passed.chance, row.reason, row.column


def _compare(decider: "Decider", rows: PendingRows, slot: int) -> None:
    """Take a label into the distributions, and leave its losses over their limits for booking."""
    row, answer, y, ratios = rows.info[slot], rows.answer[slot], rows.y[slot], decider.work_ratios
    limits, distributions, refused = decider.work_limits, decider.distributions, int(row.margin < 0)
    errors, loss = decider.work_labels, 0.0
    for j in range(len(y)):
        errors[j] = y[j] - answer[j].prediction
        loss += errors[j] ** 2 / len(y)
    if not refused:
        note_label(decider.outcomes, y, answer)
    if row.reason != WARM_UP or not refused:
        count = distributions.n_errors[refused]
        distributions.n_errors[refused] += 1
        for j in range(len(y)):
            standard = errors[j] / answer[j].deviation
            add_value(distributions.errors[refused, j], distributions.grid, standard, count)

    decider.work_row.has_ratios = 0
    decider.state.n_errors += row.fault == VALID
    # An outlier, or a prediction from before a restart, says nothing of the rows to come.
    if row.fault != VALID or np.isnan(row.smoothed_risk) or row.label_outlier or row.outdated:
        return
    if limits.has_tolerance:
        ratio = _over_allowance(decider, errors, y)
        if row.miss_scale > 0:
            standard = ratio / row.miss_scale
            add_value(distributions.misses, distributions.grid, standard, decider.state.n_errors)
        ratios[0] = (ratio > 1) / limits.miss_rate
    for j in range(limits.n_rmse_limits):
        ratios[j] = (errors[j] ** 2 if limits.n_rmse_limits > 1 else loss) / decider.work_max_mse[j]
    decider.work_row.has_ratios = not np.isnan(decider.controller.work_aim.log_target)


class Decider(Stage):
    """Decides on each row, and says how sure it is."""

    state: DeciderState
    controller: ThresholdController
    distributions: ErrorDistributions
    outcomes: Outcomes
    # The targets, which `aim` sets.
    work_limits: Limits
    work_max_mse: Vector
    work_tolerance: Vector
    work_relative: Vector
    work_row: Passed
    work_ratios: Vector
    work_labels: Vector

    on_row: ClassVar[Steps] = (_rank, set_margin, _say)
    on_label: ClassVar[Steps] = (_compare, add_losses)

    def __init__(self, n_outputs: int, own_rule: bool, sizes: Sizes) -> None:
        self.state, self.work_row = DeciderState.zero(), Passed.zero()
        self.controller = ThresholdController(n_outputs, sizes["ranked"], sizes["latest_ranked"])
        self.distributions = ErrorDistributions(n_outputs, sizes["grid"])
        self.outcomes = Outcomes(n_outputs, sizes["outcomes"])
        self.work_limits = Limits.zero()
        self.work_limits.own_rule = own_rule
        self.work_max_mse, self.work_tolerance, self.work_relative = np.zeros((3, n_outputs))
        self.work_ratios, self.work_labels = np.zeros((2, n_outputs))

    def aim(self, before: Targets, targets: Targets, smoothing: float, ratio: float) -> None:
        """Change the targets, and forget what does not carry over from those `before`."""
        controller, limits, aim = self.controller, self.work_limits, self.controller.work_aim
        if _ranking(before) != _ranking(targets):
            controller.assign(ThresholdController(*controller.arguments))
        elif (before.max_rmse, before.max_miss_rate) != (targets.max_rmse, targets.max_miss_rate):
            forget_losses(controller)

        # No loss can exceed the upper bound, and the square of either is still a number.
        max_mse = np.clip(np.ravel(targets.max_rmse or []), 1e-150, 1e150) ** 2
        n = limits.n_rmse_limits = len(max_mse)
        self.work_max_mse[:n] = max_mse
        self.work_tolerance[:] = targets.tolerance or 0.0
        self.work_relative[:] = targets.relative_tolerance or 0.0
        limits.has_tolerance, limits.each_output = targets.has_tolerance, targets.limits_each_output
        limits.log_ratio, limits.miss_rate = log(ratio), targets.max_miss_rate or nan

        aim.share = nan if targets.max_abstention is None else targets.max_abstention
        aim.smoothing, aim.n_limits = smoothing, max(n, 1)
        aim.ranked_by_loss = not (limits.own_rule or (n and targets.has_tolerance))
        if n:
            aim.log_target = log(max_mse[0]) if n == 1 else 0.0
        else:
            aim.log_target = log(limits.miss_rate / (1 - limits.miss_rate))


def _ranking(targets: Targets) -> tuple[object, ...]:
    """The targets that give the risk its scale."""
    limits = targets.max_rmse if isinstance(targets.max_rmse, tuple) else ()
    return targets.tolerance, targets.relative_tolerance, limits if len(limits) > 1 else ()
