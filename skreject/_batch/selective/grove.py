"""Random trees as plain arrays, so that a pickle does not depend on scikit-learn's insides."""

from typing import NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from skreject._batch.rows import Indices, chunks, deal
from skreject._data import Floats

N_PAIRS = 48
# Small enough for the rows' places in all trees to stay in the cache.
CHUNK_ROWS = 256
# The rows that have reached a leaf are set aside after every so many levels.
STRIDE = 4


class Grove(NamedTuple):
    """The nodes of several trees, end to end."""

    roots: Indices
    feature: Indices
    threshold: Floats
    children: Indices  # (n_nodes, 2); a leaf leads to itself
    means: Floats  # per leaf, the mean of each target; from the third on, its log

    @classmethod
    def join(cls, groves: list["Grove"]) -> Self:
        """Several groves as one."""
        starts = np.cumsum([0, *(len(grove.means) for grove in groves[:-1])])
        moved = [
            grove._replace(roots=grove.roots + start, children=grove.children + start)
            for grove, start in zip(groves, starts, strict=True)
        ]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def predict(self, X: Floats, judges: Indices | None) -> Floats:
        """The mean targets over all trees, or over each row's column of `judges`."""
        # The thresholds were drawn among values of this precision.
        X = X.astype(np.float32).astype(np.float64)
        means = np.empty((len(X), self.means.shape[1]))
        for rows in chunks(len(X), CHUNK_ROWS):
            roots = self.roots[:, None] if judges is None else self.roots[judges[:, rows]]
            means[rows] = self.means.take(self._descend(X[rows], roots), axis=0).mean(axis=0)
        return means

    def _descend(self, X: Floats, roots: Indices) -> Indices:
        """Each row's leaf in each tree, all of them a level at a time."""
        node, start = map(np.ravel, np.broadcast_arrays(roots, np.arange(len(X)) * X.shape[1]))
        leaves, place = np.empty_like(node), np.arange(len(node))
        while node.size:
            for _ in range(STRIDE):
                right = X.take(start + self.feature.take(node)) > self.threshold.take(node)
                node = self.children.take(2 * node + right)
            leaves[place] = node
            going = np.flatnonzero(self.children.take(2 * node) != node)
            node, start, place = node.take(going), start.take(going), place.take(going)
        return leaves.reshape(-1, len(X))


def grow_pairs(
    X: Floats,
    guide: Floats,
    targets: Floats,
    weight: Floats,
    unit: Indices,
    rng: np.random.Generator,
) -> tuple[list[Grove], Indices]:
    """Pairs of trees that split by `guide`, each on half of the units.

    Also give, for each pair and row, the tree that did not see the row.
    """
    X = X.astype(np.float32)
    trees, judges = [], []
    for pair in range(N_PAIRS):
        half = deal(rng, unit, 2)
        judges.append(2 * pair + 1 - half)
        for side in (0, 1):
            # With a single unit, nothing can be left out.
            seen = half == min(side, half.max())
            tree = ExtraTreeRegressor(
                min_samples_leaf=max(3, round(len(X) ** 0.5 / 16)),
                max_features=min((X.shape[1] + 1) // 2, 24),
                random_state=int(rng.integers(2**31)),
            )
            trees.append(_grow(tree, X[seen], guide[seen], targets[seen], weight[seen]))
    return trees, np.array(judges)


def _grow(
    model: ExtraTreeRegressor, X: Floats, guide: Floats, targets: Floats, weight: Floats
) -> Grove:
    with config_context(skip_parameter_validation=True, assume_finite=True):
        tree = model.fit(X, guide, weight, check_input=False).tree_
    leaf, n_nodes = tree.apply(X), tree.node_count
    sums = [np.bincount(leaf, target * weight, n_nodes) for target in targets.T]
    total = np.bincount(leaf, weight, n_nodes)
    means = np.column_stack(sums) / np.where(total > 0, total, 1)[:, None]
    # One tree that mixes two regions must not swamp an output's small error.
    means[:, 2:] = np.log(means[:, 2:] + 1e-100)
    children = np.column_stack([tree.children_left, tree.children_right])
    children = np.where(children < 0, np.arange(n_nodes)[:, None], children)
    feature = np.maximum(tree.feature, 0)
    return Grove(np.zeros(1, np.intp), feature, tree.threshold.copy(), children, means)
