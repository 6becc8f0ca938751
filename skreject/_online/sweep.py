"""Many rejectors on one run of the regressor."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skreject._curve import row_loss
from skreject._data import check_labels
from skreject._online.regressor import OnlineRejectingRegressor, make_rejector
from skreject._online.replay import open_stream_model
from skreject._online.table import TableReader
from skreject._params import check_number, raise_invalid


def sweep_rejectors(
    model: Any, X: ArrayLike, y: ArrayLike, rejectors: Iterable[Any], *, start: int = 0
) -> dict[str, Any]:
    """Replay a stream under each of many rejectors, running the regressor only once.

    Each result is what `prequential` gives for an unfitted copy of the model with that rejector.
    One rule at many settings gives the RMSE-reject curves of "Reject Options for Incremental
    Regression Scenarios" (doi:10.1007/978-3-031-15937-4_21).

    Parameters
    ----------
    model : estimator
        An `OnlineRejectingRegressor`, alone or inside a wrapper as for `prequential`. Its
        regressor, targets, `delay` and `smoothing` are used, but nothing that it has learned.
    X : array-like of shape (n_samples, n_features)
        The stream in time order.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Its labels.
    rejectors : iterable of Rejector or str
        The rules to try.
    start : int, default=0
        Rows before this one are learned, but left out of `abstention` and `rmse`.

    Returns
    -------
    result : dict
        One entry per rejector in `"rejector"`, `"abstention"` (the share refused), `"rmse"` (of
        the answered rows, infinite if there are none) and `"score"` (an array of one margin per
        row). `"prediction"` is shaped like `y`, and is the same for all.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor, sweep_rejectors
    >>> from skreject.datasets import make_chaotic_stream
    >>> from skreject.rejectors import BaselineRejector
    >>> X, y = make_chaotic_stream(random_state=0)
    >>> rules = [BaselineRejector(gamma=gamma) for gamma in (0.5, 2.0)]
    >>> result = sweep_rejectors(OnlineRejectingRegressor(), X, y, rules, start=1000)
    >>> bool(result["abstention"][0] > result["abstention"][1])
    True
    """
    from skreject._online.engine.sweep import Follower, sweep

    opened, labels = open_stream_model(model), check_labels(y)
    check_number("start", start, 0, len(labels), "[)", integer=True)
    rules = list(rejectors) if isinstance(rejectors, Iterable) else []
    if not rules or isinstance(rejectors, str):
        raise_invalid("rejectors", "a non-empty list of rejectors or their names", rejectors)
    inner = check_labels(opened.transform_y(y))
    runner = OnlineRejectingRegressor(**opened.estimator.get_params(deep=False))
    rows, reader = TableReader.of(runner, opened.transform(X))
    runner._start(reader, inner)
    stream = runner._journal_.stream
    columns = check_labels(inner, len(rows)).reshape(len(rows), -1).copy()
    followers = []
    for rule in rules:
        runner.rejector = rule
        started = make_rejector(rule)._start(sum(reader.widths))
        followers.append(Follower(stream, started, runner._aims(stream.n_outputs)))
    predicted, scores = sweep(stream, followers, rows, columns)
    prediction = opened.inverse_y(predicted.reshape(inner.shape))

    loss, answered = row_loss(labels, prediction)[start:], scores[:, start:] >= 0
    rmse = [np.sqrt(loss[kept].mean()) if kept.any() else np.inf for kept in answered]
    return {
        "rejector": rules,
        "abstention": 1 - answered.mean(axis=1),
        "rmse": np.array(rmse),
        "score": scores,
        "prediction": prediction,
    }
