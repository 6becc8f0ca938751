"""What an estimator says about some rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from skreject._data import Floats

REASONS = ("", "noise", "unfamiliar", "outside", "invalid", "warm-up")
ANSWERED, NOISE, UNFAMILIAR, OUTSIDE, INVALID, WARM_UP = range(len(REASONS))
NO_COLUMN = -1


# A live stream makes one of these for each row, so nothing is checked or spelled until it is read.
@dataclass(eq=False, repr=False)
class Assessment:
    """All that a model says about some rows, as `skreject.assess` returns it.

    Attributes
    ----------
    prediction : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        A prediction for every row, answered or not.
    std : ndarray of the same shape, or None
        The standard deviation of its error, if the model gives one.
    lower, upper : ndarray of the same shape, or None
        The ends of the prediction interval, if there is one.
    score : ndarray of shape (n_samples,)
        The margin: higher is more trusted, and negative means abstain.
    abstain : ndarray of bool of shape (n_samples,)
        True where the score is negative.
    reason : ndarray of str of shape (n_samples,)
        Empty for an answered row. Otherwise "noise" (the expected error or the chance of a miss is
        too large), "unfamiliar" (the row lies far from all training rows), "outside" (a column is
        out of range, unknown or unexpectedly missing), "invalid" (no features, or a result that is
        not finite) or "warm-up" (a stream has seen too little).
    column : ndarray of object of shape (n_samples,)
        The name of the column that is to blame, or its position if `X` has no names. None where
        no single column is.
    miss_probability : ndarray of shape (n_samples,), or None
        The chance that the error is over the tolerance, if the model has one.
    """

    prediction: Floats
    std: Floats | None
    score: Floats
    # Both codes are read on refused rows only. A refused row without a reason counts as noise.
    reason_code: NDArray[np.integer] | None = None
    column_code: NDArray[np.integer] | None = None  # a position in X, or NO_COLUMN
    column_names: Sequence[Any] | NDArray[Any] | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    miss_probability: Floats | None = None
    index: Any = None  # that of a pandas X, for `to_pandas`

    _FRAME_FIELDS: ClassVar[tuple[str, ...]] = (
        *("prediction", "std", "lower", "upper", "score", "abstain"),
        *("reason", "column", "miss_probability"),
    )

    @cached_property
    def abstain(self) -> NDArray[np.bool_]:
        return self.score < 0

    @cached_property
    def reason(self) -> NDArray[np.str_]:
        code = NOISE if self.reason_code is None else np.maximum(self.reason_code, NOISE)
        return np.array(REASONS)[np.where(self.abstain, code, ANSWERED)]

    @cached_property
    def column(self) -> NDArray[np.object_]:
        column = np.full(len(self.score), None)
        if self.column_code is not None:
            blamed = self.abstain & (self.column_code != NO_COLUMN)
            found = self.column_code[blamed]
            if self.column_names is not None:
                found = np.fromiter(self.column_names, object)[found]
            column[blamed] = found
        return column

    def to_pandas(self) -> Any:
        """Make a pandas frame, with the index of `X` if that was a pandas frame.

        Returns
        -------
        frame : pandas.DataFrame
            A column for each attribute that is not None. Several outputs give `prediction_0`,
            `prediction_1` and so on.
        """
        import pandas as pd

        return pd.DataFrame(self._frame_columns(), index=self.index)

    def to_polars(self) -> Any:
        """Make a polars frame.

        Returns
        -------
        frame : polars.DataFrame
            The columns of `to_pandas`, with `column` as text.
        """
        import polars as pl

        names = [None if name is None else str(name) for name in self.column]
        return pl.DataFrame(self._frame_columns() | {"column": pl.Series(names, dtype=pl.String)})

    def _frame_columns(self) -> dict[str, Any]:
        columns = {}
        for name, values in self._given().items():
            if values.size == len(values):
                columns[name] = values.ravel()
            else:
                columns |= {f"{name}_{j}": output for j, output in enumerate(values.T)}
        return columns

    def _given(self) -> dict[str, NDArray[Any]]:
        fields = {name: getattr(self, name) for name in self._FRAME_FIELDS}
        return {name: values for name, values in fields.items() if values is not None}

    def __repr__(self) -> str:
        lines = [
            f"    {name}={np.array2string(values, precision=4, threshold=8, separator=', ')},"
            for name, values in self._given().items()
        ]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])
