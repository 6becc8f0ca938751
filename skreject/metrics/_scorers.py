"""Scorers for searches and cross-validation, the same for batch and stream estimators."""

from collections.abc import Callable
from inspect import signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest

from skreject._data import Floats
from skreject._params import check_flag, raise_invalid
from skreject._unwrap import unwrap
from skreject._wrapped import assess
from skreject.metrics import _misses, _scores

_TOLERANCES = ("tolerance", "relative_tolerance")
_MISS_METRICS = (_misses.miss_cost, _misses.miss_rate_at_coverage, _misses.selective_miss_rate)
_GREATER_IS_BETTER: dict[Callable[..., float], bool] = {
    **dict.fromkeys(_MISS_METRICS, False),
    _scores.abstention_cost: False,
    _scores.abstention_rate: False,
    _scores.augrc: False,
    _scores.aurc: False,
    _scores.coverage_at_rmse: True,
    _scores.rmse_at_coverage: False,
    _scores.rmse_reject_auc: False,
    _scores.selective_rmse: False,
}


def respond(model: Any, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """The predictions and scores to judge a model by. A stream model meets the rows as if live."""
    if hasattr(unwrap(model).estimator, "partial_fit_predict"):
        from skreject._online import prequential

        decisions = prequential(model, X, y)
        return decisions.prediction, decisions.score
    said = assess(model, X, level=None)
    return said.prediction, said.score


def _lacks_tolerance(metric: Callable[..., float], arguments: dict[str, Any]) -> bool:
    return metric in _MISS_METRICS and all(arguments.get(name) is None for name in _TOLERANCES)


class SelectiveScorer:
    """A scorer for regressors that abstain. Make one with `make_selective_scorer`.

    Parameters
    ----------
    metric : callable
        A function of labels, predictions and scores.
    greater_is_better : bool
        If False, the scorer returns the metric's negative.
    kwargs : dict
        Further arguments for the metric.
    """

    def __init__(
        self, metric: Callable[..., float], greater_is_better: bool, kwargs: dict[str, Any]
    ) -> None:
        self._metric = metric
        self._greater_is_better = greater_is_better
        self._kwargs = kwargs
        self._requests: dict[str, bool | str | None] = (
            {"sample_weight": None} if self._accept_sample_weight() else {}
        )

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> float:
        """Score a fitted model on some rows. Higher is better."""
        if sample_weight is not None:
            metadata["sample_weight"] = sample_weight
        arguments = self._kwargs | metadata
        if _lacks_tolerance(self._metric, arguments):
            inner = unwrap(estimator).estimator
            arguments |= {name: getattr(inner, name, None) for name in _TOLERANCES}
        value = self._metric(y_true, *respond(estimator, X, y_true), **arguments)
        return value if self._greater_is_better else -value

    def __repr__(self) -> str:
        arguments = [getattr(self._metric, "__name__", repr(self._metric))]
        arguments += [f"{name}={value!r}" for name, value in self._kwargs.items()]
        return f"make_selective_scorer({', '.join(arguments)})"

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Say which metadata the metric wants, under scikit-learn's metadata routing.

        Parameters
        ----------
        **requests : bool, str or None
            For each argument of the metric, whether it is wanted, or under which alias.

        Returns
        -------
        self : SelectiveScorer
            The scorer.
        """
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        self._route(requests)
        self._requests = self._requests | requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Give the requests to scikit-learn's metadata routing."""
        return self._route(self._requests)

    def _route(self, requests: dict[str, bool | str | None]) -> MetadataRequest:
        routing = MetadataRequest(owner=repr(self))
        for name, alias in requests.items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        # A search with weights asks this of each of its scorers.
        return "sample_weight" in signature(self._metric).parameters


def make_selective_scorer(
    metric: Callable[..., float], *, greater_is_better: bool | None = None, **kwargs: Any
) -> SelectiveScorer:
    """Make a scorer from a metric of labels, predictions and scores.

    The scorer sees through a `Pipeline`, a search, `FrozenEstimator` and
    `TransformedTargetRegressor`. It scores a stream estimator through `skreject.prequential`,
    which leaves the model unchanged.

    Parameters
    ----------
    metric : callable
        `metric(y_true, y_pred, y_score, **kwargs)`, which returns one number.
    greater_is_better : bool, default=None
        Known for the metrics of this package, and required for others. If False, the scorer
        returns the metric's negative.
    **kwargs
        Passed to `metric`. A metric of misses that gets no tolerance here uses the model's own.

    Returns
    -------
    scorer : callable
        `scorer(estimator, X, y, sample_weight=None)`, for any `scoring` argument.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skreject import SelectiveRegressor
    >>> from skreject.datasets import make_hill
    >>> from skreject.metrics import abstention_cost, make_selective_scorer
    >>> search = GridSearchCV(
    ...     SelectiveRegressor(Ridge(), random_state=0),
    ...     {"max_abstention": [0.0, 0.3, 0.8]},
    ...     scoring=make_selective_scorer(abstention_cost, cost=15),
    ...     cv=2,
    ... )
    >>> search.fit(*make_hill(1000, random_state=0)).best_params_
    {'max_abstention': 0.3}
    """
    not_numbers = (_scores.risk_coverage_curve, _scores.rmse_reject_curve)
    if not callable(metric) or metric in not_numbers:
        raise_invalid(
            "metric", "a function of (y_true, y_pred, y_score) that returns one number", metric
        )
    if greater_is_better is None:
        if metric not in _GREATER_IS_BETTER:
            raise_invalid("greater_is_better", "True or False for a metric of your own", None)
        greater_is_better = _GREATER_IS_BETTER[metric]
    check_flag("greater_is_better", greater_is_better)
    if metric in _GREATER_IS_BETTER:
        # Inside a search, a missing or bad argument would only show as scores of NaN.
        trial: dict[str, Any] = kwargs | {"sample_weight": None}
        if _lacks_tolerance(metric, trial):
            trial["tolerance"] = 1.0
        row = np.zeros((1, max(np.size(trial.get(name, 1)) for name in _TOLERANCES)))
        metric(row, row, [0.0], **trial)
    return SelectiveScorer(metric, greater_is_better, kwargs)


miss_rate_scorer = make_selective_scorer(_misses.selective_miss_rate)
risk_coverage_scorer = make_selective_scorer(_scores.aurc)
rmse_reject_scorer = make_selective_scorer(_scores.rmse_reject_auc)
