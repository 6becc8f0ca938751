"""The way through pipelines, searches, frozen estimators and target transforms."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject._contract import INVALID, NO_COLUMN, NOISE, Assessment, RejectingRegressor
from skreject._data import Floats, check_labels
from skreject._params import raise_invalid
from skreject._sources import column_names, trace_sources

WRAPPERS = "alone or inside a Pipeline, search, FrozenEstimator or TransformedTargetRegressor"
TARGETS_ON_LABELS = ("max_rmse", "max_normalized_mse", "tolerance", "relative_tolerance")

Said = TypeVar("Said", bound=Assessment)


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

    def check_steps(self) -> None:
        """Let the estimator object to the steps before it, as a certificate may."""
        if self.feature_steps and hasattr(self.estimator, "_check_steps"):
            self.estimator._check_steps(self.feature_steps)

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

    def inverse_interval(
        self, prediction: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """The estimator's interval in the units of `y`."""
        for step in reversed(self.label_steps):
            inverse = step.inverse_transform
            with np.errstate(all="ignore"):
                # The inverse may fall, and that of a root turns round at zero.
                points = (lower, upper, np.clip(0.0, lower, upper))
                images = [_invert_toward(inverse, point, prediction) for point in points]
                prediction = _by_columns(inverse, prediction)
            lower, upper = np.fmin.reduce(images), np.fmax.reduce(images)
        return lower, upper

    def assess(self, X: Any, level: float | None = None) -> Assessment:
        """All that the estimator says about the user's rows, in the user's terms."""
        encoded, estimator = self.transform(X), self.estimator
        if isinstance(estimator, RejectingRegressor):
            return self.restate(estimator._assess(encoded, level), X)
        prediction, score = estimator.predict(encoded), estimator.score_samples(encoded)
        return self.restate(Assessment(np.asarray(prediction), None, np.asarray(score)), X)

    def restate(self, said: Said, X: Any) -> Said:
        """Put what the estimator said in the units of `y`, and in the columns of the user's `X`."""
        if self.feature_steps and said.column_code is not None:
            code, names = said.column_code.astype(np.intp), None
            blamed = code != NO_COLUMN
            if blamed.any():
                names = column_names(X)
                sources = trace_sources(self.feature_steps, names)
                code[blamed] = sources[code[blamed]] if sources.ndim else sources
            said = replace(said, column_code=code, column_names=names)
        if not self.label_steps:
            return said
        with np.errstate(all="ignore"):
            prediction = self.inverse_y(said.prediction)
        lower, upper = said.lower, said.upper
        if lower is not None and upper is not None:
            lower, upper = self.inverse_interval(said.prediction, lower, upper)
        # The estimator cannot know that its answer overflowed on the way out.
        sound = np.isfinite(prediction).reshape(len(said.score), -1).all(axis=1)
        reason, column = said.reason_code, said.column_code
        return replace(
            said,
            prediction=prediction,
            std=None if said.std is None else self.inverse_std(said.prediction, said.std),
            lower=lower,
            upper=upper,
            score=np.where(sound, said.score, -np.finfo(np.float32).max),
            reason_code=np.where(sound, NOISE if reason is None else reason, INVALID),
            column_code=None if column is None else np.where(sound, column, NO_COLUMN),
        )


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
        for name in TARGETS_ON_LABELS:
            if getattr(model, name, None) is not None:
                raise ValueError(
                    f"Inside a TransformedTargetRegressor, {name}={getattr(model, name)!r} would "
                    "be read in the transformed units. Put the reject option outside: "
                    "SelectiveRegressor(TransformedTargetRegressor(...))."
                )
    return Unwrapped(model, feature_steps, label_steps)


def unwrap_rejecting(model: Any) -> Unwrapped:
    """Open a model that must hold a regressor with a reject option."""
    unwrapped = unwrap(model)
    if not all(hasattr(unwrapped.estimator, name) for name in ("predict", "score_samples")):
        raise_invalid(
            "model",
            f"a regressor with a reject option, such as a SelectiveRegressor, {WRAPPERS}",
            unwrapped.estimator,
        )
    unwrapped.check_steps()
    return unwrapped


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


def _invert_toward(inverse: Any, values: Floats, anchor: Floats) -> Floats:
    """Invert `values`. One beyond the inverse's domain stops at its edge, seen from `anchor`."""
    result = _by_columns(inverse, values)
    lost = ~np.isfinite(result)
    rows = lost.reshape(len(lost), -1).any(axis=1)
    if rows.any():
        inside, outside = anchor[rows], values[rows]
        # Bisection, down to the last bit.
        for _ in range(np.finfo(np.float64).nmant):
            middle = (inside + outside) / 2
            sound = np.isfinite(_by_columns(inverse, middle))
            inside, outside = np.where(sound, middle, inside), np.where(sound, outside, middle)
        result[rows] = np.where(lost[rows], _by_columns(inverse, inside), result[rows])
    return result


def _by_columns(function: Any, values: Floats) -> Floats:
    # The copy keeps a transformer with copy=False off the caller's array.
    result = np.asarray(function(values.reshape(len(values), -1).copy()), dtype=np.float64)
    return result.reshape(values.shape) if result.size == values.size else result
