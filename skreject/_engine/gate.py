"""The last stage: a threshold on the rejector's risk, moved online to meet the targets."""

from typing import Any, NamedTuple

import numpy as np

from skreject._curve import MIN_SUPPORT
from skreject._data import Floats
from skreject._engine.jit import Arrays, Compiled, Events, entry, kernel, record
from skreject._engine.ledger import COLD, SOUND, Rows, mean_square
from skreject._engine.ranks import KEY, VALUE, push

# Everything is refused until the rejector has seen this many errors.
WARM_UP = 15

# Ordinary risks stay within ±ORDINARY. Strange rows lie above, and rows with a fault on top.
ORDINARY = 1000.0
HIGHEST = 2000.0

# The threshold is a rank among the latest LONG risks, which each row of debt moves by GAIN.
LONG = 2000
GAIN = 0.002
# Over any SPAN rows, refusals stay within SLACK of the target, which counts as missed at the share
# MISSED. Over the whole stream they stay within DRIFT of its length, or LEAST_DEBT if that is more.
SPAN = 2000
SLACK = 92.0
MISSED = 0.05
DRIFT = 0.01
LEAST_DEBT = 25.0
MOST_DEBT = 200.0
# Once the ranks are well filled, a row whose risk is 1 to 3 over the usual threshold may take the
# debt to LOAN, or to 1.4 times its limit: the first rows after a change hold most of the loss.
LOAN = 85.0
# The threshold is bounded by ranks among the latest SHORT risks, so that the room left to those
# limits, less a reserve for the worst rows, lasts at least BRAKE rows.
SHORT = 200
RESERVE = 12.0
BRAKE = 50.0

# For max_rmse, losses are counted in units of its square. One row counts for at most WORST, and
# the excess of the answered rows so far is paid back over about REPAY labels.
WORST = 200.0
LABELS = 1000
REPAY = 1000.0
REVIEW = 8

# With smoothing, a decision stands until the risk is this many of its mean deviations past the
# threshold, and the limits on the rate give way to it by LEAN half-lives.
BAND = 0.5
LEAN = 0.5

STATE = record(
    "n_decided n_ranked n_errors refusing",
    "debt surplus steady swing excess rmse_threshold recent_loss recent_square recent_answers",
)


class Targets(NamedTuple):
    """What the user asks for, with NaN for None."""

    abstention: float
    mse: float
    smoothing: float


class History(NamedTuple):
    """The recent past of the decisions."""

    state: Any
    risks: Floats
    latest: Floats
    losses: Floats  # by risk, for the labelled rows
    owed: Floats  # each of the latest decisions, less the share that was to be refused


class Gate(Compiled):
    """Turns risks into margins."""

    def __init__(self) -> None:
        state = np.zeros(1, STATE)
        state["rmse_threshold"] = ORDINARY
        ranks = np.zeros((2, LONG)), np.zeros((2, SHORT)), np.zeros((3, LABELS))
        self.history = (state, *ranks, np.zeros(SPAN))

    def run(self, rows: Arrays, events: Events, live: bool, targets: tuple[float, ...]) -> None:
        """Decide and take note of losses, in the order of the events."""
        _run(rows, self.history, targets, events, live)

    def targets_met(self, targets: Targets) -> bool:
        """Whether the latest rows meet the rate, and the RMSE within a standard error."""
        state = History(*self.history).state[0]
        if state["surplus"] >= MISSED * SPAN + LEAN * targets.smoothing - 1:
            return False
        if np.isnan(targets.mse):
            return bool(state["n_decided"] or not targets.abstention > 0)
        share = state["recent_answers"]
        if share * LABELS < MIN_SUPPORT / 2:
            return False
        mean = state["recent_loss"] / share
        variance = max(state["recent_square"] / share - mean**2, 0.0)
        return bool(mean - np.sqrt(variance / (share * LABELS)) <= (1 + MISSED) ** 2)


@kernel
def _quantile(ranks: Floats, n_pushed: int, share: float) -> float:
    """The risk over which lies this share of new rows, if they resemble the ranked ones."""
    n = min(n_pushed, ranks.shape[1])
    rank = int(np.ceil((n + 1) * (1 - share) - 1e-6)) - 1
    return ranks[KEY, min(max(rank, 0), n - 1)]


@kernel
def _allowed_debt(state: Any) -> float:
    return min(max(LEAST_DEBT, DRIFT * state.n_decided), MOST_DEBT)


@kernel
def _rate_threshold(history: History, targets: Targets, risk: float) -> float:
    state, share, n = history.state[0], targets.abstention, history.state[0].n_ranked
    if n == 0:
        return risk
    # With smoothing, the books lean toward the decision that stands.
    lean = LEAN * targets.smoothing * (-1 if state.refusing else 1)
    allowed, debt, surplus = _allowed_debt(state), state.debt + lean, state.surplus + lean
    stark = (risk - _quantile(history.risks, n, share) - 1) / 2
    loan = (
        (max(LOAN, 1.4 * allowed) - allowed) * min(max(stark, 0.0), 1.0) if n >= LONG // 2 else 0.0
    )
    # How many rows may yet be refused beyond the share, and how many answered.
    above = min(SLACK - surplus, allowed + loan - debt)
    below = min(SLACK + surplus, allowed + debt)

    # A long memory spends the refusals on the hard stretches.
    threshold = _quantile(history.risks, n, share - GAIN * debt)
    # Near a limit the share has to hold within the present stretch, so its own ranks take over.
    most = share + (above - RESERVE) / BRAKE if above > RESERVE else share * above / RESERVE
    least = (
        share - (below - RESERVE) / BRAKE if below > RESERVE else 1 - (1 - share) * below / RESERVE
    )
    if most < 1:
        threshold = max(threshold, _quantile(history.latest, n, most))
    if least > 0 and above > RESERVE:
        threshold = min(threshold, _quantile(history.latest, n, least))
    if above <= 0:
        return max(threshold, risk)
    if below <= 0 and risk < threshold:
        # Lower than any recent risk, and still one of the rows that have to go.
        return risk - 1e-9 * (abs(risk) + threshold - risk)
    return threshold


@kernel
def _review_rmse(history: History, targets: Targets) -> None:
    """Answer as many of the latest labelled rows as meet max_rmse, and pay back the excess."""
    state = history.state[0]
    n = min(state.n_errors, LABELS)
    keys, losses = history.losses[KEY], history.losses[VALUE]
    budget = -state.excess * n / REPAY
    total = squares = 0.0
    reached, safest, lowest = -1, n - 1, np.inf
    for i in range(n):
        loss = min(losses[i] / targets.mse, WORST)
        total += loss
        squares += loss * loss
        count = i + 1
        if count >= min(MIN_SUPPORT, n) and (count == n or keys[i] < keys[count]):
            if total - count <= budget:
                reached = i
            # One standard error on top, so that a few lucky rows do not pass for the safest.
            bound = (total + np.sqrt(max(squares - total * total / count, 0.0))) / count
            if bound < lowest:
                safest, lowest = i, bound
    if reached == n - 1:
        state.rmse_threshold = ORDINARY
    elif reached >= 0:
        state.rmse_threshold = keys[reached]
    else:
        state.rmse_threshold = keys[safest] if np.isnan(targets.abstention) else -ORDINARY


@kernel
def _decide(history: History, targets: Targets, row: Any, live: bool) -> None:
    state = history.state[0]
    ready = state.n_errors >= WARM_UP and row.fault != COLD
    ordinary = row.fault == SOUND and abs(row.risk) < np.inf
    raw = min(max(row.risk, -ORDINARY), ORDINARY) if ordinary else 0.0
    rate = 1.0
    # The lowest risk stands for "no error yet". It has no unit, and must not enter the averages.
    known = min(raw, state.steady) > -ORDINARY
    if targets.smoothing > 0 and known:
        rate = max(1 - 0.5 ** (1 / targets.smoothing), 1 / (state.n_ranked + 1))
    risk = row.steady = raw if rate == 1 else state.steady + rate * (raw - state.steady)
    # The band moves the risk, not the threshold, so that the limits on the rate still bind.
    band = BAND * state.swing * np.sqrt(rate * (1 - rate))
    held = risk + (band if state.refusing else -band)

    if np.isnan(targets.abstention):
        threshold = row.limit if np.isnan(targets.mse) else state.rmse_threshold
    else:
        threshold = _rate_threshold(history, targets, held)
        if not np.isnan(targets.mse):
            threshold = max(threshold, state.rmse_threshold)
    if not (ready and ordinary):
        threshold, held = 0.0, HIGHEST
    elif row.strangeness > 0:
        threshold = 0.0
        held = HIGHEST - (HIGHEST - ORDINARY) / (2 + np.log1p(row.strangeness))
    if targets.abstention == 0:
        threshold = HIGHEST
    row.margin = threshold - held
    if not ordinary:
        row.steady = np.nan

    if live and ordinary:
        if state.n_ranked and known:
            state.swing += (abs(raw - state.steady) - state.swing) / min(state.n_ranked, LABELS)
        state.steady = risk
        push(history.risks, state.n_ranked, risk, 0.0)
        push(history.latest, state.n_ranked, risk, 0.0)
        state.n_ranked += 1
    if live and ready:
        refused = row.margin < 0
        if held <= ORDINARY:
            state.refusing = refused
        owed = 0.0 if np.isnan(targets.abstention) else refused - targets.abstention
        _account(history, targets, owed, held > ORDINARY)


@kernel
def _account(history: History, targets: Targets, owed: float, forced: bool) -> None:
    state = history.state[0]
    # What no threshold could prevent is written off, so that an outage or a run of ties is not
    # paid for long after.
    most = _allowed_debt(state) + LEAN * targets.smoothing
    if not (forced and state.debt >= most + 2 * RESERVE):
        state.debt = max(state.debt + owed, -1.1 * most)
    if state.surplus >= MISSED * SPAN + LEAN * targets.smoothing:
        owed = min(owed, 0.0)
    at = state.n_decided % SPAN
    state.surplus += owed - history.owed[at]
    history.owed[at] = owed
    state.n_decided += 1
    if at == SPAN - 1:
        state.surplus = history.owed.sum()


@kernel
def _take_note(history: History, targets: Targets, row: Any, loss: float) -> None:
    state = history.state[0]
    push(history.losses, state.n_errors, row.steady, loss)
    state.n_errors += 1
    if np.isnan(targets.mse):
        return
    answered = row.margin >= 0
    counted = min(loss / targets.mse, WORST) if answered else 0.0
    state.recent_loss += (counted - state.recent_loss) / LABELS
    state.recent_square += (counted**2 - state.recent_square) / LABELS
    state.recent_answers += (answered - state.recent_answers) / LABELS
    state.excess = min(max(state.excess + counted - answered, -REPAY / 4), REPAY / 2)
    if state.n_errors % REVIEW == 0:
        _review_rmse(history, targets)


@entry
def _run(table: Arrays, past: Arrays, asked: Arrays, events: Events, live: bool) -> None:
    rows, history, targets = Rows(*table), History(*past), Targets(*asked)
    for event in events:
        if event >= 0:
            _decide(history, targets, rows.info[event], live)
        elif not np.isnan(rows.info[~event].steady):
            loss = mean_square(rows.y[~event], rows.prediction[~event])
            _take_note(history, targets, rows.info[~event], loss)
