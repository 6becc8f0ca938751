"""Ridge regression from running moments.

Moments that are solved from scratch cannot drift or wind up, as recursive least squares does.
"""

import numpy as np

from skreject._online.engine.compiled.compiler import Matrix, kernel
from skreject._online.engine.compiled.vectors import dot


@kernel
def factorise(moments: Matrix, ridge: float, prior: float, factor: Matrix) -> None:
    """Cholesky's factor of the inputs' moments, and below it the targets' half-solved ones.

    `moments` has a row for each input and then each target, and a column for each input; only its
    lower triangle is read. The diagonal grows by the share `ridge` and the amount `prior`. The
    factor's diagonal is stored inverted, with 0 for an input that does not vary.
    """
    for i in range(len(moments)):
        line = factor[i]
        for j in range(min(i + 1, len(line))):
            rest = moments[i, j] - dot(line[:j], factor[j])
            if j < i:
                line[j] = rest * factor[j, j]
            else:
                rest += ridge * moments[i, i] + prior
                line[i] = 1 / np.sqrt(rest) if rest > 1e-300 else 0.0


@kernel
def solve(factor: Matrix, n_inputs: int, weights: Matrix) -> None:
    """One row of weights per target, on as many of the first inputs as `weights` has columns."""
    n = weights.shape[1]
    for t in range(len(weights)):
        own = weights[t]
        for i in range(n - 1, -1, -1):
            rest = factor[n_inputs + t, i]
            for k in range(i + 1, n):
                rest -= factor[k, i] * own[k]
            own[i] = rest * factor[i, i]
