"""The nearest training rows: a local prediction, how far they are, and how much they differ.

Neighbours are weighed by kriging under an exponential kernel. A feature counts in the distance as
much as the prediction depends on it.
"""

from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.spatial import KDTree

from skreject._batch import kernels
from skreject._batch.columns.scaling import Rows
from skreject._batch.learners.learner import CHUNK_ROWS, Outputs, TrainingSet
from skreject._batch.tools.arrays import Indices, chunks, deal, sample, snap
from skreject._batch.tools.components import principal_axes
from skreject._data import Floats
from skreject._storage import stage

NEIGHBORS = "neighbors"
# Points have at most so many dimensions, of which so many are single inputs. A k-d tree slows down
# sharply beyond a dozen, so it searches the first principal directions, and the neighbours that it
# finds are weighed by their full distance.
MAX_DIMENSIONS = 48
OWN_DIMENSIONS = 32
SEARCH_DIMENSIONS = 10
MAX_STORED_ROWS = 50_000
SPACE_ROWS = 2000
# A neighbour may be this much further than the true one of its rank, for a shorter search.
SEARCH_SLACK = 2.0
# A held-out row with relatives takes its neighbours from outside one of so many parts.
N_PARTS = 20
# The kernel's length, in typical distances to the last neighbour, and its noise.
KERNEL_LENGTH = 3.0
KERNEL_NOISE = 0.003
# A feature is stretched by this power of its share in the prediction, after every feature has
# been given the floor: rows that differ in many small ways are not neighbours either.
RELEVANCE_POWER = 0.3
RELEVANCE_FLOOR = 0.005


class Search:
    """A k-d tree over some `rows` of `points`, for queries of at most `most` neighbours."""

    def __init__(
        self, points: Floats, rows: Indices, most: int, n_dimensions: int, slack: float
    ) -> None:
        points = points[:, :n_dimensions]
        # A tree cannot split equal points, and would scan all of them for every query.
        key = (points[rows] * np.cos(np.arange(points.shape[1]))).sum(axis=1)
        order = np.argsort(key, kind="stable")
        self.rows = np.delete(rows, order[most:][key[order[most:]] == key[order[:-most]]])
        self.tree = KDTree(points[self.rows], balanced_tree=False)
        self.slack = slack

    def query(self, points: Floats, count: int) -> Indices:
        """(rows, count), nearest first. With too few stored rows, the furthest one repeats."""
        ranks = np.minimum(np.arange(1, count + 1), len(self.rows))
        return self.rows[self.tree.query(points[:, : self.tree.m], ranks, eps=self.slack)[1]]


@stage("batch.neighbors")
class NeighborIndex:
    """Training rows as points, with their labels."""

    projection: Annotated[Floats, "inputs dimensions"]
    # Takes an offset between points to its part in the features that the model relies on.
    focus: Annotated[Floats, "dimensions _"]
    points: Annotated[Floats, "rows dimensions"]
    labels: Annotated[Floats, "rows outputs"]
    n_neighbors: int
    search_dimensions: int
    slack: float
    length: float
    noise: float

    @cached_property
    def search(self) -> Search:
        """Built on first use, so that a pickle does not depend on SciPy's insides."""
        return self.search_among(np.arange(len(self.points)))

    @cached_property
    def _focused_points(self) -> Floats:
        return self.points @ self.focus

    def search_among(self, rows: Indices) -> Search:
        """A search of some stored rows."""
        return Search(self.points, rows, self.n_neighbors + 1, self.search_dimensions, self.slack)

    def locate(self, rows: Rows) -> Floats:
        """Rows as points."""
        return snap(rows.dense @ self.projection, 16)

    def predict(self, rows: Rows, *, signals: bool) -> Outputs:
        """The signals cost next to nothing more than the prediction."""
        points = self.locate(rows)
        return self.read(points, self.search.query(points, self.n_neighbors))

    def blame(self, rows: Rows) -> Floats:
        """Each input's share in the squared distance to the nearest training row."""
        points = self.locate(rows)
        offsets = points - self.points[self.search.query(points, 1)[:, 0]]
        offsets = offsets @ self.focus @ self.focus.T
        lengths = np.linalg.norm(self.projection, axis=1, keepdims=True)
        squares = (offsets @ (self.projection / (lengths + 1e-300)).T) ** 2
        return squares / (squares.sum(axis=1, keepdims=True) + 1e-300)

    def read(self, points: Floats, near: Indices) -> Outputs:
        """What some rows' neighbours say."""
        weights, unexplained, nearest = krige(self.points, points, near, self.length, self.noise)
        focused = self._focused_points.take(near, axis=0)
        focused -= (points @ self.focus)[:, None]
        labels = self.labels[near]
        offsets = labels - labels[:, :1]
        smooth = np.einsum("rk,rko->ro", weights, offsets)
        pull = np.abs(weights) / np.abs(weights).sum(axis=1, keepdims=True)
        # The neighbours' own errors are no signal: a held-out row has helped to make them small.
        signals = {
            "distance": nearest[:, None],
            "relevant distance": _nearest(focused)[:, None],
            "unexplained": np.sqrt(np.maximum(unexplained, 0))[:, None],
            "label spread": np.sqrt(
                np.einsum("rk,rko->ro", pull, (offsets - smooth[:, None]) ** 2)
            ),
        }
        return Outputs((labels[:, 0] + smooth)[None], {k: v[None] for k, v in signals.items()})

    def search_apart(
        self, points: Floats, own: Indices, cluster: Indices, rng: np.random.Generator
    ) -> Indices:
        """Neighbours outside the points' `own` clusters. `cluster` is that of each stored row."""
        found = self.search.query(points, self.n_neighbors + 1)
        same = cluster[found] == own[:, None]
        near = np.take_along_axis(found, np.argsort(same, axis=1, kind="stable")[:, :-1], axis=1)
        again = np.flatnonzero(same.sum(axis=1) > 1)
        part = deal(rng, np.arange(max(cluster.max(), own.max()) + 1), N_PARTS)
        for k in np.unique(part[own[again]]):
            mine, others = again[part[own[again]] == k], np.flatnonzero(part[cluster] != k)
            if others.size:
                near[mine] = self.search_among(others).query(points[mine], self.n_neighbors)
        return near


def _nearest(offsets: Floats) -> Floats:
    return np.sqrt(np.einsum("rkd,rkd->rk", offsets, offsets).min(axis=1))


def krige(
    stored: Floats, points: Floats, near: Indices, length: float, noise: float
) -> tuple[Floats, Floats, Floats]:
    """The weights of the `stored` rows `near` each point, which sum to 1.

    Also give the variance that they leave unexplained, and the distance to the nearest.
    """
    if kernels.loaded:
        found = np.empty(near.shape), np.empty(len(near)), np.empty(len(near))
        inputs = map(np.ascontiguousarray, (stored, points, near))
        kernels.loaded.krige(*inputs, length, noise, *found)
        return found
    offsets = stored.take(near, axis=0)
    offsets -= points[:, None]
    between = offsets @ offsets.transpose(0, 2, 1)
    squares = np.einsum("rkk->rk", between).copy()
    between *= -2
    between += squares[:, :, None]
    between += squares[:, None, :]
    np.sqrt(np.maximum(between, 0, out=between), out=between)
    between /= -length
    np.exp(between, out=between)
    np.einsum("rkk->rk", between)[:] = 1 + noise
    toward = np.exp(np.sqrt(squares) / -length)
    weights = np.linalg.solve(between, toward[..., None])[..., 0]
    unexplained = 1 - np.einsum("rk,rk->r", weights, toward)
    weights += (1 - weights.sum(axis=1, keepdims=True)) / weights.shape[1]
    return weights, unexplained, _nearest(offsets)


def fit_neighbors(
    data: TrainingSet, effect: Floats, n_neighbors: int, rng: np.random.Generator, *, in_fold: bool
) -> tuple[NeighborIndex, Outputs, dict[str, Floats]]:
    """Index the training rows. `effect` is the variance that each feature explains.

    A judged row's neighbours come from outside its own cluster. With `in_fold` they come from the
    rows that its fold's model saw, and the signals among all rows are given as well.
    """
    stored = rng.permutation(sample(rng, np.flatnonzero(data.weight), MAX_STORED_ROWS))
    projection, focus = _make_space(data.rows(stored[:SPACE_ROWS]), effect)

    def locate(index: Indices) -> Floats:
        parts = [data.rows(index[part]).dense @ projection for part in chunks(len(index), 4096)]
        return snap(np.concatenate(parts), 16)

    points, cluster = locate(data.judged), data.folds.cluster
    index = NeighborIndex(
        projection,
        focus,
        locate(stored),
        data.labels[stored],
        n_neighbors,
        SEARCH_DIMENSIONS,
        SEARCH_SLACK,
        1,
        KERNEL_NOISE,
    )
    near = index.search_apart(points, cluster[data.judged], cluster[stored], rng)
    reach = np.median(np.linalg.norm(index.points[near[:, -1]] - points, axis=1))
    index = replace(index, length=KERNEL_LENGTH * (float(reach) or 1.0))
    among_all = _read_in_chunks(index, points, near)
    if not in_fold:
        return index, among_all, {}
    fold = data.folds.fold[data.judged]
    for k, (train, _) in enumerate(data.splits):
        if (known := np.flatnonzero(np.isin(stored, train))).size and (mine := fold == k).any():
            near[mine] = index.search_among(known).query(points[mine], n_neighbors)
    return index, _read_in_chunks(index, points, near), among_all.signals


def _read_in_chunks(index: NeighborIndex, points: Floats, near: Indices) -> Outputs:
    parts = chunks(len(points), CHUNK_ROWS)
    return Outputs.join([index.read(points[part], near[part]) for part in parts])


def _sketch(importance: Floats) -> Floats:
    """(inputs, dimensions): the most important inputs as they are, and random sums of the rest.

    Principal directions would fit the training rows' own noise where columns are many. Those rows
    would then lie further apart than new rows do, and the share refused would be far off.
    """
    own = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)][:OWN_DIMENSIONS]
    shape = len(importance), MAX_DIMENSIONS - len(own)
    axes = np.zeros((len(importance), MAX_DIMENSIONS))
    axes[:, len(own) :] = np.random.default_rng(0).choice([-1, 1], shape) / np.sqrt(shape[1])
    axes[own] = np.eye(len(own), MAX_DIMENSIONS)
    return axes


def _make_space(rows: Rows, effect: Floats) -> tuple[Floats, Floats]:
    """The projection of `Rows.dense` to points, and the focus on the features with an effect."""
    share = (effect / (effect.sum() or 1))[rows.scaler.dense_source]
    stretch = snap(
        ((share + RELEVANCE_FLOOR) / (share.max(initial=0) + RELEVANCE_FLOOR)) ** RELEVANCE_POWER, 8
    )
    axes, stretched = np.eye(len(share), max(len(share), 1)), rows.dense * stretch
    if len(share) > MAX_DIMENSIONS:
        axes = _sketch(snap(share * stretched.var(axis=0), 16))
    if len(share) > SEARCH_DIMENSIONS:
        axes = axes @ principal_axes(stretched @ axes, MAX_DIMENSIONS)
    # Where no feature shows an effect, any may have one.
    relied = axes[(share > 0) | (not share.any())]
    sizes, directions = np.linalg.eigh(relied.T @ relied)
    return stretch[:, None] * axes, (directions * np.sqrt(np.maximum(sizes, 0)))[:, sizes > 1e-12]
