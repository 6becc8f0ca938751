"""The contract's methods, for a model inside any of scikit-learn's wrappers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._contract import RejectingRegressor
from skreject._data import Floats
from skreject._params import refuse
from skreject._unwrap import Unwrapped, unwrap

_WRAPPERS = "alone or inside a Pipeline, search, FrozenEstimator or TransformedTargetRegressor"


def assess(model: Any, X: ArrayLike) -> tuple[Floats, Floats]:
    """The prediction in the units of `y`, and the score, from one pass through the model."""
    unwrapped = _unwrap_rejecting(model)
    X = unwrapped.transform(X)
    estimator = unwrapped.estimator
    if isinstance(estimator, RejectingRegressor):
        prediction, _, score = estimator._assess(X)
    else:
        prediction, score = estimator.predict(X), estimator.score_samples(X)
    if unwrapped.label_steps:
        with np.errstate(all="ignore"):
            prediction = unwrapped.inverse_y(prediction)
        # The estimator cannot know that its answer overflowed on the way out.
        sound = np.isfinite(prediction).reshape(len(score), -1).all(axis=1)
        score = np.where(sound, score, -np.finfo(np.float32).max)
    return prediction, score


def predict_abstain(model: Any, X: ArrayLike) -> NDArray[np.bool_]:
    """Say which rows get no answer.

    Parameters
    ----------
    model : estimator
        A fitted estimator with a reject option, alone or inside any nesting of `Pipeline`, a
        search, `FrozenEstimator` and `TransformedTargetRegressor`.
    X : array-like of shape (n_samples, n_features)
        Rows as `model.predict` takes them.

    Returns
    -------
    abstain : ndarray of shape (n_samples,)
        True where the model abstains.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skreject import SelectiveRegressor, predict_abstain
    >>> from skreject.datasets import make_hill
    >>> X, y = make_hill(500, random_state=0)
    >>> model = make_pipeline(StandardScaler(), SelectiveRegressor(Ridge(), random_state=0))
    >>> predict_abstain(model.fit(X, y), [[15, 0], [1000, 0]])
    array([False,  True])
    """
    return assess(model, X)[1] < 0


def predict_selective(model: Any, X: ArrayLike) -> Floats:
    """Predict, with NaN in every row on which the model abstains.

    Parameters
    ----------
    model : estimator
        A fitted estimator with a reject option, wrapped or not, as for `predict_abstain`.
    X : array-like of shape (n_samples, n_features)
        Rows as `model.predict` takes them.

    Returns
    -------
    prediction : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Values in the units of `y`, or NaN.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from skreject import SelectiveRegressor, predict_selective
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(Ridge(), random_state=0).fit(*make_hill(500, random_state=0))
    >>> np.isnan(predict_selective(model, [[15, 0], [1000, 0]]))
    array([False,  True])
    """
    prediction, score = assess(model, X)
    prediction = np.array(prediction, dtype=np.float64)
    prediction[score < 0] = np.nan
    return prediction


def predict_std(model: Any, X: ArrayLike) -> Floats:
    """Give the standard deviation of each prediction's error.

    Through a `TransformedTargetRegressor` with transform g, it is half the width of g⁻¹(μ ± σ).

    Parameters
    ----------
    model : estimator
        A fitted estimator with a reject option, wrapped or not, as for `predict_abstain`.
    X : array-like of shape (n_samples, n_features)
        Rows as `model.predict` takes them.

    Returns
    -------
    std : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Positive values in the units of `y`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skreject import SelectiveRegressor, predict_std
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(Ridge(), random_state=0).fit(*make_hill(500, random_state=0))
    >>> calm, wild = predict_std(model, [[15, 0], [3, 4]])
    >>> bool(wild > 2 * calm)
    True
    """
    unwrapped = _unwrap_rejecting(model)
    prediction, std = unwrapped.estimator.predict(unwrapped.transform(X), return_std=True)
    return unwrapped.inverse_std(prediction, std)


def calibrate(model: Any, X: ArrayLike | None = None, y: ArrayLike | None = None) -> Any:
    """Set a batch estimator's threshold again for its present targets, without training again.

    The targets are those of the fitted estimator. A search keeps that in `best_estimator_` and a
    `TransformedTargetRegressor` in `regressor_`, so call `set_params` there.

    Parameters
    ----------
    model : estimator
        A fitted batch estimator, wrapped or not, as for `predict_abstain`. It is changed in
        place, inside a `FrozenEstimator` too.
    X : array-like of shape (n_samples, n_features), default=None
        Rows that the model has not seen. By default, the rows that `fit` held out.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Their labels.

    Returns
    -------
    model : estimator
        The same object.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skreject import SelectiveRegressor, calibrate
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(Ridge(), random_state=0).fit(*make_hill(500, random_state=0))
    >>> X, y = make_hill(2000, random_state=1)
    >>> model = calibrate(model.set_params(max_abstention=0.4), X, y)
    >>> round(float(model.predict_abstain(X).mean()), 2)
    0.4
    """
    unwrapped = unwrap(model)
    if not hasattr(unwrapped.estimator, "_calibrate"):
        refuse(
            "model",
            f"a batch estimator with a reject option, {_WRAPPERS} (a stream estimator moves its "
            "own threshold)",
            unwrapped.estimator,
        )
    if (X is None) != (y is None):
        raise ValueError(f"Pass both X and y, or neither; got only {'y' if X is None else 'X'}.")
    if X is not None:
        X, y = unwrapped.transform(X), unwrapped.transform_y(y)
    unwrapped.estimator._calibrate(X, y)
    return model


def _unwrap_rejecting(model: Any) -> Unwrapped:
    unwrapped = unwrap(model)
    if not all(hasattr(unwrapped.estimator, name) for name in ("predict", "score_samples")):
        refuse(
            "model",
            f"a regressor with a reject option, such as a SelectiveRegressor, {_WRAPPERS}",
            unwrapped.estimator,
        )
    return unwrapped
