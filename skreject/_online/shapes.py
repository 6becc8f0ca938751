"""The shape of the labels, which the first of them fixes. Kernels check no bounds, so this must."""

from typing import Any

import numpy as np

from skreject._data import LARGEST_VALUE, Floats, check_labels


def check_one_label(y: Any) -> Floats:
    """One row's label, which may come without the first axis."""
    # A plain number is the usual case, and NumPy's checks would cost as much as learning it.
    value = y.item() if type(y) is np.ndarray and y.shape == (1,) and y.dtype.kind == "f" else y
    if isinstance(value, float) and abs(value) <= LARGEST_VALUE:
        return np.array((value,))
    if y is not None:
        y = np.asarray(y)
        y = y[None] if y.ndim == 0 or (y.ndim == 1 and y.size > 1) else y
    return check_labels(y, 1)


def as_columns(y: Floats, n_outputs: int) -> Floats:
    """A copy of checked labels, with as many columns as the model has learned."""
    if n_outputs == 1 == y.ndim:
        return y[:, None].copy()
    columns = y.reshape(len(y), -1)
    if columns.shape[1] != n_outputs:
        raise ValueError(
            f"y has {columns.shape[1]} output(s), but the model has learned {n_outputs}; got shape "
            f"{y.shape}. Call fit to start a new stream."
        )
    return columns.copy()
