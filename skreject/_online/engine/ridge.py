"""Ridge regression from running moments.

Moments that are solved from scratch cannot drift or wind up, as recursive least squares does.
"""

import numpy as np

from skreject._online.engine.compiler import Matrix, kernel
from skreject._online.engine.vectors import add_scaled, dot


@kernel
def factorise(moments: Matrix, ridge: float, prior: float, factor: Matrix) -> None:
    """Cholesky's factor of the inputs' moments, and below it the targets' half-solved ones.

    `moments` has a row for each input and then each target, and a column for each input; only its
    lower triangle is read. The diagonal grows by the share `ridge` and the amount `prior`. The
    factor's diagonal is stored inverted, with 0 for an input that does not vary.
    """
    n = moments.shape[1]
    for i in range(len(moments)):
        line = factor[i]
        for j in range(min(i, n)):
            line[j] = (moments[i, j] - dot(line[:j], factor[j])) * factor[j, j]
        if i < n:
            rest = moments[i, i] * (1 + ridge) + prior - dot(line[:i], line)
            line[i] = 1 / np.sqrt(rest) if rest > 1e-300 else 0.0


@kernel
def solve(factor: Matrix, n_inputs: int, weights: Matrix) -> None:
    """One row of weights per target, on as many of the first inputs as `weights` has columns."""
    for t in range(len(weights)):
        own = weights[t]
        for i in range(len(own)):
            own[i] = factor[n_inputs + t, i]
        for i in range(len(own) - 1, -1, -1):
            own[i] *= factor[i, i]
            add_scaled(own[:i], -own[i], factor[i])
