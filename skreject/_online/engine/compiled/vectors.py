"""Operations on short vectors, without an allocator or a call to BLAS."""

import numpy as np

from skreject._online.engine.compiled.compiler import Vector, kernel


@kernel
def clip(value: float, low: float, high: float) -> float:
    """`value`, brought within `low` and `high`. NaN gives `low`."""
    return high if value > high else value if value >= low else low


@kernel
def dot(a: Vector, b: Vector) -> float:
    """`a @ b[: len(a)]`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def add_scaled(total: Vector, factor: float, values: Vector) -> None:
    """`total += factor * values[: len(total)]`."""
    for j in range(len(total)):
        total[j] += factor * values[j]


@kernel
def copy_values(source: Vector, target: Vector) -> None:
    """`target[: len(source)] = source`."""
    for j in range(len(source)):
        target[j] = source[j]


@kernel
def fill(target: Vector, value: float) -> None:
    """`target[:] = value`."""
    for j in range(len(target)):
        target[j] = value


@kernel
def mean_square(a: Vector, b: Vector) -> float:
    """The mean squared difference: the loss, if one is a label and the other its prediction."""
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return total / len(a)


@kernel
def count_missing(x: Vector) -> int:
    """How many values are NaN."""
    count = 0
    for j in range(len(x)):
        count += np.isnan(x[j])
    return count


@kernel
def count_below(keys: Vector, key: float) -> int:
    """How many of the sorted keys are under `key`."""
    # Halve the span while it is long; the rest is faster counted than searched.
    start, n = 0, len(keys)
    while n > 64:
        n_left = n // 2
        start += n_left * (keys[start + n_left - 1] < key)
        n -= n_left
    part = keys[start : start + n]
    for i in range(n):
        start += part[i] < key
    return start
