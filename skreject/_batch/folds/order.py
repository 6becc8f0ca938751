"""Whether the order of the training rows carries information that their features do not."""

import numpy as np

from skreject._batch.columns.scaling import squash
from skreject._batch.folds.splits import order_correlation
from skreject._batch.learners.learner import TrainingSet
from skreject._batch.tools.components import output_axes
from skreject._batch.trees.boosting import Booster

LATEST_ROWS = 5000
# A few coarse trees. A strong model would use a date to follow the series from row to row, and so
# remove from its errors the very dependence that makes shuffled folds too easy.
PROBE = {"learning_rate": 0.3, "num_leaves": 16, "min_data_in_leaf": 5}
ROUNDS = 20


def probe_order(data: TrainingSet) -> float:
    """The correlation between consecutive rows' errors, or 0 if the order does not matter."""
    rows = np.argsort(data.distinct.source)[-LATEST_ROWS:]
    x, y = data.rows(rows).compact, squash(data.y[rows])
    booster = Booster(x, data.scaler.categorical, np.ones(len(rows)), 0, **PROBE)
    everything = [(np.arange(len(rows)), None)]
    errors = [
        target - booster.fit(target, everything, ROUNDS).forest.predict(x)[:, 0]
        for target in (y @ output_axes(y)).T
    ]
    position, cluster = data.distinct.source[rows], data.folds.cluster[rows]
    return order_correlation(np.transpose(errors), data.labels[rows], position, cluster)
