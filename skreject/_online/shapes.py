"""The shape of the labels, which the first of them fixes. Kernels check no bounds, so this must."""

from skreject._data import Floats


def as_columns(y: Floats, n_outputs: int) -> Floats:
    """A copy of checked labels, with as many columns as the model has learned."""
    columns = y.reshape(len(y), -1)
    if columns.shape[1] != n_outputs:
        raise ValueError(
            f"y has {columns.shape[1]} output(s), but the model has learned {n_outputs}; got shape "
            f"{y.shape}. Call fit to start a new stream."
        )
    return columns.copy()
