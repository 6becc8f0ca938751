"""Who is refused."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._assessment import REASONS
from skreject._data import check_groups, check_labels
from skreject._params import check_number
from skreject.metrics._scores import check_rows


def abstention_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    by: ArrayLike | None = None,
    n_bins: int = 5,
    reason: ArrayLike | None = None,
) -> dict[str, NDArray[Any]]:
    """Break the abstentions down by group, or by the size of the prediction.

    A good overall RMSE can hide that one site, or every large value, gets no answer.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels.
    y_pred : array-like of the same shape
        The predictions, abstained rows included.
    y_score : array-like of shape (n_samples,)
        As `score_samples` gives it: negative means abstain.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the shares, the RMSEs and the bins. Rows without weight are left out.
    by : array-like of shape (n_samples,), default=None
        Each row's group. By default, bins of the prediction, averaged over outputs.
    n_bins : int, default=5
        The number of bins of equal weight, without `by`. Equal predictions share a bin, so there
        may be fewer.
    reason : array-like of shape (n_samples,), default=None
        Each row's reason, as `skreject.assess` or a stream's decision gives it.

    Returns
    -------
    report : dict of ndarray of shape (n_groups,)
        Columns, ready for a data frame: `"group"` (the label, or the bin's number),
        `"lowest_prediction"`, `"highest_prediction"`, `"rows"`, `"abstention_rate"`,
        `"rmse_answered"` and `"rmse_refused"`. The RMSE of no rows is NaN. With `reason`, the
        abstention rate is also split into `"refused_noise"`, `"refused_unfamiliar"`,
        `"refused_outside"`, `"refused_invalid"` and `"refused_warm_up"`.

    Examples
    --------
    >>> from skreject.metrics import abstention_report
    >>> report = abstention_report([0, 0, 0, 0], [1, 1, 2, 9], [1, 1, 1, -1], by=list("aabb"))
    >>> report["abstention_rate"], report["rmse_answered"], report["rmse_refused"]
    (array([0. , 0.5]), array([1., 2.]), array([nan,  9.]))
    """
    check_number("n_bins", n_bins, 1, integer=True)
    loss, score, weight = check_rows(y_true, y_pred, y_score, sample_weight)
    prediction = check_labels(y_pred).reshape(len(loss), -1).mean(axis=1)
    if by is None:
        shares = np.arange(1, n_bins) / n_bins
        edges = np.quantile(prediction, shares, weights=weight, method="inverted_cdf")
        codes = np.searchsorted(edges, prediction)
    else:
        codes = check_groups(by, len(loss), "by")

    reasons = {} if reason is None else _split_reasons(reason, score)
    kept = np.flatnonzero(weight)
    order = kept[np.argsort(codes[kept], kind="stable")]
    _, starts, rows = np.unique(codes[order], return_index=True, return_counts=True)

    def per_group(values: NDArray[Any], function: np.ufunc = np.add) -> NDArray[Any]:
        return function.reduceat(values[order], starts)

    answered, refused = weight * (score >= 0), weight * (score < 0)
    with np.errstate(invalid="ignore"):
        return {
            "group": np.arange(len(rows)) if by is None else np.asarray(by)[order[starts]],
            "lowest_prediction": per_group(prediction, np.minimum),
            "highest_prediction": per_group(prediction, np.maximum),
            "rows": rows,
            "abstention_rate": per_group(refused) / per_group(weight),
            "rmse_answered": np.sqrt(per_group(answered * loss) / per_group(answered)),
            "rmse_refused": np.sqrt(per_group(refused * loss) / per_group(refused)),
            **{name: per_group(weight * has) / per_group(weight) for name, has in reasons.items()},
        }


def _split_reasons(reason: ArrayLike, score: NDArray[Any]) -> dict[str, NDArray[np.bool_]]:
    """For each of the report's columns of reasons, the rows that count toward it."""
    given = np.asarray(reason, dtype=str)
    if given.shape != score.shape:
        raise ValueError(f"reason must have shape {score.shape}; got {given.shape}.")
    wrong = np.where(score < 0, ~np.isin(given, REASONS[1:]), given != "")
    if wrong.any():
        row = wrong.argmax()
        raise ValueError(
            f"reason must be empty where y_score is 0 or more, and elsewhere one of {REASONS[1:]}; "
            f"got {str(given[row])!r} in row {row}, whose score is {score[row]:g}."
        )
    return {f"refused_{name.replace('-', '_')}": given == name for name in REASONS[1:]}
