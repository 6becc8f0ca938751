"""What every estimator with a reject option shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from skreject._data import Floats

# Raise this whenever fitted state changes after a release; CONTRIBUTING.md has the steps.
FORMAT_VERSION = 1

# With no target, a row is refused when its expected loss is over this many times the mean loss.
DEFAULT_LOSS_RATIO = 2.0


class UnmetTargetWarning(UserWarning):
    """A target was out of reach; the message says what was reached instead."""


class Assessment(NamedTuple):
    """All that an estimator says about some rows."""

    prediction: Floats
    std: Floats | None
    score: Floats


class Stored(BaseEstimator):
    """An estimator whose pickle carries the format version."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The version goes ahead of the state, which a newer release may have made unreadable.
        return _reopen, (type(self), FORMAT_VERSION), self.__getstate__()


def _reopen(cls: type[Stored], version: int) -> Stored:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {cls.__name__} was stored in format {version}, but this release of skreject "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skreject to open it."
        )
    return cls.__new__(cls)


@contextmanager
def fresh_fit(estimator: BaseEstimator) -> Iterator[None]:
    """Drop the fitted attributes for the block, and put them back if it fails or is interrupted.

    Fitted attributes are those that end in an underscore, private ones included.
    """
    state = vars(estimator)
    before = dict(state)
    for name in before:
        if name.endswith("_") and not name.startswith("__"):
            del state[name]
    try:
        yield
    except BaseException:
        state.clear()
        state.update(before)
        raise


class RejectingRegressor(RegressorMixin, Stored):
    """The four questions of the contract, all answered from one `_assess`."""

    def _assess(self, X: ArrayLike) -> Assessment:
        """Check `X` and judge each row alone, changing no state."""
        raise NotImplementedError

    def _predict(self, X: ArrayLike) -> Floats:
        """The prediction alone, for an estimator that has a shorter way to it."""
        return self._assess(X).prediction

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict every row, abstained or not.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        return_std : bool, default=False
            Also return the standard deviation.

        Returns
        -------
        prediction : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Finite values, shaped like `y`.
        std : ndarray of the same shape
            Only with `return_std`.
        """
        if not return_std:
            return self._predict(X)
        prediction, std, _ = self._assess(X)
        if std is None:
            raise ValueError('A standard deviation needs rejector="risk"; this rule has none.')
        return prediction, std

    def predict_std(self, X: ArrayLike) -> Floats:
        """Give the standard deviation of each prediction's error.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge.

        Returns
        -------
        std : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Positive values in the units of `y`, shaped like `y`.
        """
        return self.predict(X, return_std=True)[1]

    def score_samples(self, X: ArrayLike) -> Floats:
        """Give each row's margin: higher is more trusted, and negative means abstain.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge.

        Returns
        -------
        score : ndarray of shape (n_samples,)
            Finite values without a unit.
        """
        return self._assess(X).score

    def predict_abstain(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Say which rows get no answer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge.

        Returns
        -------
        abstain : ndarray of shape (n_samples,)
            True where `score_samples` is negative.
        """
        return self.score_samples(X) < 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags
