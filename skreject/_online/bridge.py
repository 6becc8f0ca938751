"""The way into river, which is imported only when it is taken."""

from typing import Any


def to_river(model: Any) -> Any:
    """Make a river regressor from a copy of a stream estimator.

    `predict_one` decides on a row, and gives None where it abstains. `learn_one` gives the label to
    the oldest waiting row with the same features, so river's delayed labels meet what was said; a
    row that was never predicted is decided first. The caller's timing replaces the model's `delay`.
    river's `progressive_val_score` skips None, so read its metric beside the counts `n_seen` and
    `n_answered`. A loop of your own has to skip None itself.

    Features are numbers, categories or dates, under keys in any order. An absent key or None is a
    missing value. A row far outside the learned range counts only once its label comes.
    When a new key appears, a model that was unfitted starts over from its latest 1,000 labelled
    rows. A fitted model keeps to its feature names, or to the keys 0, 1, ... if it has none. For
    several outputs, give the label as a dict.

    Parameters
    ----------
    model : OnlineRejectingRegressor
        Fitted or not. It is never changed.

    Returns
    -------
    regressor : river.base.Regressor
        It also has `n_seen` and `n_answered`, which count the calls to `predict_one`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from skreject import OnlineRejectingRegressor, to_river
    >>> model = to_river(OnlineRejectingRegressor(max_abstention=0.2))
    >>> rmse = evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.RMSE())
    >>> model.n_seen, round(model.n_answered / model.n_seen, 1)
    (1001, 0.8)
    """
    from skreject._online.river_regressor import RiverRegressor

    return RiverRegressor(model)
