"""The default rule: an online model of the next row's loss."""

from math import inf
from typing import Self

from skreject._contract import DEFAULT_LOSS_RATIO
from skreject._params import check_number
from skreject.rejectors._base import Rejector


class RiskRejector(Rejector):
    """Reject the rows with the highest expected loss, and those outside the learned range.

    A Gamma regression, updated with every label, predicts the loss from the recent errors at
    several time scales, a curve over each feature, and what the regressor knows about the row:
    how far its neighbours are, how much they disagree and how wrong they were themselves. With a
    tolerance, it ranks the rows by their chance of a miss. It runs compiled inside the estimator,
    and has no `score` or `update` to call or to override.

    Parameters
    ----------
    ratio : float, default=2.0
        Without a target, a row is rejected if its expected loss is over this many times the mean
        loss of about the latest 5,000 labels. It may be changed within a stream.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor
    >>> from skreject.datasets import make_chaotic_stream
    >>> from skreject.rejectors import RiskRejector
    >>> X, y = make_chaotic_stream("roessler-lorenz", random_state=0)
    >>> model = OnlineRejectingRegressor(rejector=RiskRejector(ratio=3.0))
    >>> abstain = model.partial_fit_predict(X, y).abstain
    >>> bool(abstain[1990]), bool(abstain[2005])  # the system changes at row 2000
    (False, True)
    """

    def __init__(self, *, ratio: float = DEFAULT_LOSS_RATIO) -> None:
        self.ratio = ratio

    def _start(self, n_features: int) -> Self | None:
        check_number("ratio", self.ratio, 0, inf, "()")
        for name in ("reset", "score", "update"):
            if getattr(type(self), name) is not getattr(Rejector, name):
                raise ValueError(
                    f"{type(self).__name__} overrides {name}, but a RiskRejector runs compiled and "
                    "never calls it. Derive a rule of your own from Rejector."
                )
        return None
