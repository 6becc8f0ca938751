"""The user's model: fitted with its weights, and asked for whatever spread it offers."""

from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.validation import has_fit_parameter

from skreject._data import Floats
from skreject._params import raise_invalid
from skreject._unwrap import is_search, unwrap


class Opinion(NamedTuple):
    """What the model says of some rows. Values may be non-finite."""

    prediction: Floats  # (n_samples, n_outputs)
    spread: Floats  # (n_samples,), in the units of y; 0 if the model offers none


class WrapperMixin(MetaEstimatorMixin):
    """An estimator that takes missing values and several outputs only if its model does."""

    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags


def check_model(model: Any) -> None:
    """Require a regressor whose rows can be split."""
    if (
        isinstance(model, type)
        or not all(hasattr(model, name) for name in ("fit", "__sklearn_tags__"))
        or not (is_regressor(model) or (hasattr(model, "predict") and not is_classifier(model)))
        or get_tags(model).input_tags.pairwise
    ):
        raise_invalid("estimator", "a scikit-learn regressor without a precomputed kernel", model)


def seeded_clone(model: Any, seed: int | None) -> Any:
    """An unfitted copy, in which `seed` fills every `random_state` that was left open."""
    model = clone(model)
    if seed is not None:
        for name, value in model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                model.set_params(**{name: seed})
    return model


def weight_argument(model: Any) -> str:
    """The argument of `model.fit` by which weights reach the regressor inside."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        inner = weight_argument(last)
        return inner if get_config()["enable_metadata_routing"] else f"{name}__{inner}"
    if isinstance(model, TransformedTargetRegressor):
        return weight_argument(LinearRegression() if model.regressor is None else model.regressor)
    if is_search(model):
        return weight_argument(model.estimator)
    # These ensembles pass weights on through **fit_params, and raise if a member takes none.
    if has_fit_parameter(model, "sample_weight") or hasattr(model, "named_estimators"):
        return "sample_weight"
    raise ValueError(
        f"sample_weight was given, but {type(model).__name__}.fit does not take it. Wrap a model "
        "that does, or leave the weights out."
    )


def fit_model(model: Any, X: Any, y: Floats, params: dict[str, Floats]) -> Any:
    """Fit a copy of `model` on labels of shape (n_samples, n_outputs)."""
    if y.shape[1] == 1 and get_tags(model).target_tags.single_output:
        y = y.ravel()
    model = clone(model)
    model.fit(X, y, **params)
    return model


def consult(model: Any, X: Any) -> Opinion:
    """Run a fitted model."""
    unwrapped = unwrap(model)
    prediction, std = _predict(unwrapped.estimator, unwrapped.transform(X))
    with np.errstate(all="ignore"):
        spread = np.zeros(len(prediction))
        if std is not None:
            std = unwrapped.inverse_std(prediction, std).reshape(len(prediction), -1)
            spread = np.sqrt(np.mean(std**2, axis=1))
        return Opinion(unwrapped.inverse_y(prediction).reshape(len(prediction), -1), spread)


def _predict(model: Any, X: Any) -> tuple[Floats, Floats | None]:
    # A stream estimator has the argument with every rejector, but a deviation with only one.
    if "return_std" in signature(model.predict).parameters and not hasattr(model, "rejector"):
        prediction, std = model.predict(X, return_std=True)
        return np.array(prediction, dtype=np.float64), np.asarray(std, dtype=np.float64)
    prediction = np.array(model.predict(X), dtype=np.float64)

    if isinstance(model, RandomForestRegressor | ExtraTreesRegressor):
        # The forest has just checked X, so its trees need not do so one by one.
        X = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
        votes = (tree.predict(X, check_input=False) for tree in model.estimators_)
    elif isinstance(model, BaggingRegressor):
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        members = zip(model.estimators_, model.estimators_features_, strict=True)
        votes = (member.predict(X[:, features]) for member, features in members)
    elif isinstance(model, VotingRegressor):
        votes = (member.predict(X) for member in model.estimators_)
    else:
        return prediction, None
    squares = sum((vote.reshape(prediction.shape) - prediction) ** 2 for vote in votes)
    return prediction, np.sqrt(squares / len(model.estimators_))
