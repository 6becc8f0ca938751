"""What a stream estimator returns for the rows that it has decided."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject._contract import Assessment
from skreject._data import Floats


def make_assessment(
    prediction: Floats, score: Floats, details: Floats, columns: Any, names: Any, level: bool = True
) -> Assessment:
    """Name the parts of what the engine wrote. `columns` has each feature's column."""
    m = details.shape[1] // 3 - 1
    std, lower, upper = (
        details[:, i * m : (i + 1) * m].reshape(prediction.shape) for i in range(3)
    )
    chance, reason, feature = details[:, 3 * m :].T
    return Assessment(
        prediction,
        std.copy(),
        score,
        reason_code=reason.astype(int),
        column_code=columns[feature.astype(int)],
        column_names=names,
        lower=lower.copy() if level else None,
        upper=upper.copy() if level else None,
        miss_probability=None if np.isnan(chance[0]) else chance.copy(),
    )


class _Fields(NamedTuple):
    prediction: Floats
    score: Floats
    abstain: NDArray[np.bool_]
    row_id: NDArray[np.int64]


def _field(name: str) -> Any:
    return property(lambda self: getattr(self._assessment, name))


class Decision(_Fields):
    """What a stream estimator said about some rows, before it knew their labels.

    It has the attributes of an `Assessment` at level 0.9, and `row_id`. As a tuple, it unpacks to
    `prediction`, `score`, `abstain` and `row_id`.

    Attributes
    ----------
    prediction : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        A finite prediction for every row, abstained or not.
    score : ndarray of shape (n_samples,)
        The margin: higher is more trusted, and negative means abstain.
    abstain : ndarray of shape (n_samples,)
        True where the score is negative.
    row_id : ndarray of shape (n_samples,)
        Each row's position in the stream, from 0, which `learn` takes.
    std, lower, upper : ndarray of the same shape as `prediction`
        The standard deviation of the error, and the ends of the 90% interval.
    reason, column : ndarray of shape (n_samples,)
        Why a row is refused, and the column to blame if there is one.
    miss_probability : ndarray of shape (n_samples,), or None
        The chance that the error is over the tolerance, if the model has one.
    """

    # A live loop makes a decision for each row, so the engine's output is named only when read.
    _details: tuple[Any, ...]

    std, lower, upper = _field("std"), _field("lower"), _field("upper")
    reason, column = _field("reason"), _field("column")
    miss_probability = _field("miss_probability")

    @classmethod
    def _of(cls, said: Assessment, row_id: NDArray[np.int64]) -> Self:
        self = cls(said.prediction, said.score, said.abstain, row_id)
        self._assessment = said
        return self

    @cached_property
    def _assessment(self) -> Assessment:
        details, columns = self._details
        return make_assessment(self.prediction, self.score, details, *columns)

    def to_pandas(self) -> Any:
        """Make a pandas frame.

        Returns
        -------
        frame : pandas.DataFrame
            The columns of `Assessment.to_pandas`, and `row_id`.
        """
        return self._assessment.to_pandas().assign(row_id=self.row_id)

    def to_polars(self) -> Any:
        """Make a polars frame.

        Returns
        -------
        frame : polars.DataFrame
            The columns of `Assessment.to_polars`, and `row_id`.
        """
        return self._assessment.to_polars().with_columns(row_id=self.row_id)
