"""The paper's two rules on local outlier probabilities (LoOP)."""

from math import inf
from typing import Any

import numpy as np

from skreject._data import Floats
from skreject._online.limits import MAX_LOOP_WINDOW
from skreject._params import check_flag, check_number
from skreject.rejectors._base import Rejector


def _make_window(rule: Any, n_features: int, scale: bool) -> Any:
    from skreject._online.engine.rules.loop import OutlierWindow

    check_number("beta", rule.beta, 0, 1)
    check_number("window_size", rule.window_size, 2, MAX_LOOP_WINDOW, integer=True)
    check_number("n_neighbors", rule.n_neighbors, 1, rule.window_size - 1, integer=True)
    check_number("extent", rule.extent, 0, inf, "()")
    check_flag("scale", scale)
    k, size = int(rule.n_neighbors), int(rule.window_size)
    return OutlierWindow(n_features, k, size, float(rule.extent), bool(scale))


class LoOPDataRejector(Rejector):
    """Reject a row whose local outlier probability among the learned rows is over `beta`.

    The probability is exactly what LoOP gives when fitted to the window and the row together.
    The score is `beta` less that probability before its clip at 0. From "Reject Options for
    Incremental Regression Scenarios" (doi:10.1007/978-3-031-15937-4_21), section 3.2.

    Parameters
    ----------
    beta : float, default=0.5
        The highest probability that is answered.
    n_neighbors : int, default=10
        The size of each point's neighbourhood.
    window_size : int, default=1000
        The number of latest labelled rows to compare with, up to 20,000.
    extent : float, default=3.0
        LoOP's λ. Higher values give lower probabilities.
    scale : bool, default=True
        Divide each feature by its deviation in the window, measured anew every third turn of it.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor
    >>> from skreject.datasets import make_chaotic_stream
    >>> from skreject.rejectors import LoOPDataRejector
    >>> X, y = make_chaotic_stream("duffing-tinkerbell", 200, random_state=0)
    >>> model = OnlineRejectingRegressor(rejector=LoOPDataRejector(beta=0.8)).fit(X, y)
    >>> model.predict_abstain([X[-1], [9.0, 9.0]])
    array([False,  True])
    """

    def __init__(
        self,
        *,
        beta: float = 0.5,
        n_neighbors: int = 10,
        window_size: int = 1000,
        extent: float = 3.0,
        scale: bool = True,
    ) -> None:
        self.beta = beta
        self.n_neighbors = n_neighbors
        self.window_size = window_size
        self.extent = extent
        self.scale = scale

    def reset(self, n_features: int) -> None:
        """Check the parameters and empty the window."""
        self._window_ = _make_window(self, n_features, self.scale)

    def score(self, x: Floats, prediction: Floats) -> float:
        """`beta`, less the row's probability."""
        return self.beta - self._window_.probability(x)

    def update(self, x: Floats, error: float) -> None:
        """Add the row to the window."""
        self._window_.add(x)


class LoOPErrorRejector(Rejector):
    """Reject while the latest error's local outlier probability is over `beta`.

    The probability is exactly what LoOP gives when fitted to that error and the window before it.
    The score is `beta` less that probability before its clip at 0. From "Reject Options for
    Incremental Regression Scenarios" (doi:10.1007/978-3-031-15937-4_21), section 3.2.

    Parameters
    ----------
    beta : float, default=0.5
        The highest probability after which the next row is answered.
    n_neighbors : int, default=10
        The size of each error's neighbourhood.
    window_size : int, default=1000
        The number of earlier errors to compare with, up to 20,000.
    extent : float, default=3.0
        LoOP's λ. Higher values give lower probabilities.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor
    >>> from skreject.datasets import make_chaotic_stream
    >>> from skreject.rejectors import LoOPErrorRejector
    >>> X, y = make_chaotic_stream("roessler-lorenz", random_state=0)
    >>> model = OnlineRejectingRegressor(rejector=LoOPErrorRejector(), max_abstention=0.1)
    >>> round(float(model.partial_fit_predict(X, y).abstain.mean()), 1)
    0.1
    """

    def __init__(
        self,
        *,
        beta: float = 0.5,
        n_neighbors: int = 10,
        window_size: int = 1000,
        extent: float = 3.0,
    ) -> None:
        self.beta = beta
        self.n_neighbors = n_neighbors
        self.window_size = window_size
        self.extent = extent

    def reset(self, n_features: int) -> None:
        """Check the parameters and empty the window."""
        # On one axis, a scale cancels out of the probability.
        self._window_ = _make_window(self, 1, False)
        self._probability_ = 0.0

    def score(self, x: Floats, prediction: Floats) -> float:
        """`beta`, less the latest error's probability."""
        return self.beta - self._probability_

    def update(self, x: Floats, error: float) -> None:
        """Judge the error, and add it to the window."""
        point = np.array([error], np.float64)
        self._probability_ = self._window_.probability(point)
        self._window_.add(point)
