"""The contract's methods, for a model inside any of scikit-learn's wrappers."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._contract import Assessment, check_level, interval_of
from skreject._data import Floats
from skreject._params import raise_invalid
from skreject._unwrap import WRAPPERS, unwrap, unwrap_rejecting


def assess(model: Any, X: ArrayLike, level: float | None = 0.9) -> Assessment:
    """Give all that a model says about some rows, from one pass.

    Parameters
    ----------
    model : estimator
        A fitted estimator with a reject option, wrapped or not, as for `predict_abstain`.
    X : array-like of shape (n_samples, n_features)
        Rows as `model.predict` takes them.
    level : float in (0, 1) or None, default=0.9
        The level of the prediction interval, or None for no interval.

    Returns
    -------
    assessment : Assessment
        Each row's prediction, deviation, interval, score and reason, in the units of `y` and the
        columns of `X`. `to_pandas()` and `to_polars()` make it a frame.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skreject import SelectiveRegressor, assess
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(Ridge(), random_state=0).fit(*make_hill(500, random_state=0))
    >>> said = assess(model, [[15, 0], [1000, 0]])
    >>> said.reason.tolist()
    ['', 'outside']
    """
    said = unwrap_rejecting(model).assess(X, None if level is None else check_level(level))
    if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X):
        said.index = X.index
    return said


def predict_interval(model: Any, X: ArrayLike, level: float = 0.9) -> tuple[Floats, Floats]:
    """Give an interval for each row's label, whether the row is answered or not.

    Through a `TransformedTargetRegressor` the ends are mapped back, which keeps the level.

    Parameters
    ----------
    model : estimator
        A fitted estimator with a reject option, wrapped or not, as for `predict_abstain`.
    X : array-like of shape (n_samples, n_features)
        Rows as `model.predict` takes them.
    level : float in (0, 1), default=0.9
        The chance that an output's interval holds its label.

    Returns
    -------
    lower, upper : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The ends, in the units of `y`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skreject import SelectiveRegressor, predict_interval
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(Ridge(), random_state=0).fit(*make_hill(1000, random_state=0))
    >>> X, y = make_hill(2000, random_state=1)
    >>> lower, upper = predict_interval(model, X)
    >>> round(float(((lower <= y) & (y <= upper)).mean()), 1)
    0.9
    """
    unwrapped = unwrap_rejecting(model)
    if hasattr(unwrapped.estimator, "_require_intervals"):
        unwrapped.estimator._require_intervals()
    return interval_of(unwrapped.assess(X, check_level(level)))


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
    return unwrap_rejecting(model).assess(X).abstain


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
    said = unwrap_rejecting(model).assess(X)
    prediction = np.array(said.prediction, dtype=np.float64)
    prediction[said.abstain] = np.nan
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
    >>> calm, noisy = predict_std(model, [[15, 0], [3, 4]])
    >>> bool(noisy > 2 * calm)
    True
    """
    unwrapped = unwrap_rejecting(model)
    prediction, std = unwrapped.estimator.predict(unwrapped.transform(X), return_std=True)
    return unwrapped.inverse_std(prediction, std)


def calibrate(
    model: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
) -> Any:
    """Set a batch estimator's threshold again for its present targets, without training again.

    The targets are those of the fitted estimator. A search keeps that in `best_estimator_` and a
    `TransformedTargetRegressor` in `regressor_`, so call `set_params` there.

    Parameters
    ----------
    model : estimator
        A fitted batch estimator, wrapped or not, as for `predict_abstain`. It is changed in
        place, inside a `FrozenEstimator` too.
    X : array-like of shape (n_samples, n_features), default=None
        Rows that the model has not seen. By default, the latest calibration rows.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Their labels.
    groups : array-like of shape (n_samples,), default=None
        Their groups, if new rows will come from new groups.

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
        raise_invalid(
            "model",
            f"a batch estimator with a reject option, {WRAPPERS} (a stream estimator moves its "
            "own threshold)",
            unwrapped.estimator,
        )
    if (X is None) != (y is None):
        raise ValueError(f"Pass both X and y, or neither; got only {'y' if X is None else 'X'}.")
    if X is not None:
        X, y = unwrapped.transform(X), unwrapped.transform_y(y)
    elif groups is not None:
        raise ValueError("groups go with fresh rows; pass X and y too.")
    else:
        unwrapped.check_steps()
    unwrapped.estimator._calibrate(X, y, groups)
    return model
