"""From a time series to a regression problem."""

import numpy as np
from numpy.typing import ArrayLike

from skreject._data import Floats, check_labels
from skreject._params import check_number


def make_next_step(series: ArrayLike, lags: int = 1, horizon: int = 1) -> tuple[Floats, Floats]:
    """Pair each stretch of a time series with the value `horizon` steps after it.

    Live, such a label is known only once `horizon - 1` further rows have been decided. So replay
    these rows with ``delay=horizon - 1``; less would use labels from the future.

    Parameters
    ----------
    series : array-like of shape (n_steps,) or (n_steps, n_channels)
        Finite values in time order.
    lags : int, default=1
        The number of steps in each row of `X`.
    horizon : int, default=1
        How many steps the label lies after the row's latest step.

    Returns
    -------
    X : ndarray of shape (n_steps - lags - horizon + 1, lags * n_channels)
        The steps side by side, oldest first.
    y : ndarray of shape (len(X),) or (len(X), n_channels)
        The labels, with as many axes as `series`.

    Examples
    --------
    >>> from skreject.datasets import make_next_step
    >>> X, y = make_next_step([0, 1, 2, 3, 4], lags=2, horizon=2)
    >>> X.tolist(), y.tolist()
    ([[0.0, 1.0], [1.0, 2.0]], [3.0, 4.0])
    """
    check_number("lags", lags, 1, integer=True)
    check_number("horizon", horizon, 1, integer=True)
    values = check_labels(series, name="series")
    n = len(values) - lags - horizon + 1
    if n < 1:
        raise ValueError(
            f"series must have at least lags + horizon = {lags + horizon} steps; got {len(values)}."
        )
    return np.column_stack([values[lag : lag + n] for lag in range(lags)]), values[-n:].copy()
