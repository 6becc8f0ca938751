"""Distribution functions of errors in units of their predicted size, over about the latest labels.

They give intervals of the errors' real shape, and the chance of a miss.
"""

import numpy as np
from scipy.special import expit

from skreject._online.engine.compiled.compiler import Cube, Integers, Vector, kernel
from skreject._online.engine.compiled.structs import Struct
from skreject._online.engine.compiled.vectors import clip, count_below

# The tails go by about this many labels. The middle needs only a quarter as many, and so keeps up
# with a drift.
HORIZON = 1000
# Before any label a function is logistic with unit variance, which counts as this many labels.
PRIOR_LABELS = 10


class ErrorDistributions(Struct):
    """Each function's values at the points of a grid, which is densest around zero."""

    grid: Vector
    errors: Cube  # for answered and for refused rows: each output's error over its deviation
    n_errors: Integers  # of each of those two kinds
    misses: Vector  # the error over its allowance, in units of the predicted such ratio

    def __init__(self, n_outputs: int, n_points: int) -> None:
        self.grid = 0.1 * np.sinh(np.linspace(-9, 9, max(n_points, 2)))
        prior = expit(self.grid * np.pi / np.sqrt(3))
        self.errors, self.n_errors = np.tile(prior, (2, n_outputs, 1)), np.zeros(2, np.int64)
        self.misses = np.maximum(2 * prior - 1, 0)


@kernel
def add_value(cdf: Vector, grid: Vector, value: float, n_before: int) -> None:
    """Take one more value into the function."""
    start = 1 / (n_before + PRIOR_LABELS + 1)
    for i in range(len(grid)):
        rate = max(start, (1 + 12 * cdf[i] * (1 - cdf[i])) / HORIZON)
        # The floor keeps an empty tail out of the subnormal numbers, which are slow.
        cdf[i] += rate * ((1.0 if value <= grid[i] else 1e-100) - cdf[i])


@kernel
def interpolate(xs: Vector, ys: Vector, x: float) -> float:
    """The function at `x` if `xs` is the grid, and the quantile at level `x` if `ys` is."""
    i = min(max(count_below(xs, x), 1), len(xs) - 1)
    return ys[i - 1] + clip((x - xs[i - 1]) / (xs[i] - xs[i - 1]), 0.0, 1.0) * (ys[i] - ys[i - 1])
