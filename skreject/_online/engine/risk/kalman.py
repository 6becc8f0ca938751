"""A small linear model that follows a drifting target."""

import numpy as np

from skreject._online.engine.compiled.compiler import Matrix, Vector, kernel
from skreject._online.engine.compiled.vectors import dot


@kernel
def kalman_step(
    weights: Vector,
    covariance: Matrix,
    inputs: Vector,
    residual: float,
    noise: float,
    prior: float,
    drift: float,
    work: Vector,
) -> None:
    """One step of a Kalman filter on the weights.

    The covariance relaxes by `drift` toward `prior` times the identity. Unlike a forgetting factor,
    that keeps it bounded when an input never varies.
    """
    n = len(inputs)
    gain = work[:n]
    for i in range(n):
        gain[i] = dot(covariance[i], inputs)
    scale = 1 / np.sqrt(noise + max(dot(gain, inputs), 0.0))
    for i in range(n):
        gain[i] *= scale
        weights[i] += gain[i] * scale * residual
    for i in range(n):
        line, own = covariance[i], gain[i]
        for j in range(n):
            line[j] = (1 - drift) * (line[j] - own * gain[j])
        line[i] += drift * prior
