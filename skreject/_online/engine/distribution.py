"""Distribution functions of errors in units of their predicted size, over about the latest labels.

They give intervals of the errors' real shape, and the chance of a miss.
"""

import numpy as np
from scipy.special import expit

from skreject._online.engine.compiler import Vector, kernel
from skreject._online.engine.vectors import clip, count_below

# Each function is held at these points, which are densest around zero.
GRID = 0.1 * np.sinh(np.linspace(-9, 9, 128))
# The tails go by about this many labels. The middle needs only a quarter as many, and so keeps up
# with a drift.
CDF_HORIZON = 1000
# Before any label it is logistic with unit variance, which then counts as this many labels.
PRIOR_LABELS = 10


def prior_cdf(*shape: int) -> Vector:
    """An array of functions that have seen no label."""
    return np.tile(expit(GRID * np.pi / np.sqrt(3)), (*shape, 1))


@kernel
def add_value(cdf: Vector, grid: Vector, value: float, n_before: int) -> None:
    """Take one more value into the function."""
    start = 1 / (n_before + PRIOR_LABELS + 1)
    for i in range(len(grid)):
        rate = max(start, (1 + 12 * cdf[i] * (1 - cdf[i])) / CDF_HORIZON)
        # The floor keeps an empty tail out of the subnormal numbers, which are slow.
        cdf[i] += rate * ((1.0 if value <= grid[i] else 1e-100) - cdf[i])


@kernel
def _interpolate(xs: Vector, ys: Vector, i: int, x: float) -> float:
    i = min(max(i, 1), len(xs) - 1)
    return ys[i - 1] + clip((x - xs[i - 1]) / (xs[i] - xs[i - 1]), 0.0, 1.0) * (ys[i] - ys[i - 1])


@kernel
def quantile(cdf: Vector, grid: Vector, level: float) -> float:
    """The value under which lies this share."""
    return _interpolate(cdf, grid, count_below(cdf, level), level)


@kernel
def share_over(cdf: Vector, grid: Vector, value: float) -> float:
    """The share that lies over this value."""
    return 1 - _interpolate(grid, cdf, count_below(grid, value), value)
