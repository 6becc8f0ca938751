"""What every estimator with a reject option shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from skreject._assessment import (
    ANSWERED,
    INVALID,
    NO_COLUMN,
    NOISE,
    OUTSIDE,
    REASONS,
    UNFAMILIAR,
    WARM_UP,
    Assessment,
)
from skreject._data import Floats
from skreject._params import check_number
from skreject._storage.estimator import Stored, _reopen
from skreject._targets import Targets

__all__ = [
    "ANSWERED",
    "DEFAULT_LOSS_RATIO",
    "INVALID",
    "NOISE",
    "NO_COLUMN",
    "OUTSIDE",
    "REASONS",
    "UNFAMILIAR",
    "WARM_UP",
    "Assessment",
    "Promise",
    "RejectingRegressor",
    "Stored",
    "UnmetTargetWarning",
    "_reopen",  # every pickle names the loader by this path
    "fresh_fit",
]

# With no target, a row is refused when its expected loss is over this many times the mean loss.
DEFAULT_LOSS_RATIO = 2.0


class UnmetTargetWarning(UserWarning):
    """A target was out of reach; the message says what was reached instead."""


class Promise(NamedTuple):
    """What a fit expects of new rows that are like its own, at its present threshold."""

    targets: Targets
    targets_met: bool
    abstention: float  # the share of rows refused
    reasons: dict[str, float]  # the share of all rows refused for each reason; absent means 0
    rmse: Floats  # (n_outputs,): of the answered rows; NaN if there were none
    miss_rate: float | None  # among the answered rows; None without a tolerance
    n_rows: float  # the rows behind these figures, refused ones included; effective, if weighted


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


def check_level(level: Any) -> float:
    """Require the level of an interval."""
    check_number("level", level, 0, 1, "()")
    return float(level)


def interval_of(said: Assessment) -> tuple[Floats, Floats]:
    """The ends of an assessment's interval, which it must have."""
    if said.lower is None or said.upper is None:
        raise ValueError("This model gives no intervals.")
    return said.lower, said.upper


class RejectingRegressor(RegressorMixin, Stored):
    """The methods of the contract, all answered from one `_assess`.

    A subclass may also give `_explain(X)`, an array of rows by the columns of `X` or None, and
    `_promise()`, the `Promise` that `monitor` compares a new batch with.
    """

    def _assess(self, X: ArrayLike, level: float | None = None) -> Assessment:
        """Check `X` and judge each row alone, changing no state. No `level` means no interval."""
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
        said = self._assess(X)
        if said.std is None:
            raise ValueError("This model gives no standard deviation.")
        return said.prediction, said.std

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

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[Floats, Floats]:
        """Give an interval for each row's label, whether the row is answered or not.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge.
        level : float in (0, 1), default=0.9
            The chance that an output's interval holds its label.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The ends, shaped like `y`. They may lie unequally far from the prediction.
        """
        return interval_of(self._assess(X, check_level(level)))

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
