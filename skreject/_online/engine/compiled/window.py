"""A sliding window of points, scaled by its own spread, and the exact search in it."""

from typing import Any

import numpy as np

from skreject._online.engine.compiled.compiler import Matrix, Vector, kernel
from skreject._online.engine.compiled.structs import Record, Struct
from skreject._online.engine.compiled.vectors import fill
from skreject._online.limits import check_memory

# A value this many deviations from the mean is left out of its feature's scale.
OUTLYING = 8.0


class Cursor(Record):
    """How full the ring is."""

    n_points: int
    head: int  # the place of the next point
    n_added: int
    due: int  # the value of `n_added` at which the scales are measured anew


class Scaling(Record):
    """Whether features are divided by their deviations, and the most points between measuring."""

    scaled: int
    period: int


class Window(Struct):
    """The points lie in columns, so that the search runs along whole rows of memory."""

    state: Cursor
    points: Matrix  # (n_features, window_size)
    mean: Vector  # NaN until the feature has had a value
    weight: Vector  # one over each feature's variance; 0 for a constant one
    work: Scaling
    work_distances: Vector

    def __init__(self, size: int, n_features: int, scaled: bool, period: int, extra: int) -> None:
        """`extra` is how many numbers the window's owner will keep with each point."""
        check_memory(
            size * (n_features + extra), f"window_size={size} with {n_features:,} features"
        )
        self.state, self.work = Cursor.zero(), Scaling.zero()
        self.work.period, self.work.scaled = period, scaled
        self.points, self.work_distances = np.zeros((n_features, size)), np.zeros(size)
        self.mean, self.weight = np.full(n_features, np.nan), np.zeros(n_features)

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        n, capacity = self.state.n_points, self.points.shape[1]
        low, high = (0, capacity - 1) if n == capacity else (n, n)
        return {"n_points": (n, 0, capacity), "head": (self.state.head, low, high)}


@kernel
def add(window: Window, x: Vector) -> tuple[int, bool]:
    """Put a point in the oldest one's place. Return that place, and whether the scales changed."""
    state, points, mean, weight = window.state, window.points, window.mean, window.weight
    at, capacity, scaled = state.head, points.shape[1], window.work.scaled
    state.head = (at + 1) % capacity
    state.n_points = min(state.n_points + 1, capacity)
    state.n_added += 1
    rescale = state.n_added >= state.due
    for j in range(len(x)):
        if np.isnan(mean[j]):
            if np.isnan(x[j]):
                continue
            # The first value of a feature also stands in for it in the points that lacked it.
            mean[j], weight[j] = x[j], 0.0 if scaled else 1.0
            for i in range(state.n_points):
                points[j, i] = x[j]
        value = points[j, at] = mean[j] if np.isnan(x[j]) else x[j]
        rescale |= weight[j] == 0 and value != mean[j]
    if rescale:
        state.due = state.n_added + min(window.work.period, 1 + state.n_added // 4)
        for j in range(len(x)):
            if not np.isnan(mean[j]):
                mean[j], variance = _moments(points[j, : state.n_points])
                if scaled:
                    weight[j] = 1 / variance if variance > 1e-300 else 0.0
    return at, rescale and scaled != 0


@kernel
def _moments(values: Vector) -> tuple[float, float]:
    # Summing from scratch keeps rounding from building up, and summing around one of the values
    # makes a constant column exactly constant.
    mean, variance, centre, reach, kept = values[0], 0.0, values[0], np.inf, -1.0
    for _ in range(4):
        count = total = 0.0
        for i in range(len(values)):
            inside = abs(values[i] - centre) <= reach
            count += 1.0 if inside else 0.0
            total += values[i] if inside else 0.0
        if count == kept:
            break
        middle = total / count
        squares = shift = 0.0
        for i in range(len(values)):
            deviation = values[i] - middle if abs(values[i] - centre) <= reach else 0.0
            shift += deviation
            squares += deviation * deviation
        spread = squares / count - (shift / count) ** 2
        # What is left is constant but for rounding. Rare values are then all the column has.
        if spread <= (1e-14 * middle) ** 2:
            break
        mean, variance, kept = middle, spread, count
        centre, reach = middle, OUTLYING * np.sqrt(spread)
    return mean, variance


@kernel
def measure(points: Matrix, x: Vector, weight: Vector, out: Vector) -> None:
    """Weighted squared distances to the first `len(out)` points, over the features that x has."""
    fill(out, 0.0)
    j = 0
    while j < len(x):
        # Three features a pass save most of the traffic to and from `out`.
        if j + 3 <= len(x) and weight[j] > 0 and not np.isnan(x[j] + x[j + 1] + x[j + 2]):
            a, b, c = points[j], points[j + 1], points[j + 2]
            xa, xb, xc = x[j], x[j + 1], x[j + 2]
            wa, wb, wc = weight[j], weight[j + 1], weight[j + 2]
            for i in range(len(out)):
                out[i] += wa * (a[i] - xa) ** 2 + wb * (b[i] - xb) ** 2 + wc * (c[i] - xc) ** 2
            j += 3
        else:
            if weight[j] > 0 and not np.isnan(x[j]):
                a, xa, wa = points[j], x[j], weight[j]
                for i in range(len(out)):
                    out[i] += wa * (a[i] - xa) ** 2
            j += 1


@kernel
def insert(places: Any, squares: Vector, n: int, place: int, square: float) -> int:
    """Add to a sorted list of `n` neighbours, dropping the last if it is full. Return the new n."""
    i = min(n, len(squares) - 1)
    while i > 0 and squares[i - 1] > square:
        places[i], squares[i] = places[i - 1], squares[i - 1]
        i -= 1
    places[i], squares[i] = place, square
    return min(n + 1, len(squares))


@kernel
def _bound(distances: Vector, k: int) -> float:
    """A distance within which lie at least `k` points, and seldom many more.

    Counting is vectorised, so a few halvings cost less than the insertions that they save.
    """
    low = high = 0.0
    for i in range(min(k + 1, len(distances))):
        high = distances[i] if high < distances[i] < np.inf else high
    bound = np.inf
    for _ in range(12):
        count = 0
        for i in range(len(distances)):
            count += distances[i] <= high
        if count >= k:
            bound = high
        else:
            low = high
        if bound == np.inf or k <= count <= k + k // 2:
            break
        high = (low + bound) / 2
    return bound


@kernel
def select(distances: Vector, head: int, places: Any, squares: Vector) -> int:
    """List the nearest points, nearest first and newer first among equals. Return how many."""
    n, worst = 0, _bound(distances, len(squares)) if len(squares) >= 8 else np.inf
    # Going from new to old also finds near points early in a time series, which saves insertions.
    for older in range(2):
        start = head * older
        part = distances[start : len(distances) if older else head]
        for i in range(len(part) - 1, -1, -1):
            square = part[np.uint64(i)]
            if square <= worst and (n < len(squares) or square < worst):
                n = insert(places, squares, n, start + i, square)
                worst = squares[n - 1] if n == len(squares) else worst
    return n
