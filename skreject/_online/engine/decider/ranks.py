"""The latest keys, kept in order."""

import numpy as np

from skreject._online.engine.compiled.compiler import Vector, kernel
from skreject._online.engine.compiled.structs import Record, Struct
from skreject._online.engine.compiled.vectors import count_below


class Pushed(Record):
    """How many keys have come."""

    n_pushed: int


class Ranks(Struct):
    """A sliding window of keys, each with a value if `values` is not empty."""

    state: Pushed
    arrived: Vector  # the keys as they came
    keys: Vector
    values: Vector

    def __init__(self, size: int, with_values: bool) -> None:
        self.state = Pushed.zero()
        self.arrived, self.keys = np.zeros(size), np.zeros(size)
        self.values = np.zeros(size * with_values)


@kernel
def _insert(values: Vector, gap: int, to: int, value: float) -> None:
    """Move the values between `gap` and `to` by one, and put the new one at `to`."""
    part = values[min(gap, to) : max(gap, to) + 1]
    if gap < to:
        for i in range(len(part) - 1):
            part[i] = part[i + 1]
    else:
        for i in range(len(part) - 1, 0, -1):
            part[np.uint64(i)] = part[np.uint64(i - 1)]
    values[to] = value


@kernel
def push(ranks: Ranks, key: float, value: float) -> None:
    """Add a key, which must not be NaN, and drop the oldest if the window is full."""
    capacity = len(ranks.keys)
    keys, at = ranks.keys[: ranks.state.n_pushed], ranks.state.n_pushed % capacity
    # Equal keys stand oldest first, so the right value leaves with each.
    gap, to = len(keys), count_below(keys, np.nextafter(key, np.inf))
    if gap == capacity:
        gap = min(count_below(keys, ranks.arrived[at]), capacity - 1)
        to -= gap < to
    ranks.arrived[at] = key
    ranks.state.n_pushed += 1
    _insert(ranks.keys, gap, to, key)
    if len(ranks.values):
        _insert(ranks.values, gap, to, value)


@kernel
def upper_quantile(ranks: Ranks, share: float) -> float:
    """The key over which lies this share of new keys, if they resemble the ranked ones."""
    n = min(ranks.state.n_pushed, len(ranks.keys))
    return ranks.keys[max(min(int((n + 1) * (1 - share) - 1e-6), n - 1), 0)]
