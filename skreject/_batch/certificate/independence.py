"""What makes calibration rows less than independent and new: copies, order, and fitted steps."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import TargetEncoder

from skreject._batch.columns.encoding import Encoder
from skreject._batch.columns.scaling import Scaler
from skreject._batch.folds.copies import link_copies
from skreject._batch.folds.distinct import merge_rows
from skreject._batch.folds.splits import ORDER_CORRELATION, order_correlation
from skreject._batch.tools.arrays import Indices, renumber
from skreject._columns import TIME
from skreject._data import Floats

# A table that joins a few sorted parts steps the other way for under this share of its steps.
TURNS = 0.05
# The parts of scikit-learn whose transformers ignore labels, but for TargetEncoder.
UNSUPERVISED = tuple(
    f"sklearn.{name}"
    for name in (
        *("cluster", "compose", "decomposition", "feature_extraction", "impute"),
        *("kernel_approximation", "pipeline", "preprocessing", "random_projection"),
        "feature_selection._variance_threshold",
    )
)


class Layout(NamedTuple):
    """How the rows of a table belong together. Nothing here depends on a model."""

    cluster: Indices  # each row's group, or else its set of copies and near copies
    counted: Indices  # the distinct rows of each group, or else one row of each set
    sort_key: Floats | None  # a column by which the table is sorted, unless that is time

    @classmethod
    def of(cls, X: Any, y: Floats, groups: Indices | None) -> Self:
        """Read a checked table. `y` has two axes."""
        encoder, features = Encoder.fit(X, strict=False)
        distinct = merge_rows(features, y, np.ones(len(y)), groups)
        source = np.sort(distinct.source)
        key = _sort_key(encoder, features, y, source)
        if groups is not None:
            return cls(renumber(groups), source, key)
        scaler = Scaler.fit(encoder, features, distinct.source, distinct.weight)
        cluster = renumber(link_copies(scaler, features, y, distinct)[distinct.inverse])
        # In a sorted table, the first row of each set would be no fair draw from it.
        source = np.random.default_rng(0).permutation(source)
        return cls(cluster, np.sort(source[np.unique(cluster[source], return_index=True)[1]]), key)

    def is_ordered(self, rows: Indices, errors: Floats, y: Floats, *, suspected: bool) -> bool:
        """Whether consecutive clusters err alike, and not merely because the table is sorted.

        `errors` are standardised. They and `y` are those of the `rows`, which are in order.
        `suspected` says that the errors of the table's other rows were correlated.
        """
        cluster = renumber(self.cluster[rows])
        first = np.unique(cluster, return_index=True)[1]
        # Misses can come in spells even where the errors' signs do not.
        columns = np.hstack([errors, np.abs(errors)]).T
        ranks = rankdata(
            [np.bincount(cluster, c) / np.bincount(cluster) for c in columns], axis=1
        ).T
        if self.sort_key is not None:
            before = ranks.var(axis=0)
            ranks = _without_trend(ranks, self.sort_key[rows[first]])
            # A trend correlates neighbours by about its share of the variance.
            suspected &= bool((ranks.var(axis=0) >= (1 - ORDER_CORRELATION / 2) * before).all())
        return suspected or bool(order_correlation(ranks, y[first], first, cluster[first]))


def _sort_key(encoder: Encoder, features: Floats, y: Floats, rows: Indices) -> Floats | None:
    """The first column or label that the `rows` are sorted by. A count of the rows is none."""
    keys, dates = [], encoder.features_of(TIME)
    for j, column in [*((j, features[:, j]) for j in encoder.first), *((-1, c) for c in y.T)]:
        values = column[rows][~np.isnan(column[rows])]
        steps = np.diff(values)
        rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if min(rises, falls) >= TURNS * max(rises, falls):
            continue
        if j in dates:
            return None
        step = np.median(steps)
        if not (step and step % 1 == 0 and np.mean(steps == step) > 0.5):
            keys.append(np.nan_to_num(column, nan=values.max()))
    return keys[0] if keys else None


def _without_trend(errors: Floats, key: Floats) -> Floats:
    """Take out a linear spline in `key`: a model's bias along it joins the errors of neighbours."""
    rank = rankdata(key)
    # So few knots leave the dependence between rows that are near in time.
    knots = np.unique(np.quantile(rank, np.linspace(0, 1, 2 + int(len(key) ** 0.5 / 2))))
    basis = np.transpose([np.interp(rank, knots, one) for one in np.eye(len(knots))])
    return errors - basis @ np.linalg.lstsq(basis, errors, rcond=None)[0]


def may_read_labels(step: Any) -> bool:
    """Whether a pipeline's step may have learned from the labels of the pipeline's fit."""
    if isinstance(step, FrozenEstimator):
        return False
    parts = [step, *(step.get_params().values() if hasattr(step, "get_params") else ())]
    return any(
        isinstance(part, TargetEncoder) or not type(part).__module__.startswith(UNSUPERVISED)
        for part in parts
        if hasattr(part, "fit")
    )
