"""Local outlier probabilities in a sliding window, equal to a fit from scratch at every step.

Each point keeps a sorted list of its nearest others. The list has spare entries, so a neighbour
that leaves the window seldom forces a new search.
"""

import math
from typing import Annotated, Any

import numba
import numpy as np

from skreject._online.engine.compiled.compiler import Integers, Matrix, Vector, compiled, kernel
from skreject._online.engine.compiled.structs import StoredStruct
from skreject._online.engine.compiled.window import Window, add, insert, measure, select
from skreject._storage import stored

Places = Annotated[Any, numba.uint32[:, ::1]]
KTH, LAST, TOTAL, SPREAD = range(4)


@stored("stream.outlier_window")
class OutlierWindow(StoredStruct):
    """The window, who is near whom in it, and the probability that a point would have there."""

    window: Window
    counts: Integers  # of the entries in each list
    places: Places
    squares: Matrix
    links: Places  # (k, window_size): the first k places again, laid out for the hot loop
    summary: Matrix  # per point: the k-th and the last square, the sum of k squares, and its root
    work: Vector

    def __init__(self, n_features: int, k: int, size: int, extent: float, scaled: bool) -> None:
        if not 1 <= k < size:
            raise ValueError(f"A window of {size} points cannot give each {k} neighbours.")
        self.n_features, self.extent = n_features, extent
        # New scales void every list, which costs as much as a whole turn of the window.
        self.window = Window(size, n_features, scaled, 3 * size, 4 * k + 5)
        self.counts, self.summary = np.zeros(size, np.int64), np.zeros((4, size))
        self.places, self.squares = np.zeros((size, 2 * k), np.uint32), np.zeros((size, 2 * k))
        self.links = np.zeros((k, size), np.uint32)
        self.work = np.zeros(4 * (size + 1) + 2 * (k + n_features))
        # Compiled now, so that no live loop waits for them later.
        compiled(_probability)
        compiled(_add)

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        last = max(self.window.state.n_points - 1, 0)
        return {
            "counts": (self.counts, 0, self.places.shape[1]),
            "places": (self.places, 0, last),
            "links": (self.links, 0, last),
        }

    def probability(self, x: Vector) -> float:
        """The LoOP of `x` among the window and itself, before the clip at 0."""
        return compiled(_probability)(self.handle, self._checked(x), self.extent)

    def add(self, x: Vector) -> None:
        """Add a point, and drop the oldest if the window is full."""
        compiled(_add)(self.handle, self._checked(x))

    def _checked(self, x: Vector) -> Vector:
        # A rejector's methods are public, and the kernels check no bounds.
        x = np.array(x, np.float64)
        if x.shape != (self.n_features,):
            raise ValueError(f"x must have shape ({self.n_features},); got {x.shape}.")
        return x


@kernel
def _summarise(graph: OutlierWindow, i: int) -> None:
    n = graph.counts[i]
    k = min(len(graph.links), n)
    total = 0.0
    for r in range(k):
        graph.links[r, i] = graph.places[i, r]
        total += graph.squares[i, r]
    graph.summary[KTH, i] = graph.squares[i, k - 1] if k else 0.0
    graph.summary[LAST, i] = graph.squares[i, n - 1] if n else 0.0
    graph.summary[TOTAL, i], graph.summary[SPREAD, i] = total, np.sqrt(total)


@kernel
def _distances_from(window: Window, i: int, work: Vector) -> None:
    """Put the squared distances from point i at the start of `work`."""
    size, d = window.state.n_points, len(window.mean)
    x, distances = work[size : size + d], work[:size]
    for j in range(d):
        x[j] = window.points[j, i]
    measure(window.points, x, window.weight, distances)
    for other in range(size):
        distances[other] = min(distances[other], 1e250)
    distances[i] = np.inf


@kernel
def _search(window: Window, graph: OutlierWindow, i: int, work: Vector) -> None:
    _distances_from(window, i, work)
    distances = work[: window.state.n_points]
    n = select(distances, window.state.head, graph.places[i], graph.squares[i])
    graph.counts[i] = min(n, len(distances) - 1)
    _summarise(graph, i)


@kernel
def _forget(graph: OutlierWindow, gone: int) -> None:
    """Take a point off every list."""
    size, length = graph.places.shape
    flat, wanted = graph.places.reshape(size * length), np.uint32(gone)
    # Few lists hold it, and looking through many at once is quick.
    for start in range(0, size, 16):
        block, found = flat[start * length : (start + 16) * length], False
        for r in range(len(block)):
            found |= block[r] == wanted
        for i in range(start, min(start + 16, size) if found else start):
            places, squares, n = graph.places[i], graph.squares[i], 0
            for r in range(graph.counts[i]):
                if places[r] != wanted:
                    places[n], squares[n] = places[r], squares[r]
                    n += 1
            if n < graph.counts[i]:
                graph.counts[i] = n
                _summarise(graph, i)


def _add(graph: OutlierWindow, x: Vector) -> None:
    window, work, k = graph.window, graph.work, len(graph.links)
    at, rescaled = add(window, x)
    if rescaled or window.state.n_points <= 2 * k + 1:
        for i in range(window.state.n_points):
            _search(window, graph, i, work)
        return
    _forget(graph, at)
    _search(window, graph, at, work)
    # A list holds all the points up to its last entry, so only a point within that can join it.
    last = graph.summary[LAST]
    for i in range(window.state.n_points):
        if work[i] <= last[i]:
            n = graph.counts[i]
            if work[i] < last[i] or n < 2 * k:
                graph.counts[i] = insert(graph.places[i], graph.squares[i], n, at, work[i])
                _summarise(graph, i)
    for i in range(window.state.n_points):
        if graph.counts[i] < k:
            _search(window, graph, i, work)


@kernel
def _factor(spread: float, around: float) -> float:
    # Among copies both are zero, and a point beside them has only the second at zero.
    return spread / max(around, 1e-8 * spread) - 1 if spread > 0 or around > 0 else 0.0


def _probability(graph: OutlierWindow, x: Vector, extent: float) -> float:
    window, work = graph.window, graph.work
    n, k = window.state.n_points, len(graph.links)
    if n <= k:
        return 0.0
    distances, spread, around = work[:n], work[n : 2 * n], work[2 * n : 3 * n]
    places, squares = work[3 * n : 3 * n + k].view(np.int64), work[3 * n + k : 3 * n + 2 * k]
    filled = work[len(work) - len(x) :]
    novelty = 0.0
    for j in range(len(x)):
        filled[j] = window.mean[j] if np.isnan(x[j]) else x[j]
        if window.weight[j] == 0 and abs(filled[j] - window.mean[j]) > 0:
            # A constant feature has no scale but the one that this point gives it.
            novelty += (n + 1) ** 2 / n
    measure(window.points, filled, window.weight, distances)
    for i in range(n):
        distances[i] = min(distances[i] + novelty, 1e250)
    found = select(distances, window.state.head, places, squares)
    own = np.sqrt(squares.sum())

    # The new point takes the last neighbour's place for those that it is nearer to.
    kth = graph.summary[KTH]
    for i in range(n):
        spread[i], around[i] = graph.summary[SPREAD, i], 0.0
    for i in range(n):
        if distances[i] < kth[i]:
            spread[i] = np.sqrt(graph.squares[i, : k - 1].sum() + distances[i])
    for r in range(k - 1):
        links = graph.links[r]
        for i in range(n):
            around[i] += spread[links[i]]
    links = graph.links[k - 1]
    for i in range(n):
        around[i] += own if distances[i] < kth[i] else spread[links[i]]
    beside = 0.0
    for r in range(found):
        beside += spread[places[r]]
    factor = _factor(own, beside / k)
    total = factor**2
    for i in range(n):
        total += _factor(spread[i], around[i] / k) ** 2
    return math.erf(factor / (extent * np.sqrt(2 * total / (n + 1)))) if total > 0 else 0.0
