"""Ridge Gamma regression with a log link: the Gaussian likelihood (6) of a variance.

scikit-learn's `GammaRegressor` has the same minimum where no error is extreme. A fit needs some
twenty regressions for each output; that class takes up to five times as long for one, cannot share
work between outputs, and lets a single error set the slopes.
"""

import numpy as np

from skreject._data import Floats

# A squared error pulls on the slopes at most this many times its expected size, so that no single
# row sets them. The level heeds all errors in full.
LARGEST_PULL = 10.0


def fit_log_variance(features: Floats, errors: Floats, weight: Floats, ridge: float) -> Floats:
    """A linear layer, bias last, that gives the log of the expected squared `errors` per column."""
    centre = weight @ features / weight.sum()
    features = features - centre
    weighted = features.T * weight
    solve = np.linalg.inv(weighted @ features + ridge * np.eye(len(centre)))
    share = weight / weight.sum()
    # Errors are of order 1 or less; exact zeros would pull without end.
    errors = errors + 1e-3 * np.median(errors, axis=0) + 1e-16

    # Fisher scoring with a fixed matrix, from the least-squares fit to the logs.
    slopes = solve @ (weighted @ np.log(errors))
    level = share @ np.log(errors) + 1.0
    for _ in range(12):
        pull = np.minimum(errors * np.exp(-features @ slopes - level), LARGEST_PULL)
        mean = share @ pull
        level += np.log(mean)
        slopes += 0.7 * solve @ (weighted @ (pull / mean - 1) - ridge * slopes)
    level += np.log(share @ (errors * np.exp(-features @ slopes - level)))
    return np.vstack([slopes, level - centre @ slopes])
