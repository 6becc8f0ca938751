"""The latest scores, kept in order."""

import numpy as np

from skreject._data import Floats
from skreject._engine.jit import kernel

# The rows of the array: the keys as they came, the keys in order, and a value with each of those.
ARRIVED, KEY, VALUE = 0, 1, 2


@kernel
def _count_below(keys: Floats, key: float, ties: bool) -> int:
    # Halve the span while it is long; the rest is faster counted than searched.
    start, n = 0, len(keys)
    while n > 64:
        n_left = n // 2
        middle = keys[start + n_left - 1]
        start += n_left * (middle <= key if ties else middle < key)
        n -= n_left
    part = keys[start : start + n]
    for i in range(n):
        start += part[i] <= key if ties else part[i] < key
    return start


@kernel
def _shift(values: Floats, gap: int, to: int) -> None:
    """Move the values between `gap` and `to` by one, so that the gap ends up at `to`."""
    if gap < to:
        part = values[gap : to + 1]
        for i in range(len(part) - 1):
            part[i] = part[i + 1]
    else:
        part = values[to : gap + 1]
        for i in range(len(part) - 1, 0, -1):
            part[np.uint64(i)] = part[np.uint64(i - 1)]


@kernel
def push(ranks: Floats, n_pushed: int, key: float, value: float) -> None:
    """Add a key, which must not be NaN, and drop the oldest if the array is full."""
    capacity = ranks.shape[1]
    keys = ranks[KEY, : min(n_pushed, capacity)]
    # Equal keys stand oldest first, so the right value leaves with each.
    gap, to = len(keys), _count_below(keys, key, True)
    if n_pushed >= capacity:
        gap = _count_below(keys, ranks[ARRIVED, n_pushed % capacity], False)
        to -= gap < to
    ranks[ARRIVED, n_pushed % capacity] = key
    _shift(ranks[KEY], gap, to)
    ranks[KEY, to] = key
    if len(ranks) > VALUE:
        _shift(ranks[VALUE], gap, to)
        ranks[VALUE, to] = value
