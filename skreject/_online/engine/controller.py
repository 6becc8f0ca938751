"""A threshold on the risk, moved online to meet the targets.

**The rate.** The debt D is the number of refusals beyond the share s. Let u be D over its bound,
which is MAX_DEBT above zero and MAX_SURPLUS below. The threshold is the quantile of recent risks
that refuses the share s·(1 − u²) if D > 0, and s + (1 − s)·u² otherwise. It is taken among the
latest LONG risks, so that hard stretches get the refusals, and with weight u⁴ among the latest
SHORT, so that the debt turns back inside such a stretch. At one bound nothing is refused, and at
the other all is. So any run of rows is within the sum of the bounds, and two rows, of its share,
but for forced refusals and ties.

**The error.** E is the sum of loss / target − 1 over the answered rows whose label has come. A row
is answered if its expected loss is at most target·exp(−GAIN·E). While E stays within its bounds,
the first n answers have a mean loss of at most target·(1 + MOST_EXCESS / (GAIN·n)). For a miss
rate, the loss is the miss, and the odds of one take the place of the expected loss.

A target may be out of reach. So the threshold stays above the one that gave the lowest loss on
recent labels, and nothing is refused while the rows beyond it have been little worse than the rest.
"""

from typing import Any

import numpy as np

from skreject._curve import MIN_SUPPORT
from skreject._online.engine.compiler import Matrix, Vector, kernel
from skreject._online.engine.ranks import Ranks, push, upper_quantile
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import clip, fill

# Ordinary risks stay within ±ORDINARY. Strange rows lie above, and rows with a fault on top.
ORDINARY = 1000.0
TOP = 2000.0

# Together these hold any 2,000 rows within five points. Most is room for the rows after a change.
MAX_DEBT = 65.0
MAX_SURPLUS = 25.0
LONG = 2000
SHORT = 200

# A lower gain refuses fewer rows, and takes longer to repay an excess.
GAIN = 1 / 400
# The bounds of GAIN·E. An easy stretch earns credit for long, and a hard one is soon forgiven.
MOST_CREDIT = 6.0
MOST_EXCESS = 1.5
# The lowest useful threshold is found anew after this many labels.
REVIEW = 16
# Refusing helps if the refused rows' loss is this many times the others'. Rare surprises decide
# that, so it is judged over many labels.
USEFUL_RATIO = 1.5
USEFUL_HORIZON = 10_000

# With smoothing, a decision stands until the risk is this many mean deviations past the threshold.
HYSTERESIS = 0.5


class ThresholdController(Struct):
    """Turns risks into margins. Its targets are NaN where the user gave none."""

    share: float
    log_target: float  # of the error, on the scale of the expected loss
    smoothing: float
    ranked_by_loss: int  # whether the risk is on that scale too
    refusing: int
    debt: float
    excess: Vector  # one for each limit on the error
    safest: float
    recent: Matrix  # the fading sums of losses and of rows, beyond and within the error's threshold
    needed: float  # the recent share of rows whose expected loss was too high
    smoothed: float
    swing: float
    long: Ranks
    short: Ranks
    labelled: Ranks  # the loss over its target, by risk

    def __init__(self, n_limits: int) -> None:
        self.long, self.short, self.labelled = Ranks(LONG), Ranks(SHORT), Ranks(LONG, True)
        self.excess, self.safest = np.zeros(n_limits), -ORDINARY
        self.recent = np.zeros((2, 2))


@kernel
def _youth(controller: ThresholdController) -> float:
    """The bounds on the debt are this much tighter for a young stream, as its sampling error is."""
    return np.sqrt(clip(controller.long.n_pushed / LONG, 0.05, 1.0))


@kernel
def _rate_threshold(controller: ThresholdController, risk: float) -> float:
    if controller.long.n_pushed == 0:
        return risk
    # With smoothing, the debt leans toward the decision that stands.
    debt = controller.debt + controller.smoothing * (0.5 - controller.refusing)
    bound = _youth(controller) * (MAX_DEBT if debt > 0 else MAX_SURPLUS)
    share, u = controller.share, clip(debt / bound, -1.0, 1.0)
    pull = u * abs(u)
    share -= pull * (share if u > 0 else 1 - share)
    threshold = upper_quantile(controller.long, share)
    threshold += pull * pull * (upper_quantile(controller.short, share) - threshold)
    if u == 1:
        return max(threshold, risk)
    if u == -1 and risk < threshold:
        # Lower than any recent risk, and still one of the rows that have to go.
        return risk - 1e-9 * (abs(risk) + threshold - risk)
    return threshold


@kernel
def largest_excess(controller: ThresholdController) -> float:
    """The excess over the limit that is hardest to hold."""
    largest = controller.excess[0]
    for j in range(len(controller.excess)):
        largest = max(largest, controller.excess[j])
    return largest


@kernel
def _error_threshold(controller: ThresholdController, expected: float, live: int) -> float:
    threshold = controller.log_target - GAIN * largest_excess(controller)
    if not controller.ranked_by_loss:
        # A risk on another scale refuses as many rows as the expected loss would have.
        needed = controller.needed
        controller.needed += live * ((expected > threshold) - needed) / SHORT
        few = needed * SHORT < 0.5 or controller.short.n_pushed == 0
        threshold = ORDINARY if few else upper_quantile(controller.short, needed)
    return threshold


@kernel
def decide(
    controller: ThresholdController, row: Any, expected: float, sound: bool, warm: bool, live: int
) -> None:
    """Give a row its margin. `expected` is its expected loss on the scale of `log_target`."""
    ordinary = sound and abs(row.risk) < np.inf
    raw, rate = clip(row.risk, -ORDINARY, ORDINARY) if ordinary else 0.0, 1.0
    # The lowest risk stands for "no error yet". It has no unit, and must not enter the averages.
    known, n_ranked = min(raw, controller.smoothed) > -ORDINARY, controller.long.n_pushed
    if controller.smoothing > 0 and known:
        rate = max(1 - np.exp(-np.log(2.0) / controller.smoothing), 1 / (n_ranked + 1))
    risk = raw if rate == 1 else controller.smoothed + rate * (raw - controller.smoothed)
    # The band moves the risk, not the threshold, so that the limit on the debt still binds.
    band = HYSTERESIS * controller.swing * np.sqrt(rate * (1 - rate))
    held = risk + (band if controller.refusing else -band)

    threshold = row.limit
    if not np.isnan(controller.share):
        threshold = _rate_threshold(controller, held)
    if not np.isnan(controller.log_target):
        own = _error_threshold(controller, expected, live * ordinary)
        row.within_target, own = held <= own, max(own, controller.safest)
        threshold = own if np.isnan(controller.share) else max(threshold, own)
    if not (warm and ordinary):
        threshold, held = 0.0, TOP
    elif row.strangeness > 0:
        threshold, held = 0.0, TOP - (TOP - ORDINARY) / (2 + np.log(1 + row.strangeness))
    row.margin = (TOP if controller.share == 0 else threshold) - held
    row.smoothed_risk = risk if ordinary and row.strangeness == 0 else np.nan

    if live and not np.isnan(row.smoothed_risk):
        if n_ranked and known:
            change = abs(raw - controller.smoothed) - controller.swing
            controller.swing += change / min(n_ranked, LONG)
        controller.smoothed = risk
        controller.refusing = warm and row.margin < 0
        push(controller.long, risk, 0.0)
        push(controller.short, risk, 0.0)
    if live and warm and not np.isnan(controller.share):
        # What no threshold could prevent is written off, so an outage is not paid for long after.
        debt, youth = controller.debt + (row.margin < 0) - controller.share, _youth(controller)
        room = 1 + controller.smoothing / 2
        controller.debt = clip(debt, -youth * MAX_SURPLUS - room, youth * MAX_DEBT + room)


@kernel
def _safest_threshold(labelled: Ranks) -> float:
    """The threshold with the lowest upper bound on its mean loss, among the latest labels."""
    keys, losses = labelled.keys[: labelled.n_pushed], labelled.values
    n, total, squares = len(keys), 0.0, 0.0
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
    return min(safest, keys[-1])


@kernel
def add_losses(controller: ThresholdController, row: Any, ratios: Vector) -> None:
    """Take note of a labelled row's losses, each over its limit."""
    worst = 0.0
    for j in range(len(ratios)):
        worst = max(worst, min(ratios[j], 1e100))
        # The excess of a row that was answered against this target is written off.
        if row.margin >= 0 and (row.within_target or ratios[j] < 1):
            excess = controller.excess[j] + ratios[j] - 1
            controller.excess[j] = clip(excess, -MOST_CREDIT / GAIN, MOST_EXCESS / GAIN)
    sums = controller.recent[int(row.within_target != 0)]
    sums[0], sums[1] = sums[0] + worst, sums[1] + 1
    push(controller.labelled, row.smoothed_risk, worst)
    if controller.labelled.n_pushed % REVIEW == 0:
        beyond, within = controller.recent[0], controller.recent[1]
        useless = min(beyond[1], within[1]) > SHORT
        useless &= beyond[0] * within[1] < USEFUL_RATIO * within[0] * beyond[1]
        controller.safest = ORDINARY if useless else _safest_threshold(controller.labelled)
        for i in range(4):
            controller.recent[i // 2, i % 2] *= 1 - REVIEW / USEFUL_HORIZON


@kernel
def forget_losses(controller: ThresholdController) -> None:
    """Start the error's books anew, after the regressor has."""
    fill(controller.excess, 0.0)
    fill(controller.recent[0], 0.0)
    fill(controller.recent[1], 0.0)
    controller.labelled.n_pushed, controller.safest = 0, -ORDINARY
