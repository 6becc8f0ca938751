"""The neighbour stage: the nearest training rows correct the network and warn of its errors.

Neighbours are weighed by kriging under an exponential kernel. Distance is measured along the
directions in which the network's output changes.
"""

from typing import Any, NamedTuple

import numpy as np

from skreject._batch.network.scaling import BITS
from skreject._batch.points import MAX_DIMENSIONS, Neighbors, Search, snap
from skreject._batch.rows import Indices, chunks, sample
from skreject._data import Floats

SEARCH_SLACK = 0.5
TRIAL_ROWS = 2000
# The stage is kept if it removes this share of one member's held-out error, and earns this share
# of the prediction. Below that, it only does what averaging the members does better.
SMALLEST_GAIN = 0.015
SMALLEST_BLEND = 0.3


class Memory:
    """Stored points, and the search among them."""

    def __init__(self, points: Floats, n_neighbors: int) -> None:
        self.points = points
        self.n_neighbors = n_neighbors
        self._search = Search(points, np.arange(len(points)), n_neighbors + 1, SEARCH_SLACK)

    def __reduce__(self) -> Any:
        # The tree is built again, so that a pickle does not depend on SciPy's insides.
        return Memory, (self.points, self.n_neighbors)

    def search(self, points: Floats) -> Neighbors:
        """Find neighbours, passing over one exact match: a stored row is judged without itself."""
        found = self._search.query(points, self.n_neighbors + 1)
        same = found.distance[:, :1] == 0
        return Neighbors(*(np.where(same, field[:, 1:], field[:, :-1]) for field in found))

    def search_apart(self, rows: Indices, part: Indices | None) -> Neighbors:
        """Find neighbours for stored `rows`, each without itself, or without its whole `part`."""
        if part is None:
            return self.search(self.points[rows])
        shape = (len(rows), self.n_neighbors)
        near = Neighbors(np.zeros(shape), np.zeros(shape, np.intp))
        for label in np.unique(part[rows]):
            others, mine = np.flatnonzero(part != label), part[rows] == label
            found = Memory(self.points[others], self.n_neighbors).search(self.points[rows[mine]])
            near.rows[mine], near.distance[mine] = others[found.rows], found.distance
        return near


class Kernel(NamedTuple):
    """The covariance exp(−distance / length), plus noise."""

    length: float
    noise: float

    def krige(self, points: Floats, near: Neighbors) -> tuple[Floats, Floats]:
        """The neighbours' weights, summing to 1, and the share of variance left unexplained."""
        offsets = points[near.rows]
        offsets -= offsets[:, :1].copy()
        between = offsets @ offsets.transpose(0, 2, 1)
        squares = np.einsum("rkk->rk", between).copy()
        between *= -2
        between += squares[:, :, None]
        between += squares[:, None, :]
        np.sqrt(np.maximum(between, 0, out=between), out=between)
        between /= -self.length
        np.exp(between, out=between)
        np.einsum("rkk->rk", between)[:] = 1 + self.noise
        toward = np.exp(near.distance / -self.length)
        weights = np.linalg.solve(between, toward[..., None])[..., 0]
        unexplained = 1 - np.einsum("rk,rk->r", weights, toward)
        return weights + (1 - weights.sum(axis=1, keepdims=True)) / weights.shape[1], unexplained


KERNELS = (Kernel(3.0, 1e-4), Kernel(3.0, 0.03), Kernel(1.0, 0.3))


class NeighborStage(NamedTuple):
    """Stored training rows, and how far to follow them."""

    directions: Floats
    memory: Memory
    labels: Floats
    floor: Floats  # per output, small beside the squared errors
    kernel: Kernel
    blend: float

    def apply(self, x: Floats, prediction: Floats) -> tuple[Floats, Floats]:
        """The corrected prediction, and signals of shape (rows, outputs, 3)."""
        return self.view(self.memory.search(snap(x @ self.directions, BITS)), prediction)

    def view(self, near: Neighbors, prediction: Floats) -> tuple[Floats, Floats]:
        """The same, for rows whose neighbours are known."""
        weights, unexplained = self.kernel.krige(self.memory.points, near)
        labels = self.labels[near.rows]
        smooth = _mix(weights, labels)
        pull = np.abs(weights) / np.abs(weights).sum(axis=1, keepdims=True)
        # The neighbours' own errors are no signal: a held-out row has helped to make them small.
        signals = np.broadcast_arrays(
            _mix(pull, (labels - smooth[:, None]) ** 2) + self.floor,
            unexplained[:, None] + 1e-4,
            near.distance[:, :1] + 0.01,
        )
        return prediction + self.blend * (smooth - prediction), np.log(np.stack(signals, axis=2))

    def view_stored(
        self, rows: Indices, prediction: Floats, part: Indices | None
    ) -> tuple[Floats, Floats]:
        """The same for stored `rows`, each without itself, or without its whole `part`."""
        near = self.memory.search_apart(rows, part)
        views = [
            self.view(Neighbors(near.distance[piece], near.rows[piece]), prediction[piece])
            for piece in chunks(len(rows), 512)
        ]
        predictions, signals = zip(*views, strict=True)
        return np.concatenate(predictions), np.concatenate(signals)


def make_space(slopes: Floats, x: Floats, n_neighbors: int) -> tuple[Floats, Memory]:
    """Directions from the network's gradients at some rows, and the rows `x` placed along them.

    The unit of distance is the typical distance to a row's last neighbour.
    """
    _, sizes, directions = np.linalg.svd(slopes, full_matrices=False)
    directions *= np.sign(directions @ np.cos(np.arange(directions.shape[1])))[:, None]
    # The gradients are noisy, so the weak directions are shrunk a little less than they say.
    directions = (directions.T * (sizes / (sizes[0] or 1.0)) ** 0.75)[:, :MAX_DIMENSIONS]
    rough = Memory(snap(x @ directions, BITS), n_neighbors)
    reach = np.median(rough.search(rough.points[:: 1 + len(x) // 500]).distance[:, -1])
    directions /= reach or 1.0
    return directions, Memory(snap(x @ directions, BITS), n_neighbors)


def try_neighbors(
    spaces: dict[int, Memory],
    y: Floats,
    prediction: Floats,
    weight: Floats,
    fold: Indices,
    rng: np.random.Generator,
) -> tuple[Kernel, float] | None:
    """The best kernel and blend, if the neighbours improve the held-out `prediction`.

    A fold's rows are placed in a space from the members that held it out, and take neighbours from
    the other folds, so that the trial knows no more than those members did.
    """
    trial = sample(rng, np.flatnonzero(np.isin(fold, list(spaces))), TRIAL_ROWS)
    smooth = np.zeros((len(KERNELS), *y.shape))
    for k, memory in spaces.items():
        rows = trial[fold[trial] == k]
        near = memory.search_apart(rows, fold)
        for kernel, out in zip(KERNELS, smooth, strict=True):
            out[rows] = _mix(kernel.krige(memory.points, near)[0], y[near.rows])

    root = np.sqrt(weight[trial])[:, None]
    residual = (root * (y - prediction)[trial]).ravel()
    moves = (root * (smooth - prediction)[:, trial]).reshape(len(KERNELS), -1)
    blends = np.clip(moves @ residual / (np.sum(moves**2, axis=1) + 1e-300), 0, 1)
    left = np.sum((residual - blends[:, None] * moves) ** 2, axis=1)
    best = left.argmin()
    if blends[best] < SMALLEST_BLEND or left[best] > (1 - SMALLEST_GAIN) * residual @ residual:
        return None
    return KERNELS[best], float(blends[best])


def _mix(weights: Floats, values: Floats) -> Floats:
    return np.einsum("rk,rko->ro", weights, values)
