"""The paper's best rule: reject from a drift alarm until the error has settled."""

from importlib import import_module
from math import inf
from typing import Any

from skreject._data import Floats
from skreject._params import check_number, raise_invalid
from skreject.rejectors._base import Rejector
from skreject.rejectors._error_means import ErrorMeans
from skreject.rejectors._page_hinkley import PageHinkley


class DriftRejector(Rejector):
    """Reject from an alarm on the errors until their rolling mean is back down.

    A drift detector watches each error over the long-run mean error, so units do not matter. From
    an alarm it pauses, and rows are rejected until the rolling mean error is under `alpha` times
    the long-run mean. From "Reject Options for Incremental Regression Scenarios"
    (doi:10.1007/978-3-031-15937-4_21), section 3.1.

    The score is negative exactly while the detector pauses. On either side of zero it falls as the
    rolling mean rises, which says how near the next alarm or the release is.

    Parameters
    ----------
    threshold : float, default=20.0
        The threshold of the Page-Hinkley test for a rise, in long-run mean errors. Lower
        values raise more alarms.
    alpha : float, default=1.0
        Scales the long-run mean that ends a rejection. Lower values reject for longer.
    window_size : int, default=20
        The number of errors in the rolling mean.
    detector : river drift detector, default=None
        Any of river's detectors for real values, in place of Page-Hinkley and `threshold`. It is
        cloned, never changed.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor
    >>> from skreject.datasets import make_chaotic_stream
    >>> from skreject.rejectors import DriftRejector
    >>> X, y = make_chaotic_stream("roessler-lorenz", random_state=0)
    >>> model = OnlineRejectingRegressor(rejector=DriftRejector(threshold=10.0))
    >>> abstain = model.partial_fit_predict(X, y).abstain
    >>> bool(abstain[1990]), bool(abstain[2010])  # the system changes at row 2000
    (False, True)
    """

    def __init__(
        self,
        *,
        threshold: float = 20.0,
        alpha: float = 1.0,
        window_size: int = 20,
        detector: Any = None,
    ) -> None:
        self.threshold = threshold
        self.alpha = alpha
        self.window_size = window_size
        self.detector = detector

    def reset(self, n_features: int) -> None:
        """Check the parameters and start a fresh detector."""
        check_number("threshold", self.threshold, 0, inf, "()")
        check_number("alpha", self.alpha, 0, inf, "()")
        self._errors_ = ErrorMeans(self.window_size)
        if self.detector is None:
            self._detector_: Any = PageHinkley(float(self.threshold))
        elif isinstance(self.detector, import_module("river.base").DriftDetector):
            self._detector_ = self.detector.clone()
        else:
            raise_invalid(
                "detector", "None or a river drift detector for real values", self.detector
            )
        self._paused_ = False

    def score(self, x: Floats, prediction: Floats) -> float:
        """A value in (0, 1] while the detector watches, and a negative one while it pauses."""
        ratio = self._errors_.ratio
        return -0.01 - ratio if self._paused_ else 1 / (1 + ratio)

    def update(self, x: Floats, error: float) -> None:
        """Show the error to the detector, or see whether the pause is over."""
        relative = self._errors_.add(error)
        if self._paused_:
            self._paused_ = self._errors_.ratio >= self.alpha
        else:
            self._detector_.update(relative)
            self._paused_ = self._detector_.drift_detected
