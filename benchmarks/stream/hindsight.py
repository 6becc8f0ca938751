"""The paper's rules, swept over their own parameters, and what the best setting gains."""

from itertools import product

import numpy as np

from benchmarks.stream.data import START, losses
from skreject import OnlineRejectingRegressor, sweep_rejectors
from skreject.rejectors import BaselineRejector, DriftRejector, LoOPDataRejector, LoOPErrorRejector

RATES = np.array([0.2, 0.3, 0.4, 0.5])
RATE_NAMES = [f"{rate:.0%} refused" for rate in RATES]
RULES = ["drift", "baseline", "loop_data", "loop_error"]

ALPHAS = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5]
DRIFTS = [
    DriftRejector(threshold=threshold, alpha=alpha)
    for threshold, alpha in product([0.5, 1, 2, 5, 10, 20, 50], ALPHAS)
]
GAMMAS = np.geomspace(0.02, 10, 120)
BETAS = np.append(0, np.geomspace(1e-3, 1, 60))


def point(loss, answered):
    """The share refused, and the RMSE of the answered rows."""
    return 1 - answered.mean(), np.sqrt(loss[answered].mean()) if answered.any() else np.nan


def sweep(knn, X, y):
    """Each scored row's loss, and for each rule an array with one `point` per setting."""
    cutoffs = [BaselineRejector(gamma=1, window_size=size) for size in (1, 5, 20)]
    cutoffs += [LoOPDataRejector(beta=0), LoOPErrorRejector(beta=0)]
    result = sweep_rejectors(OnlineRejectingRegressor(knn), X, y, DRIFTS + cutoffs)
    loss, scores = losses(y, result["prediction"])[START:], result["score"][:, START:]
    # The state of these rules does not depend on gamma or beta, so one run gives every value. A
    # margin is the asinh of the rule's own score.
    *baselines, data, error = -np.sinh(np.clip(scores[len(DRIFTS) :], -50, 50))
    answered = {
        "drift": scores[: len(DRIFTS)] >= 0,
        "baseline": [1 + excess <= gamma for excess in baselines for gamma in GAMMAS],
        "loop_data": [data <= beta for beta in BETAS],
        "loop_error": [error <= beta for beta in BETAS],
    }
    return loss, {rule: np.array([point(loss, a) for a in answered[rule]]) for rule in RULES}


def front(loss, points):
    """The shares and RMSEs of the settings that beat every setting that refuses less."""
    points = np.vstack([[0, np.sqrt(loss.mean())], points[~np.isnan(points[:, 1])]])
    share, rmse = points[np.lexsort(points.T[::-1])].T
    best = np.append(True, rmse[1:] < np.minimum.accumulate(rmse)[:-1])
    return share[best], rmse[best]


def reductions(loss, points):
    """The percent RMSE reduction at each of RATES, along straight lines through the front."""
    return 100 * (1 - np.interp(RATES, *front(loss, points)) / np.sqrt(loss.mean()))
