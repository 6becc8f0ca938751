"""Checking and copying a user's model, and getting weights and groups to it."""

from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skreject._batch.tools.arrays import Indices
from skreject._data import Floats
from skreject._params import raise_invalid
from skreject._unwrap import is_search

# Whole-number weights may make a model's training set this many times longer.
MOST_REPEATS = 100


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
    try:
        model = clone(model)
    except RuntimeError as error:
        raise RuntimeError(
            f"{error}. If that parameter is a list, such as CatBoost's cat_features, a tuple in "
            "its place can be cloned."
        ) from None
    if seed is not None:
        for name, value in model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                model.set_params(**{name: seed})
    return model


def argument_for(name: str, model: Any) -> str | None:
    """Without metadata routing: the argument of `model.fit` by which `name` reaches its user.

    `name` is "sample_weight" or "groups". None means that nothing inside takes it.
    """
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        inner = argument_for(name, last)
        return inner and f"{step}__{inner}"
    if isinstance(model, TransformedTargetRegressor):
        return argument_for(
            name, LinearRegression() if model.regressor is None else model.regressor
        )
    if is_search(model):
        if name != "groups":
            return argument_for(name, model.estimator)
        return name if get_routing_for_object(model.cv).consumes("split", [name]) else None
    # These ensembles pass weights on through **fit_params, and raise if a member takes none.
    passes_on = name == "sample_weight" and hasattr(model, "named_estimators")
    return name if passes_on or has_fit_parameter(model, name) else None


def repeats_for(weight: Floats, model: Any) -> Indices:
    """Weights as repeats of rows, for a model that takes none. Bagging gives such weights."""
    if (weight % 1).any() or weight.mean() > MOST_REPEATS:
        raise ValueError(
            f"sample_weight was given, but {type(model).__name__}.fit does not take it, and only "
            f"whole numbers that average {MOST_REPEATS} or less can be given as repeated rows. "
            "Wrap a model that takes weights, or leave them out."
        )
    return weight.astype(np.intp)
