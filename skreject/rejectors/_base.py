"""What a rejector is."""

from typing import Self

from skreject._contract import Stored
from skreject._data import Floats
from skreject._params import raise_invalid


class Rejector(Stored):
    """The base of every rule. Subclass it, and write `score` and `update`.

    The estimator works on a clone, so parameters go in ``__init__`` as for any scikit-learn
    estimator. It handles late labels, targets, smoothing and the warm-up. The rule never sees a
    row whose features are all missing, or one for which the model had no usable prediction.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor
    >>> from skreject.datasets import make_chaotic_stream
    >>> from skreject.rejectors import Rejector
    >>> class LastError(Rejector):
    ...     error_ = 0.0
    ...     def score(self, x, prediction):
    ...         return 1.0 - self.error_
    ...     def update(self, x, error):
    ...         self.error_ = error
    >>> X, y = make_chaotic_stream(random_state=0)
    >>> model = OnlineRejectingRegressor(rejector=LastError(), max_abstention=0.2)
    >>> round(float(model.partial_fit_predict(X, y).abstain.mean()), 1)
    0.2
    """

    def reset(self, n_features: int) -> None:
        """Check the parameters and make the state, before the first row. Optional.

        Parameters
        ----------
        n_features : int
            The length of each `x` to come.
        """

    def score(self, x: Floats, prediction: Floats) -> float:
        """Judge the next row, changing no state.

        Parameters
        ----------
        x : ndarray of shape (n_features,)
            The row, with NaN where a value is missing.
        prediction : ndarray of shape (n_outputs,)
            What the model says.

        Returns
        -------
        score : float
            Higher is more trusted. Without a target, a negative score abstains; with one, only
            the order counts, so ties should be rare. A score that is not finite abstains.
        """
        raise NotImplementedError

    def update(self, x: Floats, error: float) -> None:
        """Take note of a row whose label has arrived.

        Parameters
        ----------
        x : ndarray of shape (n_features,)
            The row, with NaN where a value is missing.
        error : float
            The root of the loss of the prediction that was made for it.
        """
        raise NotImplementedError

    def _start(self, n_features: int) -> Self | None:
        """Get ready for a stream. Return this rule, or None if the error model gives the risk."""
        if type(self).score is Rejector.score or type(self).update is Rejector.update:
            raise_invalid("rejector", "a Rejector that defines both score and update", self)
        self.reset(n_features)
        return self
