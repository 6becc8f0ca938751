"""Replaying a recorded stream as it would have gone live."""

import copy
from typing import Any

from numpy.typing import ArrayLike

from skreject._online.regressor import Decision, OnlineRejectingRegressor
from skreject._params import raise_invalid
from skreject._unwrap import Unwrapped, unwrap


def open_stream_model(model: Any) -> Unwrapped:
    """Unwrap a model that must hold a stream estimator."""
    opened = unwrap(model)
    if not isinstance(opened.estimator, OnlineRejectingRegressor):
        raise_invalid(
            "model", "an OnlineRejectingRegressor, alone or inside a wrapper", opened.estimator
        )
    return opened


def prequential(model: Any, X: ArrayLike, y: ArrayLike) -> Decision:
    """Replay a stream through a copy of a model: decide on each row, then learn its label.

    Parameters
    ----------
    model : estimator
        An `OnlineRejectingRegressor`, fitted or not, alone or inside a `Pipeline`, a fitted
        search, a `FrozenEstimator` or a `TransformedTargetRegressor`. Transformers on the way
        must be fitted, and stay as they are. The model is not changed.
    X : array-like of shape (n_samples, n_features)
        The next rows in time order.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their labels, each of which arrives the model's `delay` rows late.

    Returns
    -------
    decision : Decision
        What was said about each row before its label came, in the units of `y`.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor, prequential
    >>> from skreject.datasets import make_chaotic_stream
    >>> X, y = make_chaotic_stream(random_state=0)
    >>> said = prequential(OnlineRejectingRegressor(max_abstention=0.2), X, y)
    >>> said.prediction.shape, round(float(said.abstain.mean()), 1)
    ((6000, 3), 0.2)
    """
    opened = open_stream_model(model)
    estimator = copy.deepcopy(opened.estimator)
    said = estimator.partial_fit_predict(opened.transform(X), opened.transform_y(y))
    return Decision._of(opened.restate(said._assessment, X), said.row_id)
