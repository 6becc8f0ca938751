"""Stacking: ridge regression of the first guess's error on the experts' proposals.

An expert that leans on the latest label is worth less the older that label is. So there is one
regression for each group of ages, and such experts fall silent on shuffled rows and when labels
stop. Group 0 has only the experts that need no recent label, and stands in for a group that is new.
"""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.compiler import Cube, Integers, Matrix, kernel
from skreject._online.engine.compiled.structs import Struct
from skreject._online.engine.compiled.vectors import clip, dot
from skreject._online.engine.regressors.protocol import state_prediction
from skreject._online.engine.regressors.stack.experts import (
    LAGGED_LINE,
    LARGEST_CORRECTION,
    N_EXPERTS,
    N_WITHOUT_LAGS,
    NETWORK,
    SLOPE,
)
from skreject._online.engine.regressors.stack.ridge import factorise, solve
from skreject._online.engine.rows import PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor

# The weights forget over this many labels, and the penalty on them counts as this many.
HORIZON = 500
PENALTY = 2.0
# A group is used once it has had this many labels, and is solved anew after each few.
MIN_LABELS = 16
SOLVE_EVERY = 8
# The network takes over where the nearest neighbour is this many mean squared distances away.
FAR = 10.0


class Combiner(Struct):
    """Each age group's moments, number of labels, and weights."""

    moments: Cube  # a row for each expert, and one for the error
    counts: Integers
    weights: Cube
    work_factor: Matrix

    def __init__(self, n_groups: int) -> None:
        self.moments = np.zeros((n_groups, N_EXPERTS + 1, N_EXPERTS))
        self.counts, self.weights = np.zeros(n_groups, np.int64), np.zeros((n_groups, 1, N_EXPERTS))
        self.work_factor = np.zeros((N_EXPERTS + 1, N_EXPERTS))


@kernel
def _age_group(age: int, n_groups: int) -> int:
    """1 for ages up to 2, 2 for those up to 4, and so on."""
    group = 1
    while 1 << group < age:
        group += 1
    return min(group, n_groups - 1)


def combine(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Predict the guess plus the weighted proposals."""
    row, combiner, prediction = rows.info[slot], model.combiner, model.work_outputs
    if not row.n_neighbors:
        return
    group = _age_group(row.age, len(combiner.counts))
    if combiner.counts[group] < MIN_LABELS:
        group = 0
    # The weights say nothing of rows far from the window. The network remembers more.
    far = (group > 0) / (1 + (FAR * model.state.mean_distance / (row.nearest + 1e-300)) ** 2)
    for j in range(len(prediction)):
        proposal, hints, recent = rows.proposals[slot, j], rows.hints[slot, j], model.outputs[j]
        bound = LARGEST_CORRECTION * rows.outputs[slot, j].label_width
        stacked = dot(combiner.weights[group, 0], proposal)
        correction = clip(stacked + far * (proposal[NETWORK] - stacked), -bound, bound)
        prediction[j] = hints.guess + correction
        hints.correction = correction**2
        hints.disagreement = (proposal[LAGGED_LINE if group else SLOPE] - correction) ** 2
        hints.stale_loss = recent.loss_without_lags - recent.mean_loss
    state_prediction(rows, slot, prediction)


def learn(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Add a row to the regression of group 0, and to that of its own age."""
    row, combiner, m = rows.info[slot], model.combiner, rows.y.shape[1]
    if not row.trains_regressor:
        return
    own_group = _age_group(row.age, len(combiner.counts))
    for group, n in ((0, N_WITHOUT_LAGS), (own_group, N_EXPERTS)):
        moments = combiner.moments[group]
        for j in range(m):
            proposal, label = rows.proposals[slot, j], rows.clipped_y[slot, j]
            error, loss = label - rows.hints[slot, j].guess, (label - rows.prediction[slot, j]) ** 2
            # Cauchy's weight keeps the hard rows, which get refused, from setting the fit. It also
            # frees the outputs of their units.
            weight = 2 / (m * (model.outputs[j].loss_scale + loss))
            keep = 1.0 if j else 1 - 1 / HORIZON
            for a in range(n):
                weighted = weight * proposal[a]
                for b in range(a + 1):
                    moments[a, b] = keep * moments[a, b] + weighted * proposal[b]
                moments[N_EXPERTS, a] = keep * moments[N_EXPERTS, a] + weighted * error
        combiner.counts[group] += 1
        if combiner.counts[group] % SOLVE_EVERY == 0:
            factorise(moments, 1e-9, PENALTY, combiner.work_factor)
            solve(combiner.work_factor, N_EXPERTS, combiner.weights[group])
