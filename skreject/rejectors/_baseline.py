"""The paper's baseline."""

from math import inf

from skreject._data import Floats
from skreject._params import check_number
from skreject.rejectors._base import Rejector
from skreject.rejectors._error_means import ErrorMeans


class BaselineRejector(Rejector):
    """Reject while the recent error is over `gamma` times the long-run mean error.

    From "Reject Options for Incremental Regression Scenarios"
    (doi:10.1007/978-3-031-15937-4_21), section 3.3.

    Parameters
    ----------
    gamma : float, default=1.5
        Scales the long-run mean. Lower values reject more.
    window_size : int, default=5
        The recent error is the mean of this many of the latest errors.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor
    >>> from skreject.datasets import make_chaotic_stream
    >>> from skreject.rejectors import BaselineRejector
    >>> X, y = make_chaotic_stream("roessler-lorenz", random_state=0)
    >>> model = OnlineRejectingRegressor(rejector=BaselineRejector(gamma=2.0))
    >>> abstain = model.partial_fit_predict(X, y).abstain
    >>> bool(abstain[1990]), bool(abstain[2010])  # the system changes at row 2000
    (False, True)
    """

    def __init__(self, *, gamma: float = 1.5, window_size: int = 5) -> None:
        self.gamma = gamma
        self.window_size = window_size

    def reset(self, n_features: int) -> None:
        """Check the parameters and forget all errors."""
        check_number("gamma", self.gamma, 0, inf, "()")
        self._errors_ = ErrorMeans(self.window_size)

    def score(self, x: Floats, prediction: Floats) -> float:
        """`gamma`, less the recent error over the long-run mean."""
        return self.gamma - self._errors_.ratio

    def update(self, x: Floats, error: float) -> None:
        """Add the error to both means."""
        self._errors_.add(error)
