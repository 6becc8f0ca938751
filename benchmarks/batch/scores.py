"""How the batch benchmarks score a prediction and its standard deviation."""

import numpy as np

from skreject.metrics import rmse_at_coverage, rmse_reject_auc

COLUMNS = ["RMSE", "RMSE at 70%", "area", "NLL", "within 2 std"]


def gaussian_nll(y, mean, std):
    return float(np.mean(0.5 * ((y - mean) / std) ** 2 + np.log(std)) + 0.5 * np.log(2 * np.pi))


def score(y, mean, std, trust):
    """The figures of `COLUMNS`. Rows are ranked by `trust`."""
    return [
        rmse_at_coverage(y, mean, trust, coverage=1.0),
        rmse_at_coverage(y, mean, trust, coverage=0.7),
        rmse_reject_auc(y, mean, trust),
        gaussian_nll(y, mean, std),
        np.mean(np.abs(y - mean) <= 2 * std),
    ]


def score_ours(model, X, y):
    return score(y, *model.predict(X, return_std=True), model.score_samples(X))
