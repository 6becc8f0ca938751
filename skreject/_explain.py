"""How much each of the user's columns raises a row's risk."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from skreject._assessment import NO_COLUMN
from skreject._data import Floats
from skreject._sources import column_names, trace_sources
from skreject._unwrap import Unwrapped, unwrap_rejecting

# Each value is swapped for those of so many typical rows, and the median change counts.
N_TYPICAL = 15
# Fewer rows than this cannot say what is typical.
FEWEST_TYPICAL = 5
# Rows are explained so many at a time, so that memory does not grow with their number.
CHUNK_ROWS = 1024


def explain(model: Any, X: ArrayLike, *, background: ArrayLike | None = None) -> Floats:
    """Say how much each column raises each row's risk over that of a typical row.

    The columns are those of `X`, also where a pipeline encodes them. A model knows its typical
    rows only as it sees them, so behind a step that mixes columns, such as a PCA, the typical rows
    come from `background`.

    Parameters
    ----------
    model : estimator
        A fitted estimator with a reject option, wrapped or not, as for `predict_abstain`.
    X : array-like of shape (n_samples, n_features)
        Rows as `model.predict` takes them.
    background : array-like of shape (n_rows, n_features), default=None
        Rows to compare with, in the same form as `X`. By default, the model's training rows, or
        where it cannot use those, the rows of `X`.

    Returns
    -------
    effect : ndarray of shape (n_samples, n_features)
        By how much the row's score would rise if that column held a typical value. A negative
        effect means that the column makes the row safer than usual.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from skreject import SelectiveRegressor, explain
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(1000, 3))
    >>> y = X[:, 0] + rng.normal(size=1000) * np.where(X[:, 2] > 0.8, 1.0, 0.1)
    >>> model = SelectiveRegressor(Ridge(), random_state=0).fit(X, y)
    >>> explain(model, [[0.5, 0.5, 0.9]], background=X).argmax(axis=1)
    array([2])
    """
    unwrapped = unwrap_rejecting(model)
    if background is None and hasattr(unwrapped.estimator, "_explain"):
        effect = explain_through(unwrapped, X, unwrapped.estimator._explain)
        if effect is not None:
            return effect
    return _explain_against(unwrapped, X, X if background is None else background)


def swap_effects(
    risk: Callable[[Any, NDArray[np.intp]], Floats],
    table: Any,
    typical: Any,
    columns: Sequence[Any] | None = None,
    average: Callable[..., Floats] = np.median,
) -> Floats:
    """(rows, columns): how far each row's risk falls if one column takes the `typical` values.

    Both tables are arrays, or narwhals frames. `risk(rows, origin)` judges rows that were made from
    those at the positions `origin`. Each of `columns` is a position, or for arrays several that are
    swapped together. The median suits a risk that jumps where a made-up row is unfamiliar.
    """
    if columns is None:
        columns = range(table.shape[1] if len(table.shape) > 1 else 1)
    effect = np.empty((len(table), len(columns)))
    for start in range(0, len(table), CHUNK_ROWS):
        rows = np.arange(start, min(start + CHUNK_ROWS, len(table)))
        own = risk(nw.to_native(_take(table, rows), pass_through=True), rows)
        origin = np.repeat(rows, len(typical))
        repeated = _take(table, origin)
        donors = _take(typical, np.tile(np.arange(len(typical)), len(rows)))
        for k, column in enumerate(columns):
            swapped = risk(_swap(repeated, donors, column), origin).reshape(len(rows), -1)
            effect[rows, k] = own - average(swapped, axis=1)
    return effect


def explain_through(
    model: Unwrapped, X: Any, explain_inside: Callable[[Any], Floats | None]
) -> Floats | None:
    """The innermost estimator's own explanation, summed by the columns of `X`.

    None if it has none, or if a step on the way mixes columns.
    """
    if not model.feature_steps:
        return explain_inside(X)
    encoded, names = model.transform(X), column_names(X)
    sources = trace_sources(model.feature_steps, names)
    if (sources == NO_COLUMN).any() or (effect := explain_inside(encoded)) is None:
        return None
    sources = np.broadcast_to(sources, effect.shape[1:])
    return effect @ (sources[:, None] == np.arange(len(names)))


def _explain_against(model: Unwrapped, X: Any, background: Any) -> Floats:
    """Take the typical rows from `background`, and let the model itself judge the swapped ones."""
    said = model.assess(background)
    ordinary = np.flatnonzero(np.isin(said.reason, ["", "noise"]))
    if len(ordinary) < FEWEST_TYPICAL:
        raise ValueError(
            f"To explain this model, background must hold at least {FEWEST_TYPICAL} rows that are "
            f"like its training rows; got {len(ordinary)}. Pass some training rows as background."
        )
    # Evenly spaced by score, so that the choice is free of chance and of the rows' order.
    ranked = ordinary[np.argsort(said.score[ordinary], kind="stable")]
    n_typical = min(N_TYPICAL, len(ranked))
    typical = ranked[((np.arange(n_typical) + 0.5) * len(ranked) / n_typical).astype(int)]

    # A bad X is reported by the model, in its own words.
    model.assess(X)
    table, others = _as_table(X), _as_table(background)
    kinds = {getattr(rows, "implementation", None) for rows in (table, others)}
    if len(kinds) > 1 or column_names(X) != column_names(background):
        raise ValueError("background must be the same kind of table as X, with the same columns.")
    return swap_effects(lambda rows, _: -model.assess(rows).score, table, _take(others, typical))


def _as_table(X: Any) -> Any:
    table = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return table
    array = X.toarray() if issparse(X) else np.asanyarray(X)
    # NumPy would turn the numbers beside the text into text too.
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def _take(table: Any, rows: NDArray[np.intp]) -> Any:
    return nw.maybe_reset_index(table[rows]) if isinstance(table, nw.DataFrame) else table[rows]


def _swap(table: Any, donors: Any, j: Any) -> Any:
    if isinstance(table, nw.DataFrame):
        return table.with_columns(donors.get_column(table.columns[j])).to_native()
    if table.ndim == 1:
        return donors
    swapped = table.astype(np.result_type(table, donors))
    swapped[:, j] = donors[:, j]
    return swapped
