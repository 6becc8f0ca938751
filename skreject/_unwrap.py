"""The way through pipelines, searches, frozen estimators and target transforms."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject._contract import RejectingRegressor
from skreject._data import Floats, check_labels


class Unwrapped(NamedTuple):
    """The innermost estimator, and the transformers on the way to it, outermost first."""

    estimator: Any
    feature_steps: list[Any]
    label_steps: list[Any]

    def transform(self, X: Any) -> Any:
        """`X` as the estimator sees it."""
        for step in self.feature_steps:
            X = step.transform(X)
        return X

    def transform_y(self, y: Any) -> Any:
        """`y` as the estimator sees it."""
        for step in self.label_steps:
            y = _by_columns(step.transform, check_labels(y))
        return y

    def inverse_y(self, prediction: Floats) -> Floats:
        """The estimator's prediction in the units of `y`."""
        for step in reversed(self.label_steps):
            prediction = _by_columns(step.inverse_transform, prediction)
        return prediction

    def inverse_std(self, prediction: Floats, std: Floats) -> Floats:
        """The estimator's standard deviation in the units of `y`: half the width of g⁻¹(μ ± σ)."""
        if not self.label_steps:
            return std
        with np.errstate(all="ignore"):
            low, middle, high = (self.inverse_y(prediction + k * std) for k in (-1, 0, 1))
            # One end can leave the domain of the inverse, as Box-Cox's does; the other remains.
            one_sided = np.fmin(np.abs(high - middle), np.abs(middle - low))
            half_width = np.abs(high - low) / 2
            half_width = np.where(np.isfinite(half_width), half_width, one_sided)
            # A quantile transform is flat beyond its ends, and a deviation must stay positive.
            return np.fmax(half_width, np.spacing(np.abs(middle)))


def unwrap(model: Any) -> Unwrapped:
    """Open any nesting of wrappers. Nothing is copied, and the estimator may be unfitted."""
    feature_steps: list[Any] = []
    label_steps: list[Any] = []
    while True:
        # Frozen comes first, because it forwards every attribute of what it holds.
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *steps, model = (step for _, step in model.steps)
            feature_steps += [step for step in steps if hasattr(step, "transform")]
        elif isinstance(model, TransformedTargetRegressor):
            transformer, model = _open_target_transform(model)
            label_steps.append(transformer)
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif is_search(model):
            raise NotFittedError(
                f"This {type(model).__name__} has no best_estimator_. Fit it first, with refit."
            )
        else:
            break
    if label_steps and isinstance(model, RejectingRegressor):
        for name in ("max_rmse", "tolerance"):
            if getattr(model, name, None) is not None:
                raise ValueError(
                    f"Inside a TransformedTargetRegressor, {name}={getattr(model, name)!r} would "
                    "be read in the transformed units. Put the reject option outside: "
                    "SelectiveRegressor(TransformedTargetRegressor(...))."
                )
    return Unwrapped(model, feature_steps, label_steps)


def is_search(model: Any) -> bool:
    """Whether `model` is a parameter search. scikit-learn's base class for them is private."""
    return all(hasattr(model, name) for name in ("estimator", "refit", "scoring"))


def _open_target_transform(model: TransformedTargetRegressor) -> tuple[Any, Any]:
    if hasattr(model, "regressor_"):
        return model.transformer_, model.regressor_
    if model.transformer is not None:
        raise NotFittedError(
            "This TransformedTargetRegressor's transformer is not fitted. Fit the model first."
        )
    # A pair of functions has nothing to learn, so a stream can start inside it unfitted.
    return FunctionTransformer(model.func, model.inverse_func), model.regressor


def _by_columns(function: Any, values: Floats) -> Floats:
    # The copy keeps a transformer with copy=False off the caller's array.
    result = np.asarray(function(values.reshape(len(values), -1).copy()), dtype=np.float64)
    return result.reshape(values.shape) if result.size == values.size else result
