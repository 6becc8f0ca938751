"""Curves and metrics of a ranking, and of the decision as made."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from skreject._curve import curve, row_loss
from skreject._data import LARGEST_VALUE, Floats, check_labels, check_weights
from skreject._params import check_number

# Running sums are rounded, and a point exactly on the level asked for must count.
ROUNDING = 1e-12


def check_rows(
    y_true: ArrayLike, y_pred: ArrayLike, y_score: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    """Check a metric's arguments, and return each row's loss, score and weight."""
    y_true = check_labels(y_true, name="y_true")
    y_pred = check_labels(y_pred, len(y_true), "y_pred")
    score = check_labels(y_score, len(y_true), "y_score")
    if y_pred.size != y_true.size:
        raise ValueError(f"y_pred must have y_true's shape, {y_true.shape}; got {y_pred.shape}.")
    if score.size != len(score):
        raise ValueError(f"y_score must have shape ({len(score)},); got {score.shape}.")
    weight = check_weights(sample_weight, len(score))
    if sample_weight is not None:
        # Huge weights times squared errors could overflow.
        weight = weight / weight.max()
    return row_loss(y_true, y_pred), score.ravel(), weight


def risk_coverage_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Compute the mean loss of the answered rows as more and more rows are answered.

    A row's loss is its squared error, averaged over outputs. Rows with equal scores enter together.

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

    Returns
    -------
    coverage : ndarray of shape (n_points,)
        The share answered, rising to 1.
    risk : ndarray of shape (n_points,)
        The mean loss of the answered rows.
    thresholds : ndarray of shape (n_points,)
        The distinct scores, highest first. A point answers the rows that score this or more.

    Examples
    --------
    >>> from skreject.metrics import risk_coverage_curve
    >>> risk_coverage_curve([0, 0, 0, 0], [1, 2, 3, 4], [3, 2, 2, 1])
    (array([0.25, 0.75, 1.  ]), array([1.    , 4.66..., 7.5    ]), array([3., 2., 1.]))
    """
    coverage, loss, thresholds = curve(*check_rows(y_true, y_pred, y_score, sample_weight))
    return coverage, loss / coverage, thresholds


def rmse_reject_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Compute the RMSE of the answered rows against the share refused.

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

    Returns
    -------
    rejected : ndarray of shape (n_points,)
        The share refused, falling to 0.
    rmse : ndarray of shape (n_points,)
        The RMSE of the answered rows.
    thresholds : ndarray of shape (n_points,)
        The distinct scores, highest first. A point answers the rows that score this or more.

    Examples
    --------
    >>> from skreject.metrics import rmse_reject_curve
    >>> rejected, rmse, _ = rmse_reject_curve([0, 0, 0, 0], [1, 2, 3, 4], [3, 2, 2, 1])
    >>> rejected, rmse.round(2)
    (array([0.75, 0.25, 0.  ]), array([1.  , 2.16, 2.74]))
    """
    coverage, risk, thresholds = risk_coverage_curve(
        y_true, y_pred, y_score, sample_weight=sample_weight
    )
    return 1 - coverage, np.sqrt(risk), thresholds


def aurc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the area under the risk-coverage curve. Lower is better.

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

    Returns
    -------
    area : float
        The sum of each step in coverage times the risk after it, in squared units of `y`.

    Examples
    --------
    >>> from skreject.metrics import aurc
    >>> round(aurc([0, 0, 0, 0], [1, 2, 3, 4], [3, 2, 2, 1]), 4)
    4.4583
    """
    coverage, risk, _ = risk_coverage_curve(y_true, y_pred, y_score, sample_weight=sample_weight)
    return float(np.diff(coverage, prepend=0) @ risk)


def rmse_reject_auc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the area under the RMSE-reject curve. Lower is better.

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

    Returns
    -------
    area : float
        The sum of each step in coverage times the RMSE after it, in the units of `y`.

    Examples
    --------
    >>> from skreject.metrics import rmse_reject_auc
    >>> round(rmse_reject_auc([0, 0, 0, 0], [1, 2, 3, 4], [3, 2, 2, 1]), 4)
    2.0148
    """
    coverage, risk, _ = risk_coverage_curve(y_true, y_pred, y_score, sample_weight=sample_weight)
    return float(np.diff(coverage, prepend=0) @ np.sqrt(risk))


def augrc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the area under the generalised risk-coverage curve. Lower is better.

    The answered rows' loss is divided by the weight of all rows, so the few most trusted rows
    sway it less than they do `aurc`.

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

    Returns
    -------
    area : float
        The trapezoid area from (0, 0), in squared units of `y`.

    Examples
    --------
    >>> from skreject.metrics import augrc
    >>> augrc([0, 0, 0, 0], [1, 2, 3, 4], [3, 2, 2, 1])
    2.34375
    """
    coverage, loss, _ = curve(*check_rows(y_true, y_pred, y_score, sample_weight))
    return float(np.trapezoid(np.append(0, loss), np.append(0, coverage)))


def rmse_at_coverage(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    coverage: float,
) -> float:
    """Compute the RMSE of the most trusted rows. Lower is better.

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

    Returns
    -------
    rmse : float
        The RMSE at the first point of the curve that reaches `coverage`.

    Examples
    --------
    >>> from skreject.metrics import rmse_at_coverage
    >>> round(rmse_at_coverage([0, 0, 0, 0], [1, 2, 3, 4], [3, 2, 2, 1], coverage=0.5), 4)
    2.1602
    """
    check_number("coverage", coverage, 0, 1, "(]")
    covered, risk, _ = risk_coverage_curve(y_true, y_pred, y_score, sample_weight=sample_weight)
    return float(np.sqrt(risk[np.searchsorted(covered, float(coverage) * (1 - ROUNDING))]))


def coverage_at_rmse(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    rmse: float,
) -> float:
    """Compute the largest share that can be answered within an RMSE. Higher is better.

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
    rmse : float
        The limit, in the units of `y`.

    Returns
    -------
    coverage : float
        The largest coverage whose RMSE is at most `rmse`, or 0 if there is none.

    Examples
    --------
    >>> from skreject.metrics import coverage_at_rmse
    >>> coverage_at_rmse([0, 0, 0, 0], [1, 2, 3, 4], [3, 2, 2, 1], rmse=2.5)
    0.75
    """
    check_number("rmse", rmse, 0)
    coverage, risk, _ = risk_coverage_curve(y_true, y_pred, y_score, sample_weight=sample_weight)
    return float(coverage[np.sqrt(risk) <= float(rmse) * (1 + ROUNDING)].max(initial=0))


def selective_rmse(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the RMSE of the rows that the model answered. Lower is better.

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

    Returns
    -------
    rmse : float
        Infinite, with an `UndefinedMetricWarning`, if no row was answered.

    Examples
    --------
    >>> from skreject.metrics import selective_rmse
    >>> selective_rmse([0, 0, 0], [1, 1, 9], [2.0, 0.0, -1.0])
    1.0
    """
    loss, score, weight = check_rows(y_true, y_pred, y_score, sample_weight)
    answered = weight * (score >= 0)
    if not answered.any():
        warnings.warn(
            "No row was answered, so selective_rmse is infinite.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
        return np.inf
    return float(np.sqrt(np.average(loss, weights=answered)))


def abstention_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the share of rows that the model refused. Lower is better.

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

    Returns
    -------
    rate : float
        The weighted share of negative scores.

    Examples
    --------
    >>> from skreject.metrics import abstention_rate
    >>> round(abstention_rate([0, 0, 0], [1, 1, 9], [2.0, 0.0, -1.0]), 3)
    0.333
    """
    _, score, weight = check_rows(y_true, y_pred, y_score, sample_weight)
    return float(np.average(score < 0, weights=weight))


def abstention_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    cost: float,
) -> float:
    """Compute the mean loss when an abstention counts as an error of size `cost`. Lower is better.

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
    cost : float
        The error, in the units of `y`, that is as bad as giving no answer.

    Returns
    -------
    loss : float
        The mean over all rows, in squared units of `y`.

    Examples
    --------
    >>> from skreject.metrics import abstention_cost
    >>> abstention_cost([0, 0, 0], [1, 1, 9], [2.0, 0.0, -1.0], cost=2)
    2.0
    """
    check_number("cost", cost, 0, LARGEST_VALUE)
    loss, score, weight = check_rows(y_true, y_pred, y_score, sample_weight)
    return float(np.average(np.where(score < 0, float(cost) ** 2, loss), weights=weight))
