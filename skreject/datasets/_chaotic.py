"""The synthetic streams of "Reject Options for Incremental Regression Scenarios"."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skreject._data import Floats
from skreject._params import check_choice, check_number, check_seed

State = tuple[float, ...]

# Steps that are dropped, so that each system starts on its attractor and each seed somewhere else.
BURN_IN = 1000
MAX_SEGMENT = 10_000_000


def _flow(field: Callable[..., State], h: float) -> Callable[..., State]:
    """One classical Runge-Kutta step of a system in three dimensions."""

    def step(x: float, y: float, z: float) -> State:
        a = field(x, y, z)
        b = field(x + h / 2 * a[0], y + h / 2 * a[1], z + h / 2 * a[2])
        c = field(x + h / 2 * b[0], y + h / 2 * b[1], z + h / 2 * b[2])
        d = field(x + h * c[0], y + h * c[1], z + h * c[2])
        return (
            x + h / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0]),
            y + h / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1]),
            z + h / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2]),
        )

    return step


def _lorenz(x: float, y: float, z: float) -> State:
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def _roessler(x: float, y: float, z: float) -> State:
    return -y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)


def _tinkerbell(x: float, y: float) -> State:
    return x * x - y * y + 0.9 * x - 0.6013 * y, 2 * x * y + 2 * x + 0.5 * y


def _duffing(x: float, y: float) -> State:
    return y, -0.2 * x + 2.75 * y - y**3


# Each system's step, a point in its basin, and how far from that point a seed may start.
SYSTEMS: dict[str, tuple[Callable[..., State], State, float]] = {
    "lorenz": (_flow(_lorenz, 0.01), (1.0, 1.0, 20.0), 5.0),
    "roessler": (_flow(_roessler, 0.1), (4.0, 0.0, 1.0), 1.0),
    "tinkerbell": (_tinkerbell, (-0.72, -0.64), 0.01),
    "duffing": (_duffing, (0.5, 0.5), 0.1),
}
STREAMS = ["lorenz-roessler", "roessler-lorenz", "tinkerbell-duffing", "duffing-tinkerbell"]


def make_chaotic_stream(
    name: str = "lorenz-roessler", segment_size: int = 2000, *, random_state: Any = None
) -> tuple[Floats, Floats]:
    """Generate a stream that switches from one chaotic system to another and back.

    The task is to predict the next state. These are the four streams of "Reject Options for
    Incremental Regression Scenarios" (doi:10.1007/978-3-031-15937-4_21), section 4.1. The paper
    gives no constants, so each system has its usual ones; Lorenz is sampled every 0.01 time units
    and Rössler every 0.1.

    Parameters
    ----------
    name : str, default="lorenz-roessler"
        The outer and the inner system: "lorenz-roessler" or "roessler-lorenz" with three
        dimensions, "tinkerbell-duffing" or "duffing-tinkerbell" with two.
    segment_size : int, default=2000
        The number of rows in each of the three segments, up to 10,000,000.
    random_state : int, RandomState or None, default=None
        Seeds the starting points.

    Returns
    -------
    X : ndarray of shape (3 * segment_size, n_dimensions)
        The states. The third segment goes on where the first left off.
    y : ndarray of the same shape
        The next row of the stream. At the end of a segment, that belongs to the other system.

    Examples
    --------
    >>> from skreject.datasets import make_chaotic_stream
    >>> X, y = make_chaotic_stream("duffing-tinkerbell", random_state=0)
    >>> X.shape, bool((X[1:] == y[:-1]).all())
    ((6000, 2), True)
    """
    check_choice("name", name, STREAMS)
    check_number("segment_size", segment_size, 1, MAX_SEGMENT, integer=True)
    check_seed(random_state)
    rng = check_random_state(random_state)
    first, second = name.split("-")
    outer, inner = _orbit(first, 2 * segment_size + 1, rng), _orbit(second, segment_size, rng)
    series = np.concatenate([outer[:segment_size], inner, outer[segment_size:]])
    return series[:-1].copy(), series[1:].copy()


def _orbit(system: str, n: int, rng: Any) -> Floats:
    step, centre, radius = SYSTEMS[system]
    state = tuple(rng.uniform(np.subtract(centre, radius), np.add(centre, radius)).tolist())
    orbit = np.empty((BURN_IN + n, len(state)))
    for i in range(len(orbit)):
        orbit[i] = state = step(*state)
    return orbit[BURN_IN:]
