"""Data checks: whatever users hold becomes a float64 array, or an error that names the cause."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, validate_data

Floats = NDArray[np.float64]

# Squares of such values, summed over any number of rows, still fit in a float64.
LARGEST_VALUE = 1e100


def check_features(estimator: Any, X: Any, *, reset: bool = False) -> Floats:
    """Return `X` as a C-ordered float64 matrix, which may hold NaN and may be `X` itself.

    With `reset`, record the number and names of the features on `estimator`; otherwise compare.
    """
    # scikit-learn's validation costs more than a stream's whole row, so a plain array of the
    # right width skips it.
    well_formed = (
        not reset
        and type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype.kind in "fiub"
        and X.shape[0] > 0
        and X.shape[1] == estimator.n_features_in_
        and not hasattr(estimator, "feature_names_in_")
    )
    if not well_formed:
        validate_data(estimator, X, reset=reset, skip_check_array=True, ensure_2d=False)
        X = _to_floats(X, "X", ensure_2d=True)
        if reset:
            estimator.n_features_in_ = X.shape[1]
        elif X.shape[1] != estimator.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
                f"{estimator.n_features_in_} features as input."
            )
    X = np.ascontiguousarray(X, dtype=np.float64)
    check_range(X, "X", getattr(estimator, "feature_names_in_", None))
    return X


def check_labels(y: Any, n_rows: int | None = None, name: str = "y") -> Floats:
    """Return `y` as a finite C-ordered float64 array, keeping its one or two axes."""
    if y is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    if not (type(y) is np.ndarray and y.dtype.kind in "fiub" and y.ndim in (1, 2) and y.size):
        y = _to_floats(y, name, ensure_2d=False)
    y = np.ascontiguousarray(y, dtype=np.float64)
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} must have {n_rows} rows; got {len(y)}."
        )
    if not plainly_in_range(y) and not np.abs(y).max() <= LARGEST_VALUE:
        columns = y.reshape(len(y), -1)
        check_range(columns, name, None)
        row = np.isnan(columns).any(axis=1).argmax()
        raise ValueError(f"{name} must be finite; it contains NaN in row {row}.")
    return y


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return one weight per row: finite, none negative, and not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = check_labels(sample_weight, n_rows, "sample_weight")
    if weight.ndim != 1:
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weight.shape}.")
    if weight.min() < 0:
        row = weight.argmin()
        raise ValueError(f"sample_weight must not be negative; got {weight[row]} in row {row}.")
    if not weight.any():
        raise ValueError("sample_weight must hold a weight above zero; all weights are zero.")
    return weight


def check_groups(groups: Any, n_rows: int, name: str = "groups") -> NDArray[np.intp]:
    """Return each row's group as its rank among the distinct group labels."""
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},); got {labels.shape}.")
    try:
        if (labels == labels).all():
            return np.unique(labels, return_inverse=True)[1]
    except TypeError:
        pass
    raise ValueError(f"{name} must hold labels of one type; got mixed types or a missing label.")


def _to_floats(values: Any, name: str, *, ensure_2d: bool) -> Floats:
    frame = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    # NumPy would read a date as a count of unknown units, and a missing one as -9e18.
    if (isinstance(values, np.ndarray) and values.dtype.kind in "mM") or (
        isinstance(frame, nw.Series) and frame.dtype.is_temporal()
    ):
        raise ValueError(f"{name} must be numeric; got type {values.dtype}. Encode it as numbers.")
    if isinstance(frame, nw.DataFrame):
        for column, dtype in frame.schema.items():
            # Object and Unknown may still hold numbers; the conversion finds out.
            if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
                raise ValueError(
                    f"{name} must be numeric; column {column!r} has type {dtype}. "
                    "Encode it as numbers first, for example in a Pipeline."
                )
    # scikit-learn's conversion of a frame costs as much as many rows of a stream.
    if isinstance(frame, nw.DataFrame) or (isinstance(frame, nw.Series) and not ensure_2d):
        array = np.asarray(values)
        if array.dtype.kind in "fiub" and array.size:
            return array.astype(np.float64, copy=False)
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        return check_array(
            values, dtype=np.float64, ensure_all_finite=False, ensure_2d=ensure_2d, input_name=name
        )
    except (TypeError, ValueError) as error:
        where = _first_bad_column(values, frame.columns if isinstance(frame, nw.DataFrame) else [])
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a dense, non-empty array of numbers{where}. {error}") from None


def _first_bad_column(values: Any, names: list[str]) -> str:
    cells = np.asarray(values, dtype=object)
    for j in range(cells.shape[1] if cells.ndim == 2 else 0):
        try:
            cells[:, j].astype(np.float64)
        except (TypeError, ValueError):
            return f"; column {names[j] if names else j!r} is not numeric"
    return ""


def plainly_in_range(values: Floats) -> bool:
    """One cheap call, which settles it for all but huge or missing values."""
    return float(np.vdot(values, values)) <= LARGEST_VALUE


def check_range(values: Floats, name: str, names: Any) -> None:
    # fmax and fmin pass over NaN, and need no copy of a large matrix.
    if not plainly_in_range(values) and (
        np.fmax.reduce(values, axis=None) > LARGEST_VALUE
        or np.fmin.reduce(values, axis=None) < -LARGEST_VALUE
    ):
        row, j = (int(i) for i in np.argwhere(np.abs(values) > LARGEST_VALUE)[0])
        raise ValueError(
            f"{name} must not contain infinity or a value beyond ±{LARGEST_VALUE:g}; got "
            f"{values[row, j]} in row {row}, column {j if names is None else names[j]!r}."
        )
