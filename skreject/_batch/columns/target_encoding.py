"""The mean label of each category, for columns with too many categories to tell apart singly."""

from typing import Annotated, Self

import numpy as np

from skreject._batch.columns.scaling import RARE, Rows, Scaler
from skreject._batch.tools.arrays import Indices, Mask, deal, snap
from skreject._batch.tools.components import output_axes
from skreject._data import Floats
from skreject._storage import stage

# A training row's statistic comes from the other parts of its fold's training rows.
N_PARTS = 5


@stage("batch.target_encoder")
class TargetEncoder:
    """Each fold has its own statistics, from its own training rows, and may use no others."""

    columns: Annotated[Indices, "_"]  # among the categories
    means: Annotated[Floats, "levels folds components"]

    @classmethod
    def fit(
        cls,
        scaler: Scaler,
        codes: Floats,
        y: Floats,
        weight: Floats,
        splits: list[tuple[Indices, Indices]],
        cluster: Indices,
    ) -> tuple[Self, Floats]:
        """Also give the training rows' statistics, none of which holds the row's own label."""
        columns = np.flatnonzero(np.diff([*scaler.offsets, len(scaler.rank)]) > RARE + 1)
        levels = codes[:, columns].astype(np.intp) + scaler.offsets[columns] + 1
        y = y @ output_axes(y) if columns.size else y[:, :0]
        means = np.zeros((len(scaler.rank), len(splits), y.shape[1]))
        statistics = np.zeros((*levels.shape, *means.shape[1:]))
        part = deal(np.random.default_rng(0), cluster, N_PARTS)
        for c, k, j in np.ndindex(statistics.shape[1:]):
            level, train = levels[:, c], splits[k][0]
            cell = part[train] * len(means) + level[train]
            centred = y[train, j] - np.average(y[train, j], weights=weight[train] + 1e-30)
            counts, sums = (
                np.bincount(cell, values, N_PARTS * len(means)).reshape(N_PARTS, -1)
                for values in (weight[train], weight[train] * centred)
            )
            count, total = counts.sum(axis=0), sums.sum(axis=0)
            prior = _prior_rows(count, total, float(weight[train] @ centred**2))
            means[:, k, j] += total / (count + prior)
            statistics[:, c, k, j] = means[level, k, j]
            statistics[train, c, k, j] = ((total - sums) / (count - counts + prior)).take(cell)
        return cls(columns, snap(means)), snap(statistics.reshape(len(y), -1))

    def encode(self, rows: Rows) -> Floats:
        """The statistics of new rows. An unknown category gets the overall mean."""
        return self.means[rows.levels[:, self.columns]].reshape(len(rows), -1)

    def usable(self, n_before: int) -> Mask:
        """(folds, inputs): what each fold may read, if the statistics follow other inputs."""
        _, n_folds, n_components = self.means.shape
        own = np.tile(np.eye(n_folds, dtype=bool).repeat(n_components, axis=1), len(self.columns))
        return np.hstack([np.ones((n_folds, n_before), bool), own])


def _prior_rows(count: Floats, total: Floats, squares: float) -> float:
    """The variance within categories over that between them, by the method of moments."""
    seen = count > 0
    between = np.sum(total[seen] ** 2 / count[seen])
    within = (squares - between) / max(count.sum() - seen.sum(), 1)
    excess = (between - seen.sum() * within) / max(count.sum(), 1)
    return float(np.clip(within / excess, 1, 1000)) if excess > 0 else 1000.0
