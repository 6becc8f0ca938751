"""A threshold on the risk, moved online to meet the targets.

**The rate.** The debt D is the number of refusals beyond the share s. Let u be D over its bound,
which is MAX_DEBT above zero and MAX_SURPLUS below. The threshold is the quantile of recent risks
that refuses the share s·(1 − u²) if D > 0, and s + (1 − s)·u² otherwise. It is taken among many
risks, so that hard stretches get the refusals, and with weight u⁴ among the very latest, so that
the debt turns back inside such a stretch. At one bound nothing is refused, and at the other all is.
So any run of rows is within the sum of the bounds, and two rows, of its share, but for forced
refusals and ties.

**The error.** E is the sum of loss / target − 1 over the answered rows whose label has come. A row
is answered if its expected loss is at most target·exp(−GAIN·E). While E stays within its bounds,
the first n answers have a mean loss of at most target·(1 + MOST_EXCESS / (GAIN·n)). For a miss
rate, the loss is the miss, and the odds of one take the place of the expected loss.

A target may be out of reach. So the threshold stays above the one that gave the lowest loss on
recent labels, and nothing is refused while the rows beyond it have been little worse than the rest.
"""

from typing import TYPE_CHECKING

import numpy as np

from skreject._curve import MIN_SUPPORT
from skreject._online.engine.compiled.compiler import Vector, kernel
from skreject._online.engine.compiled.structs import Record, Struct
from skreject._online.engine.compiled.vectors import clip
from skreject._online.engine.decider.ranks import Ranks, push, upper_quantile
from skreject._online.engine.rows import NO_ERROR_RISK, VALID, PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.decider.decider import Decider

# Ordinary risks stay within ±ORDINARY. Novel rows lie above, and rows with a fault on top.
ORDINARY = -NO_ERROR_RISK
TOP = 2 * ORDINARY

# Together these hold any 2,000 rows within five points. Most is room for the rows after a change.
MAX_DEBT = 65.0
MAX_SURPLUS = 25.0

# A lower gain refuses fewer rows, and takes longer to repay an excess.
GAIN = 1 / 400
# The bounds of GAIN·E. An easy stretch earns credit for long, and a hard one is soon forgiven.
MOST_CREDIT = 6.0
MOST_EXCESS = 1.5
# The lowest useful threshold is found anew after this many labels.
REVIEW = 16
# Refusing helps if the refused rows' loss is this many times the others'. Rare surprises decide
# that, so it is judged over many labels, and only once each side has had some.
USEFUL_RATIO = 1.5
USEFUL_HORIZON = 10_000
USEFUL_SUPPORT = 200
# A rule in Python refuses as many rows as the expected loss would have, over about this many.
NEEDED_HORIZON = 200

# With smoothing, a decision stands until the risk is this many mean deviations past the threshold.
HYSTERESIS = 0.5


class Aim(Record):
    """What the controller is to hold. NaN is a target that the user did not give."""

    share: float
    log_target: float  # of the error, on the scale of the expected loss
    ranked_by_loss: int  # whether the risk is on that scale too
    n_limits: int  # on the error: one, or one for each output
    smoothing: float


class Steering(Record):
    """What the decisions so far have left."""

    debt: float
    needed: float  # the recent share of rows whose expected loss was too high
    refusing: int
    smoothed: float
    swing: float  # the mean distance of a risk from the smoothed one


class Losses(Record):
    """What the labels say about the target for the error."""

    lowest_threshold: float
    # Fading sums for the rows beyond that target's own threshold, and for those within it.
    loss_beyond: float
    n_beyond: float
    loss_within: float
    n_within: float


class ThresholdController(Struct):
    """Turns risks into margins."""

    steering: Steering
    risks: Ranks
    latest_risks: Ranks
    excess: Vector  # E, for each limit on the error
    losses: Losses
    labelled: Ranks  # the loss over its target, by risk
    work_aim: Aim

    def __init__(self, n_outputs: int, n_ranked: int, n_latest: int) -> None:
        self.steering, self.losses, self.work_aim = Steering.zero(), Losses.zero(), Aim.zero()
        self.risks, self.labelled = Ranks(n_ranked, False), Ranks(n_ranked, True)
        self.latest_risks, self.excess = Ranks(n_latest, False), np.zeros(n_outputs)
        forget_losses(self)


@kernel
def forget_losses(controller: ThresholdController) -> None:
    """Start the books on the error anew."""
    losses = controller.losses
    for j in range(len(controller.excess)):
        controller.excess[j] = 0.0
    losses.loss_beyond = losses.n_beyond = losses.loss_within = losses.n_within = 0.0
    controller.labelled.state.n_pushed, losses.lowest_threshold = 0, -ORDINARY


@kernel
def largest_excess(controller: ThresholdController) -> float:
    """The excess over the limit that is hardest to hold."""
    largest = controller.excess[0]
    for j in range(controller.work_aim.n_limits):
        largest = max(largest, controller.excess[j])
    return largest


@kernel
def _rate_threshold(controller: ThresholdController, risk: float, tightness: float) -> float:
    aim, steering = controller.work_aim, controller.steering
    if controller.risks.state.n_pushed == 0:
        return risk
    # With smoothing, the debt leans toward the decision that stands.
    debt = steering.debt + aim.smoothing * (0.5 - steering.refusing)
    u = clip(debt / (tightness * (MAX_DEBT if debt > 0 else MAX_SURPLUS)), -1.0, 1.0)
    share = aim.share - u * abs(u) * (aim.share if u > 0 else 1 - aim.share)
    threshold = upper_quantile(controller.risks, share)
    threshold += u**4 * (upper_quantile(controller.latest_risks, share) - threshold)
    if u == 1:
        return max(threshold, risk)
    if u == -1 and risk < threshold:
        # Lower than any recent risk, and still one of the rows that have to go.
        return risk - 1e-9 * (abs(risk) + threshold - risk)
    return threshold


def set_margin(decider: "Decider", rows: PendingRows, slot: int) -> None:
    """Give a row its margin, the threshold less its risk, and book the decision."""
    controller, row, live = decider.controller, rows.info[slot], rows.work.live
    aim, steering, risks = controller.work_aim, controller.steering, controller.risks
    warm, n_ranked = decider.work_row.warm, risks.state.n_pushed
    ordinary = row.fault == VALID and abs(row.risk) < np.inf
    raw, rate = clip(row.risk, -ORDINARY, ORDINARY) if ordinary else 0.0, 1.0
    # The lowest risk stands for "no error yet". It has no unit, and must not enter the averages.
    known = min(raw, steering.smoothed) > NO_ERROR_RISK
    if aim.smoothing > 0 and known:
        rate = max(1 - np.exp(-np.log(2.0) / aim.smoothing), 1 / (n_ranked + 1))
    risk = raw if rate == 1 else steering.smoothed + rate * (raw - steering.smoothed)
    # The band moves the risk, not the threshold, so that the limit on the debt still binds.
    band = HYSTERESIS * steering.swing * np.sqrt(rate * (1 - rate))
    held = risk + (band if steering.refusing else -band)
    # A young stream has tighter bounds on its debt, which grow as its sampling error does.
    tightness = np.sqrt(clip(n_ranked / len(risks.keys), 0.05, 1.0))

    has_share = not np.isnan(aim.share)
    threshold = _rate_threshold(controller, held, tightness) if has_share else row.limit
    if not np.isnan(aim.log_target):
        own = aim.log_target - GAIN * largest_excess(controller)
        if not aim.ranked_by_loss:
            needed, too_high = steering.needed, decider.work_row.expected > own
            steering.needed += live * ordinary * (too_high - needed) / NEEDED_HORIZON
            none_needed = needed * NEEDED_HORIZON < 0.5 or n_ranked == 0
            own = ORDINARY if none_needed else upper_quantile(controller.latest_risks, needed)
        row.within_target, own = held <= own, max(own, controller.losses.lowest_threshold)
        threshold = max(threshold, own) if has_share else own
    if not (warm and ordinary):
        threshold, held = 0.0, TOP
    elif row.novelty > 0:
        threshold, held = 0.0, TOP - (TOP - ORDINARY) / (2 + np.log(1 + row.novelty))
    row.margin = (TOP if aim.share == 0 else threshold) - held
    row.smoothed_risk = risk if ordinary and row.novelty == 0 else np.nan

    # Before the first errors every risk is the lowest, which would linger in the ranks.
    if live and not np.isnan(row.smoothed_risk) and (warm or raw > NO_ERROR_RISK):
        if n_ranked and known:
            change = abs(raw - steering.smoothed) - steering.swing
            steering.swing += change / min(n_ranked, len(risks.keys))
        steering.smoothed, steering.refusing = risk, warm > 0 and row.margin < 0
        push(risks, risk, 0.0)
        push(controller.latest_risks, risk, 0.0)
    if live and warm and has_share:
        # What no threshold could prevent is written off, so an outage is not paid for long after.
        debt, room = steering.debt + (row.margin < 0) - aim.share, 1 + aim.smoothing / 2
        steering.debt = clip(debt, -tightness * MAX_SURPLUS - room, tightness * MAX_DEBT + room)


def add_losses(decider: "Decider", rows: PendingRows, slot: int) -> None:
    """Book a labelled row's losses, which `work_ratios` has each over its limit."""
    controller, row = decider.controller, rows.info[slot]
    losses, labelled, worst = controller.losses, controller.labelled, 0.0
    if row.restart:
        forget_losses(controller)
    if not decider.work_row.has_ratios:
        return
    for j in range(controller.work_aim.n_limits):
        ratio = decider.work_ratios[j]
        worst = max(worst, min(ratio, 1e100))
        # The excess of a row that was answered against this target is written off.
        if row.margin >= 0 and (row.within_target or ratio < 1):
            excess = controller.excess[j] + ratio - 1
            controller.excess[j] = clip(excess, -MOST_CREDIT / GAIN, MOST_EXCESS / GAIN)
    if row.within_target:
        losses.loss_within, losses.n_within = losses.loss_within + worst, losses.n_within + 1
    else:
        losses.loss_beyond, losses.n_beyond = losses.loss_beyond + worst, losses.n_beyond + 1
    push(labelled, row.smoothed_risk, worst)
    if labelled.state.n_pushed % REVIEW:
        return

    beyond, within = losses.loss_beyond / losses.n_beyond, losses.loss_within / losses.n_within
    if min(losses.n_beyond, losses.n_within) > USEFUL_SUPPORT and beyond < USEFUL_RATIO * within:
        losses.lowest_threshold = ORDINARY
    else:
        losses.lowest_threshold = _safest_threshold(labelled)
    keep = 1 - REVIEW / USEFUL_HORIZON
    losses.loss_beyond, losses.n_beyond = keep * losses.loss_beyond, keep * losses.n_beyond
    losses.loss_within, losses.n_within = keep * losses.loss_within, keep * losses.n_within


@kernel
def _safest_threshold(labelled: Ranks) -> float:
    """The threshold with the lowest upper bound on its mean loss, among the latest labels."""
    keys, losses = labelled.keys, labelled.values
    n, total, squares = min(labelled.state.n_pushed, len(keys)), 0.0, 0.0
    for i in range(n):
        total, squares = total + losses[i], squares + losses[i] * losses[i]
    # The deviation is that of all rows, so that a few lucky ones do not pass for the safest.
    deviation = np.sqrt(max(squares / n - (total / n) ** 2, 0.0))
    safest, lowest = ORDINARY, (total + deviation * np.sqrt(n)) / n
    for count in range(n - 1, MIN_SUPPORT - 1, -1):
        total -= losses[count]
        if count % 4 == 0 and keys[count - 1] < keys[count]:
            bound = (total + deviation * np.sqrt(count)) / count
            if bound < lowest:
                safest, lowest = keys[count - 1], bound
    return min(safest, keys[n - 1])
