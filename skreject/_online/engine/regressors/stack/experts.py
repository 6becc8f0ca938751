"""The experts, each of which proposes a correction of the first guess."""

from typing import TYPE_CHECKING

from skreject._online.engine.compiled.structs import Record
from skreject._online.engine.compiled.vectors import clip, dot
from skreject._online.engine.rows import PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor

# Those that need no recent label come first.
SLOPE = 0  # the slope on the features, from the neighbours' centre to the row
NEAREST = 1  # the nearest neighbour alone
N_WITHOUT_LAGS = 2
LAGGED_LINE = 2  # the linear model on all inputs
LAGGED_SLOPE = 3  # its slope from the neighbours' centre to the row
STEP = 4  # the latest label, less the neighbours' own latest labels
LAST_ERROR = 5
MEAN_ERROR = 6
RECENT_GUESS = 7  # the guess from the latest rows alone
NETWORK = 8  # the linear model, corrected by the network
N_EXPERTS = 9

# Each output's latest label and its change are inputs.
N_LAGS = 2
MEAN_ERROR_RATE = 0.1
# A line extrapolates without end, so a correction is at most this many widths of the labels' range.
LARGEST_CORRECTION = 2.0


class Recent(Record):
    """The recent past of one output."""

    label: float
    change: float
    last_error: float
    mean_error: float
    mean_loss: float
    loss_scale: float  # the same, with a floor
    loss_without_lags: float  # the mean loss of the experts that need no recent label


def add_lags(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Put the latest labels and their changes in the row's sample."""
    d, m = rows.x.shape[1], rows.y.shape[1]
    for j in range(m):
        recent = model.outputs[j]
        rows.sample[slot, d + j], rows.sample[slot, d + m + j] = recent.label, recent.change


def propose(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Fill in each output's proposals. The network has put in its own part."""
    if not rows.info[slot].n_neighbors:
        return
    sample, local, linear = rows.sample[slot], model.work_local, model.linear
    d, m, centre = rows.x.shape[1], rows.y.shape[1], linear.centre
    from_local, from_centre, p = model.work_inputs[0], model.work_inputs[1], len(sample) - m
    for i in range(p):
        from_local[i], from_centre[i] = sample[i] - local[i], sample[i] - centre[i]
    for j in range(m):
        proposal, recent, guess = rows.proposals[slot, j], model.outputs[j], local[p + j]
        slopes = linear.lagged_slopes[j]
        line = dot(slopes, from_centre) + (centre[p + j] - guess if linear.state.n_rows else 0.0)
        proposal[SLOPE] = dot(linear.slopes[j], from_local)
        proposal[NEAREST] = model.samples[rows.neighbors[slot, 0], p + j] - guess
        proposal[LAGGED_LINE] = line
        proposal[LAGGED_SLOPE] = dot(slopes, from_local)
        proposal[STEP] = from_local[d + j]
        proposal[LAST_ERROR] = recent.last_error
        proposal[MEAN_ERROR] = recent.mean_error
        proposal[RECENT_GUESS] = rows.hints[slot, j].recent_guess - guess
        proposal[NETWORK] += line
        bound = LARGEST_CORRECTION * rows.outputs[slot, j].label_width
        for e in range(len(proposal)):
            proposal[e] = clip(proposal[e], -bound, bound)


def learn_lags(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Take a label for the latest, unless a newer row has had one."""
    row, state = rows.info[slot], model.state
    first = state.n_stored - state.n_forgotten <= 1
    if row.label_outlier or (row.clock < state.latest_clock and not first):
        return
    state.latest_clock = row.clock
    for j in range(rows.y.shape[1]):
        recent, label = model.outputs[j], rows.clipped_y[slot, j]
        recent.change, recent.label = 0.0 if first else label - recent.label, label
        recent.last_error = label - rows.prediction[slot, j] if row.trains_regressor else 0.0
        recent.mean_error += MEAN_ERROR_RATE * (recent.last_error - recent.mean_error)
