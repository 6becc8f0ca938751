"""The nearest training rows: a local prediction, how far they are, and how much they differ.

Neighbours are weighed by kriging under an exponential kernel. A feature counts in the distance as
much as the prediction depends on it.
"""

from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from skreject._batch.components import principal_axes
from skreject._batch.learners.learner import Outputs, TrainingSet
from skreject._batch.rows import Indices, chunks, deal, sample, snap
from skreject._batch.scaling import Rows
from skreject._data import Floats
from skreject._storage import stage

# A k-d tree slows down sharply beyond this.
MAX_DIMENSIONS = 12
MAX_STORED_ROWS = 50_000
# A neighbour may be this much further than the true one of its rank, for a shorter search.
SEARCH_SLACK = 1.0
# A held-out row with relatives takes its neighbours from outside one of so many parts.
N_PARTS = 20
# The kernels to choose from: their length, in typical distances to the last neighbour, and noise.
KERNELS = ((3.0, 1e-3), (3.0, 0.03), (1.0, 0.3))
RELEVANCE_POWER = 0.25


class Found(NamedTuple):
    """Each row's neighbours, nearest first."""

    distance: Floats
    rows: Indices


class Search:
    """A k-d tree over some `rows` of `points`, for queries of at most `most` neighbours."""

    def __init__(self, points: Floats, rows: Indices, most: int, slack: float) -> None:
        # A tree cannot split equal points, and would scan all of them for every query.
        key = (points[rows] * np.cos(np.arange(points.shape[1]))).sum(axis=1)
        order = np.argsort(key, kind="stable")
        self.rows = np.delete(rows, order[most:][key[order[most:]] == key[order[:-most]]])
        self.tree = KDTree(points[self.rows], balanced_tree=False)
        self.slack = slack

    def query(self, points: Floats, count: int) -> Found:
        """With too few stored rows, the furthest one repeats."""
        ranks = np.minimum(np.arange(1, count + 1), len(self.rows))
        distance, index = self.tree.query(points, ranks, eps=self.slack)
        return Found(distance, self.rows[index])


@stage("batch.neighbors")
class NeighborIndex:
    """Training rows as points, with their labels."""

    projection: Annotated[Floats, "inputs dimensions"]
    points: Annotated[Floats, "rows dimensions"]
    labels: Annotated[Floats, "rows outputs"]
    n_neighbors: int
    slack: float
    length: float
    noise: float

    @cached_property
    def search(self) -> Search:
        """Built on first use, so that a pickle does not depend on SciPy's insides."""
        return Search(self.points, np.arange(len(self.points)), self.n_neighbors + 1, self.slack)

    def locate(self, rows: Rows) -> Floats:
        """Rows as points."""
        return snap(rows.dense @ self.projection, 16)

    def predict(self, rows: Rows, *, signals: bool) -> Outputs:
        """The signals cost next to nothing more than the prediction."""
        return self.read(self.search.query(self.locate(rows), self.n_neighbors))

    def blame(self, rows: Rows) -> Floats:
        """Each input's share in the squared distance to the nearest training row."""
        points = self.locate(rows)
        offsets = points - self.points[self.search.query(points, 1).rows[:, 0]]
        lengths = np.linalg.norm(self.projection, axis=1, keepdims=True)
        squares = (offsets @ (self.projection / (lengths + 1e-300)).T) ** 2
        return squares / (squares.sum(axis=1, keepdims=True) + 1e-300)

    def read(self, near: Found) -> Outputs:
        """What some rows' neighbours say."""
        weights, unexplained = krige(self.points, near, self.length, self.noise)
        labels = self.labels[near.rows]
        offsets = labels - labels[:, :1]
        smooth = np.einsum("rk,rko->ro", weights, offsets)
        pull = np.abs(weights) / np.abs(weights).sum(axis=1, keepdims=True)
        # The neighbours' own errors are no signal: a held-out row has helped to make them small.
        signals = {
            "distance": near.distance[:, :1],
            "unexplained": np.sqrt(np.maximum(unexplained, 0))[:, None],
            "label spread": np.sqrt(
                np.einsum("rk,rko->ro", pull, (offsets - smooth[:, None]) ** 2)
            ),
        }
        return Outputs((labels[:, 0] + smooth)[None], {k: v[None] for k, v in signals.items()})

    def search_apart(
        self, points: Floats, own: Indices, unit: Indices, rng: np.random.Generator
    ) -> Found:
        """Neighbours for training rows outside their `own` unit. `unit` is of the stored rows."""
        found = self.search.query(points, self.n_neighbors + 1)
        same = unit[found.rows] == own[:, None]
        keep = np.argsort(same, axis=1, kind="stable")[:, :-1]
        near = Found(*(np.take_along_axis(field, keep, axis=1) for field in found))
        again = np.flatnonzero(same.sum(axis=1) > 1)
        part = deal(rng, np.arange(max(unit.max(), own.max()) + 1), N_PARTS)
        for k in np.unique(part[own[again]]):
            mine, others = again[part[own[again]] == k], np.flatnonzero(part[unit] != k)
            if others.size:
                search = Search(self.points, others, self.n_neighbors, self.slack)
                near.distance[mine], near.rows[mine] = search.query(points[mine], self.n_neighbors)
        return near


def krige(points: Floats, near: Found, length: float, noise: float) -> tuple[Floats, Floats]:
    """The neighbours' weights, summing to 1, and the share of variance left unexplained."""
    offsets = points[near.rows]
    offsets -= offsets[:, :1].copy()
    between = offsets @ offsets.transpose(0, 2, 1)
    squares = np.einsum("rkk->rk", between).copy()
    between *= -2
    between += squares[:, :, None]
    between += squares[:, None, :]
    np.sqrt(np.maximum(between, 0, out=between), out=between)
    between /= -length
    np.exp(between, out=between)
    np.einsum("rkk->rk", between)[:] = 1 + noise
    toward = np.exp(near.distance / -length)
    weights = np.linalg.solve(between, toward[..., None])[..., 0]
    unexplained = 1 - np.einsum("rk,rk->r", weights, toward)
    return weights + (1 - weights.sum(axis=1, keepdims=True)) / weights.shape[1], unexplained


def fit_neighbors(
    data: TrainingSet, relevance: Floats, n_neighbors: int, rng: np.random.Generator
) -> tuple[NeighborIndex, Outputs]:
    """Index the training rows. `relevance` is each feature's share in the prediction."""
    stored = rng.permutation(sample(rng, np.flatnonzero(data.weight), MAX_STORED_ROWS))
    stretch = snap((relevance / relevance.max()) ** RELEVANCE_POWER, 8)[data.scaler.dense_source]
    used = np.flatnonzero(stretch)
    projection = np.zeros((len(stretch), np.clip(len(used), 1, MAX_DIMENSIONS)))
    if len(used) > MAX_DIMENSIONS:
        axes = principal_axes(
            data.rows(stored[:2000]).dense[:, used] * stretch[used], MAX_DIMENSIONS
        )
        projection[used, : axes.shape[1]] = stretch[used, None] * axes
    else:
        projection[used, np.arange(len(used))] = stretch[used]

    def locate(index: Indices) -> Floats:
        parts = [data.rows(index[part]).dense @ projection for part in chunks(len(index), 4096)]
        return snap(np.concatenate(parts), 16)

    def with_kernel(length: float, noise: float) -> NeighborIndex:
        return NeighborIndex(projection, points, labels, n_neighbors, SEARCH_SLACK, length, noise)

    points, labels, unit = locate(stored), data.labels[stored], data.folds.unit
    near = with_kernel(1, 1).search_apart(locate(data.judged), unit[data.judged], unit[stored], rng)
    reach = float(np.median(near.distance[:, -1])) or 1.0
    trial = sample(rng, np.arange(len(data.judged)), 1000)

    def misfit(index: NeighborIndex) -> float:
        said = index.read(Found(*(field[trial] for field in near))).prediction[0]
        errors = data.label_scale.standardize(said) - data.y[data.judged[trial]]
        return float(snap(data.weight[data.judged[trial]] @ np.abs(errors).sum(axis=1), 12))

    index = min((with_kernel(reach * length, noise) for length, noise in KERNELS), key=misfit)
    parts = [Found(near.distance[part], near.rows[part]) for part in chunks(len(data.judged), 512)]
    return index, Outputs.join([index.read(part) for part in parts])
