"""Metrics that count the errors over a tolerance."""

import warnings
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from skreject._curve import curve
from skreject._data import Floats, check_labels
from skreject._params import check_number
from skreject._targets import Targets
from skreject.metrics._scores import ROUNDING, check_rows

Tolerance = float | ArrayLike | None


def selective_miss_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    tolerance: Tolerance = None,
    relative_tolerance: Tolerance = None,
) -> float:
    """Compute the share of the answered rows that miss. Lower is better.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels.
    y_pred : array-like of the same shape
        The predictions, abstained rows included.
    y_score : array-like of shape (n_samples,)
        As `score_samples` gives it: higher is more trusted, and negative means abstain.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights, which count as repeats.
    tolerance : float or list of float, default=None
        A row misses if its error is over this. A number limits the root of the row's loss, and a
        list limits each output.
    relative_tolerance : float or list of float, default=None
        A row misses if any output's error is over this share of its label's size. With both, the
        allowances add, as in `numpy.isclose`. At least one of the two is required.

    Returns
    -------
    rate : float
        1, with an `UndefinedMetricWarning`, if no row was answered.

    Examples
    --------
    >>> from skreject.metrics import selective_miss_rate
    >>> selective_miss_rate([100, 100, 100], [105, 120, 0], [2, 1, -1], relative_tolerance=0.1)
    0.5
    """
    missed, score, weight = _check_misses(
        y_true, y_pred, y_score, sample_weight, tolerance, relative_tolerance
    )
    answered = weight * (score >= 0)
    if not answered.any():
        warnings.warn(
            "No row was answered, so selective_miss_rate is 1.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
        return 1.0
    return float(np.average(missed, weights=answered))


def miss_rate_at_coverage(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    coverage: float,
    tolerance: Tolerance = None,
    relative_tolerance: Tolerance = None,
) -> float:
    """Compute the share of the most trusted rows that miss. Lower is better.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels.
    y_pred : array-like of the same shape
        The predictions, abstained rows included.
    y_score : array-like of shape (n_samples,)
        As `score_samples` gives it: higher is more trusted, and negative means abstain.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights, which count as repeats.
    coverage : float
        The share to answer, in (0, 1].
    tolerance, relative_tolerance : float or list of float, default=None
        What counts as a miss, as for `selective_miss_rate`.

    Returns
    -------
    rate : float
        The miss rate of the fewest rows that reach `coverage`. Equal scores enter together.

    Examples
    --------
    >>> from skreject.metrics import miss_rate_at_coverage
    >>> miss_rate_at_coverage([0, 0, 0, 0], [1, 2, 3, 4], [4, 3, 2, 1], coverage=0.5, tolerance=1)
    0.5
    """
    check_number("coverage", coverage, 0, 1, "(]")
    covered, missed, _ = curve(
        *_check_misses(y_true, y_pred, y_score, sample_weight, tolerance, relative_tolerance)
    )
    point = np.searchsorted(covered, float(coverage) * (1 - ROUNDING))
    return float(missed[point] / covered[point])


def miss_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    cost: float,
    tolerance: Tolerance = None,
    relative_tolerance: Tolerance = None,
) -> float:
    """Compute the mean cost when a miss costs 1 and an abstention `cost`. Lower is better.

    Refusing more rows does not always lower this, so a search can choose `max_miss_rate` by it.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels.
    y_pred : array-like of the same shape
        The predictions, abstained rows included.
    y_score : array-like of shape (n_samples,)
        As `score_samples` gives it: higher is more trusted, and negative means abstain.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights, which count as repeats.
    cost : float in [0, 1]
        How bad it is to give no answer, as a share of how bad a miss is.
    tolerance, relative_tolerance : float or list of float, default=None
        What counts as a miss, as for `selective_miss_rate`.

    Returns
    -------
    cost : float
        The mean over all rows.

    Examples
    --------
    >>> from skreject.metrics import miss_cost
    >>> miss_cost([0, 0, 0], [1, 2, 9], [2.0, 0.0, -1.0], cost=0.5, tolerance=1)
    0.5
    """
    check_number("cost", cost, 0, 1)
    missed, score, weight = _check_misses(
        y_true, y_pred, y_score, sample_weight, tolerance, relative_tolerance
    )
    return float(np.average(np.where(score < 0, float(cost), missed), weights=weight))


def _check_misses(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    sample_weight: ArrayLike | None,
    tolerance: Tolerance,
    relative_tolerance: Tolerance,
) -> tuple[Floats, Floats, Floats]:
    """Check a metric's arguments, and return each row's miss as 0 or 1, score and weight."""
    _, score, weight = check_rows(y_true, y_pred, y_score, sample_weight)
    labels, prediction = (check_labels(y).reshape(len(score), -1) for y in (y_true, y_pred))
    given = SimpleNamespace(tolerance=tolerance, relative_tolerance=relative_tolerance)
    targets = Targets.of(given, labels.shape[1])
    if not targets.has_tolerance:
        raise ValueError(
            "tolerance or relative_tolerance must say which errors are misses; both are None."
        )
    return targets.misses(labels, prediction).astype(np.float64), score, weight
