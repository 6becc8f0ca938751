"""Which rows are held out together, so that a held-out row is as hard as a new one."""

from collections.abc import Collection, Iterable
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import ShuffleSplit, check_cv

from skreject._batch.folds.distinct import DistinctRows
from skreject._batch.tools.arrays import Indices, deal, renumber
from skreject._data import Floats
from skreject._params import raise_invalid

N_FOLDS = 5
# Rows in time order are held out in this many contiguous blocks.
N_BLOCKS = 20
# The order matters from this correlation between consecutive errors. Real series had 0.25 or
# more, and files that were merely sorted 0.15 or less.
ORDER_CORRELATION = 0.2
# By chance alone, one table in 4,000 reaches so many standard errors.
ORDER_SIGNIFICANCE = 3.5


class Folds(NamedTuple):
    """Splits of the distinct rows. No row is tested twice."""

    splits: list[tuple[Indices, Indices]]
    # Rows of one cluster, such as copies or a group, err alike. None may help to predict another.
    cluster: Indices
    strategy: str
    reason: str

    @property
    def fold(self) -> Indices:
        """The split that tests each row, or −1."""
        fold = np.full(len(self.cluster), -1)
        for k, (_, test) in enumerate(self.splits):
            fold[test] = k
        return fold

    @property
    def leave_rows_unused(self) -> bool:
        """Whether some split neither trains on a row nor tests it, as TimeSeriesSplit's do."""
        return any(len(train) + len(test) < len(self.cluster) for train, test in self.splits)

    def completed(self) -> "Folds":
        """The same test rows, with all other rows for training."""
        fold = self.fold
        splits = [(np.flatnonzero(fold != k), test) for k, (_, test) in enumerate(self.splits)]
        return self._replace(splits=splits)


def check_splitter(cv: Any) -> None:
    """Require a number of folds, a splitter, or an iterable of splits."""
    counts = isinstance(cv, Integral) and int(cv) >= 2
    listed = isinstance(cv, Iterable) and not (
        isinstance(cv, Collection) and any(isinstance(split, Number | str) for split in cv)
    )
    if isinstance(cv, str) or not (counts or hasattr(cv, "split") or listed):
        allowed = "an integer from 2, a splitter, or an iterable of (train, test) indices"
        raise_invalid("cv", allowed, cv)


def shuffled_folds(cluster: Indices, n_folds: int, rng: np.random.Generator, n_rows: int) -> Folds:
    """Deal the sets of copies at random. `n_rows` is the number of rows as given."""
    reason = "The order of the rows says nothing about their errors, so they were shuffled."
    if n_copies := n_rows - cluster.max() - 1:
        reason += f" Copies and near copies ({n_copies:,}) were held out with their originals."
    return Folds(_splits(deal(rng, cluster, n_folds)), cluster, "shuffled", reason)


def group_folds(groups: Indices, n_folds: int, rng: np.random.Generator) -> Folds:
    """Deal whole groups at random."""
    reason = "groups were given, so whole groups were held out."
    return Folds(_splits(deal(rng, groups, n_folds)), renumber(groups), "groups", reason)


def block_folds(cluster: Indices, position: Indices, n_folds: int, correlation: float) -> Folds:
    """Cut the rows into contiguous blocks, and give those to the folds in turn."""
    start = np.full(cluster.max() + 1, position.max())
    np.minimum.at(start, cluster, position)
    rank = np.searchsorted(np.sort(start[cluster]), start[cluster])
    block = np.unique(rank * max(N_BLOCKS, n_folds) // len(rank), return_inverse=True)[1]
    reason = (
        f"The errors of consecutive rows had a rank correlation of {correlation:.2f}, so the rows "
        f"were taken to be in time order and held out in {block.max() + 1} contiguous blocks."
    )
    return Folds(_splits(block % n_folds), block, "blocks", reason)


def given_folds(
    cv: Any, X: Any, y: Floats, groups: Indices | None, kept: Indices, rows: DistinctRows
) -> Folds:
    """The user's splits of the rows as given, of which those `kept` have weight.

    A row's exact copies go where it goes.
    """
    n_rows = len(rows.source)
    place = np.full(len(y), -1)
    place[kept[rows.source]] = np.arange(n_rows)
    cluster = np.arange(n_rows) if groups is None else renumber(groups[kept[rows.source]])
    splits, tested = [], np.zeros(n_rows, bool)
    for k, split in enumerate(check_cv(cv).split(X, y, groups)):
        train, test = (np.setdiff1d(place[side], -1) for side in split)
        if np.isin(cluster[test], cluster[train]).any():
            raise ValueError(
                f"cv must keep each {'row' if groups is None else 'group'} on one side of a split; "
                f"split {k} of {type(cv).__name__} does not."
            )
        if train.size and (test := test[~tested[test]]).size:
            splits.append((train, test))
            tested[test] = True
    if not splits:
        raise_invalid("cv", "a splitter that gives a split with training and test rows", cv)
    folds = Folds(splits, cluster, "given", f"cv was given, as a {type(cv).__name__}.")
    if groups is not None or isinstance(cv, ShuffleSplit) or getattr(cv, "shuffle", False):
        return folds
    # A run of consecutive rows in one fold is a stretch of time, or a group that cv knows of.
    order = np.argsort(rows.source)
    block = np.arange(n_rows) * N_BLOCKS // n_rows
    cluster[order] = np.append(
        0, np.cumsum((np.diff(folds.fold[order]) != 0) | (np.diff(block) != 0))
    )
    return folds


def _splits(fold: Indices) -> list[tuple[Indices, Indices]]:
    # A single cluster has to serve on both sides.
    return [
        (np.flatnonzero((fold != k) | (fold.max() == 0)), np.flatnonzero(fold == k))
        for k in range(fold.max() + 1)
    ]


def order_correlation(errors: Floats, y: Floats, position: Indices, cluster: Indices) -> float:
    """The lag-1 rank correlation of held-out errors if it shows that the order matters, else 0.

    `errors` and `y` have a column per output. Each cluster counts once, at its first `position`.
    """
    order = np.argsort(position)
    order = order[np.sort(np.unique(cluster[order], return_index=True)[1])]
    steps = np.diff(y[order], axis=0)
    # A file that is sorted by its label has correlated errors, but its order is not that of time.
    if ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).any():
        return 0.0
    ranks = rankdata(errors[order], axis=0) - (len(order) + 1) / 2
    each = np.sum(ranks[1:] * ranks[:-1], axis=0) / np.maximum(np.sum(ranks**2, axis=0), 1)
    needed = max(ORDER_CORRELATION, ORDER_SIGNIFICANCE / np.sqrt(len(order)))
    return float(each.max()) if each.max() >= needed else 0.0
