"""Which of the user's columns each column behind a pipeline's feature steps was made from."""

import copy
import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject._assessment import NO_COLUMN

# For each column, a position in the user's table, or NO_COLUMN if it mixes several or nobody can
# tell. An array without axes stands for any number of columns that all have that source.
Sources = NDArray[np.intp]


def column_names(X: Any) -> list[Any]:
    """The names of a table's columns, or else their positions. One axis is one column."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame.columns
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
    return list(range(shape[1] if len(shape) > 1 else 1))


def trace_sources(steps: list[Any], names: list[Any]) -> Sources:
    """Follow the columns of these `names` through fitted transformers."""
    sources = np.arange(len(names))
    # A ColumnTransformer takes named columns in any order, and ignores further ones.
    fitted_names = getattr(steps[0], "feature_names_in_", None)
    if fitted_names is not None and any(isinstance(name, str) for name in names):
        position = {name: j for j, name in enumerate(names)}
        sources = np.array([position.get(name, NO_COLUMN) for name in fitted_names])
    for step in steps:
        sources = _trace(step, sources)
    return sources


def _trace(step: Any, sources: Sources) -> Sources:
    if not sources.ndim or not hasattr(step, "transform"):
        return sources
    if isinstance(step, FrozenEstimator):
        return _trace(step.estimator, sources)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            sources = _trace(inner, sources)
        return sources
    if isinstance(step, ColumnTransformer):
        made = np.full(max(part.stop for part in step.output_indices_.values()), NO_COLUMN)
        for name, inner, selection in step.transformers_:
            part = step.output_indices_[name]
            if part.stop > part.start:
                made[part] = _trace(inner, sources[_positions(step, selection)])
        return made
    if isinstance(step, FunctionTransformer) and isinstance(step.func, np.ufunc | None):
        return sources
    return _trace_by_names(step, sources)


def _positions(step: ColumnTransformer, selection: Any) -> NDArray[np.intp]:
    position = {name: j for j, name in enumerate(getattr(step, "feature_names_in_", []))}
    if isinstance(selection, slice):
        # A slice of names includes its end.
        stop = position[selection.stop] + 1 if selection.stop in position else selection.stop
        chosen: Any = slice(position.get(selection.start, selection.start), stop, selection.step)
    else:
        chosen = [position.get(key, key) for key in np.atleast_1d(selection).tolist()]
    return np.arange(step.n_features_in_)[chosen]


def _trace_by_names(step: Any, sources: Sources) -> Sources:
    """Ask for the output names with marks as input names; a real name may be part of another."""
    nameless = copy.copy(step)
    vars(nameless).pop("feature_names_in_", None)
    try:
        names = nameless.get_feature_names_out([f"<skreject {j}>" for j in range(len(sources))])
    except (AttributeError, TypeError, ValueError):
        return _sole(sources)
    marks = ([int(j) for j in re.findall(r"<skreject (\d+)>", str(name))] for name in names)
    return np.array([_sole(sources[found] if found else sources) for found in marks])


def _sole(sources: Sources) -> Sources:
    return np.array(sources[0] if (sources == sources[0]).all() else NO_COLUMN)
